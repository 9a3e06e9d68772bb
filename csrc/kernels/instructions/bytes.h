// Instructions on the bytes of a word.
#pragma once
#include "core/platform.h"

// Each of the four hexadecimal digits of `choice` picks one of the eight bytes, the first word's first.
INLINE uint32_t bytes_permute(uint32_t first, uint32_t second, uint32_t choice) {
  return __byte_perm(first, second, choice);
}

// The same, where 8 more than a byte's number picks eight copies of its top bit.
INLINE uint32_t bytes_permute_signed(uint32_t first, uint32_t second, uint32_t choice) {
  asm("prmt.b32 %0, %0, %1, %2;" : "+r"(first) : "r"(second), "r"(choice));
  return first;
}

// The bits of `chosen` where `mask` has ones, and elsewhere those of `other`. With two constants, the
// compiler would take two instructions.
INLINE uint32_t bits_select(uint32_t mask, uint32_t chosen, uint32_t other) {
  asm("lop3.b32 %0, %1, %2, %0, 0xCA;" : "+r"(other) : "r"(mask), "r"(chosen));
  return other;
}

// Adds two 16-bit values times two bytes, the upper or the lower two, to `sum`. All are unsigned.
INLINE uint32_t bytes_dot_pair(uint32_t values, uint32_t bytes, bool upper, uint32_t sum) {
  if (upper)
    asm("dp2a.hi.u32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(values), "r"(bytes));
  else
    asm("dp2a.lo.u32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(values), "r"(bytes));
  return sum;
}
