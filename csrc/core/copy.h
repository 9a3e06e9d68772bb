// Copy: an element's bits between memory and registers, in the machine's byte order. Host and GPU.
#pragma once
#include "core/element_type.h"

// An element of up to 16 bytes, zero-extended.
typedef struct {
  uint64_t low, high;
} Bits;

INLINE Bits bits_of(uint64_t low, uint64_t high) {
  const Bits bits = {low, high};
  return bits;
}

#ifdef __CUDACC_RTC__
#define MAY_ALIAS
#else
#define MAY_ALIAS __attribute__((may_alias))
#endif
typedef uint16_t MAY_ALIAS Word16;
typedef uint32_t MAY_ALIAS Word32;
typedef uint64_t MAY_ALIAS Word64;

// Where byte `index` of the value lies in memory. Each part of a complex number is swapped by itself.
INLINE int byte_position(int index, ElementType type, ElementFlags flags) {
  return flags & ELEMENT_BYTE_SWAPPED ? index ^ (TYPE_BYTES(TYPE_REAL_PART(type)) - 1) : index;
}

INLINE Bits bits_load(const char *address, ElementType type, ElementFlags flags) {
  const int bytes = TYPE_BYTES(type);
  Bits bits = {0, 0};
  if (bytes == 1 || flags & (ELEMENT_MISALIGNED | ELEMENT_BYTE_SWAPPED)) {
    for (int i = 0; i < bytes; i++) {
      const uint64_t byte = (uint8_t)address[byte_position(i, type, flags)];
      if (i < 8)
        bits.low |= byte << 8 * i;
      else
        bits.high |= byte << 8 * (i - 8);
    }
    return bits;
  }
  bits.low = bytes == 2   ? *(const Word16 *)address
             : bytes == 4 ? *(const Word32 *)address
                          : *(const Word64 *)address;
  if (bytes == 16) bits.high = ((const Word64 *)address)[1];
  return bits;
}

INLINE void bits_store(char *address, Bits bits, ElementType type, ElementFlags flags) {
  const int bytes = TYPE_BYTES(type);
  if (bytes == 1 || flags & (ELEMENT_MISALIGNED | ELEMENT_BYTE_SWAPPED)) {
    for (int i = 0; i < bytes; i++)
      address[byte_position(i, type, flags)] = (char)(i < 8 ? bits.low >> 8 * i : bits.high >> 8 * (i - 8));
    return;
  }
  if (bytes == 2) *(Word16 *)address = (uint16_t)bits.low;
  if (bytes == 4) *(Word32 *)address = (uint32_t)bits.low;
  if (bytes >= 8) *(Word64 *)address = bits.low;
  if (bytes == 16) ((Word64 *)address)[1] = bits.high;
}
