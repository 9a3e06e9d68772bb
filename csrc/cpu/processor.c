// Where each instruction set is registered, and one is chosen.
#include "cpu/processor.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cpu/cpu.h"

#if BUILDS_AVX_VNNI
#include <cpuid.h>
#endif

static Processor found;
static char complaint[256];

// Oldest first.
static int list_instruction_sets(InstructionSet *sets) {
  int count = 0;
  sets[count++] = (InstructionSet){"portable", &portable_multiply_adds, &portable_multiply_adds,
                                   NULL,       &portable_converters,    &portable_operations};
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return count;
  InstructionSet set = {"avx2", &avx2_multiply_adds, &avx2_multiply_adds,
                        NULL,   &avx2_converters,    &avx2_operations};
  sets[count++] = set;
#if BUILDS_AVX_VNNI
  unsigned features, unused;  // clang's builtin does not know this one.
  if (__get_cpuid_count(7, 1, &features, &unused, &unused, &unused) && features & bit_AVXVNNI) {
    set.name = "avx2_vnni", set.vnni = &avx2_vnni_multiply_adds;
    sets[count++] = set;
  }
#endif
  if (!__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512dq") ||
      !__builtin_cpu_supports("avx512vl"))
    return count;
  set.name = "avx512", set.multiply_adds = &avx512_multiply_adds, set.vnni = NULL;
  sets[count++] = set;
  if (__builtin_cpu_supports("avx512vnni")) {
    set.name = "avx512_vnni", set.vnni = &avx512_vnni_multiply_adds;
    sets[count++] = set;
  }
#endif
  return count;
}

static void examine_processor(void) {
  const long cache_bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);  // 0 on Arm.
  found.cache_bytes = cache_bytes > 0 ? MAXIMUM(256 << 10, MINIMUM(cache_bytes, 2 << 20)) : 512 << 10;

  InstructionSet sets[5];
  const int count = list_instruction_sets(sets);
  found.set = sets[count - 1];
  const char *wanted = getenv("CGEMM_CPU_ISA");
  if (!wanted || !*wanted) return;
  for (int i = 0; i < count; i++) {
    if (strcmp(sets[i].name, wanted) != 0) continue;
    found.set = sets[i];
    return;
  }
  int length =
      snprintf(complaint, sizeof complaint, "CGEMM_CPU_ISA is '%.40s', but this processor has", wanted);
  for (int i = 0; i < count; i++)
    length += snprintf(complaint + length, sizeof complaint - length, "%s '%s'", i ? "," : "", sets[i].name);
}

const Processor *processor(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, examine_processor);
  return &found;
}

Status processor_check(void) {
  processor();
  return *complaint ? fail(STATUS_VALUE_ERROR, "%s", complaint) : STATUS_OK;
}

const char *cpu_instruction_set(void) {
  return processor()->set.name;
}
