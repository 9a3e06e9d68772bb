// What the back end knows about this processor: the code for its instruction set, and the size of its cache.
#pragma once
#include "core/status.h"
#include "cpu/elementwise.h"
#include "cpu/multiply_add.h"
#include "cpu/weigher.h"

enum { NARROW_BYTES = 32 };

// The assemblers that came with GCC before 11 know neither AVX-VNNI nor AMX. Every clang claims to be GCC 4.
#if defined(__x86_64__) && (defined(__clang__) || __GNUC__ >= 11)
#define BUILDS_RECENT_X86 1
#else
#define BUILDS_RECENT_X86 0
#endif

typedef struct {
  const char *name;
  bool (*is_present)(void);
  // The second are for rows of at most NARROW_BYTES, which would half fill a wider vector.
  const MultiplyAdds *multiply_adds, *narrow_multiply_adds;
  const Loops *loops;
  const Weighers *weighers;
  const VnniMultiplyAdds *vnni;  // Or NULL.
  const BlockUnit *unit;         // The same.
} InstructionSet;

typedef struct {
  InstructionSet set;
  int64_t cache_bytes;  // Of one core's second level.
} Processor;

const Processor *processor(void);

// The set's unit, unless the system has refused it.
const BlockUnit *processor_unit(void);

// Asks for it, if nobody has. That waits for a product that needs it, since it makes other libraries' small
// signal stacks fail.
bool processor_unit_is_granted(void);

// A STATUS_VALUE_ERROR if CGEMM_CPU_ISA names no instruction set that this processor has.
Status processor_check(void);
