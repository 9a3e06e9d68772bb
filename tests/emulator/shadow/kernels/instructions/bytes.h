// The host's version of kernels/instructions/bytes.h.
#pragma once
#include "core/platform.h"

INLINE uint32_t bytes_permute(uint32_t first, uint32_t second, uint32_t choice) {
  const uint64_t bytes = first | (uint64_t)second << 32;
  uint32_t chosen = 0;
  for (int i = 0; i < 4; i++) chosen |= (uint32_t)(bytes >> 8 * (choice >> 4 * i & 7) & 0xFF) << 8 * i;
  return chosen;
}

INLINE uint32_t bytes_permute_signed(uint32_t first, uint32_t second, uint32_t choice) {
  uint32_t chosen = bytes_permute(first, second, choice);
  for (int i = 0; i < 4; i++)
    if (choice >> 4 * i & 8) chosen = (chosen & ~(0xFFu << 8 * i)) | (chosen >> 7 & 1u << 8 * i) * 0xFF;
  return chosen;
}

INLINE uint32_t bits_select(uint32_t mask, uint32_t chosen, uint32_t other) {
  return (chosen & mask) | (other & ~mask);
}

INLINE uint32_t bytes_dot_pair(uint32_t values, uint32_t bytes, bool upper, uint32_t sum) {
  if (upper) bytes >>= 16;
  return sum + (values & 0xFFFF) * (bytes & 0xFF) + (values >> 16) * (bytes >> 8 & 0xFF);
}
