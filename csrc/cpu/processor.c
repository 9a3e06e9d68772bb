// The table of instruction sets, and the choice of one.
#include "cpu/processor.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#if BUILDS_RECENT_X86
#include <cpuid.h>

#include "cpu/x86/amx_instructions.h"
#endif

static bool always(void) {
  return true;
}

#ifdef __x86_64__
static bool has_avx2(void) {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

#if BUILDS_RECENT_X86
static bool has_avx2_vnni(void) {
  unsigned features, unused;  // clang's builtin does not know this one.
  return has_avx2() && __get_cpuid_count(7, 1, &features, &unused, &unused, &unused) &&
         features & bit_AVXVNNI;
}
#endif

static bool has_avx512(void) {
  return has_avx2() && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
         __builtin_cpu_supports("avx512vl");
}

static bool has_avx512_vnni(void) {
  return has_avx512() && __builtin_cpu_supports("avx512vnni");
}

#if BUILDS_RECENT_X86
static bool has_avx512_bf16(void) {
  return has_avx512_vnni() && __builtin_cpu_supports("avx512bf16");
}

static bool has_amx(void) {
  return has_avx512_vnni() && tiles_exist();
}
#endif
#endif

#define AVX2 &avx2_multiply_adds, &avx2_multiply_adds, &avx2_loops, &avx2_weighers
#define AVX512 &avx512_multiply_adds, &avx2_multiply_adds, &avx2_loops, &avx512_weighers

// The last that the processor has, and gains by, is used.
static const InstructionSet SETS[] = {
    {"portable", always, &portable_multiply_adds, &portable_multiply_adds, &portable_loops,
     &portable_weighers, NULL, NULL},
#ifdef __x86_64__
    {"avx2", has_avx2, AVX2, NULL, NULL},
#if BUILDS_RECENT_X86
    {"avx2_vnni", has_avx2_vnni, AVX2, &avx2_vnni, NULL},
#endif
    {"avx512", has_avx512, AVX512, NULL, NULL},
    {"avx512_vnni", has_avx512_vnni, AVX512, &avx512_vnni, NULL},
#if BUILDS_RECENT_X86
    {"avx512_bf16", has_avx512_bf16, AVX512, &avx512_vnni, &avx512_bf16_unit},
    {"amx", has_amx, AVX512, &avx512_vnni, &amx_unit},
#endif
#endif
};

static Processor found;
static char complaint[128 + 32 * COUNT_OF(SETS)];

// Intel's bfloat16 dot products are no faster than its float32 multiply-adds.
static bool is_a_gain(const InstructionSet *set) {
#if BUILDS_RECENT_X86
  if (set->unit == &avx512_bf16_unit) return __builtin_cpu_is("amd");
#endif
  return set->is_present();
}

static void examine_processor(void) {
  const long cache_bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);  // 0 on Arm.
  found.cache_bytes = cache_bytes > 0 ? MAXIMUM(256 << 10, MINIMUM(cache_bytes, 2 << 20)) : 512 << 10;
  const char *wanted = getenv("CGEMM_CPU_ISA");
  for (const InstructionSet *set = SETS; set < SETS + COUNT_OF(SETS); set++) {
    if (!set->is_present()) continue;
    const bool is_wanted = wanted && strcmp(set->name, wanted) == 0;
    if (is_wanted || is_a_gain(set)) found.set = *set;
    if (is_wanted) return;
  }
  if (!wanted || !*wanted) return;
  int length =
      snprintf(complaint, sizeof complaint, "CGEMM_CPU_ISA is '%.40s', but this processor has", wanted);
  for (int i = 0; i < COUNT_OF(SETS); i++)
    if (SETS[i].is_present())
      length +=
          snprintf(complaint + length, sizeof complaint - length, "%s '%.28s'", i ? "," : "", SETS[i].name);
}

const Processor *processor(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  static atomic_bool examined;  // A small product asks several times, and this is quicker than the call.
  if (!examined) pthread_once(&once, examine_processor), examined = true;
  return &found;
}

static atomic_bool unit_is_refused;

const BlockUnit *processor_unit(void) {
  return unit_is_refused ? NULL : processor()->set.unit;
}

static void request_unit(void) {
  unit_is_refused = found.set.unit->request && !found.set.unit->request();
}

bool processor_unit_is_granted(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, request_unit);
  return !unit_is_refused;
}

Status processor_check(void) {
  processor();
  return *complaint ? fail(STATUS_VALUE_ERROR, "%s", complaint) : STATUS_OK;
}
