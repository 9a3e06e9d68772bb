// The multiply-adds of x86, at either width.
//
// They are assembly, which keeps each sum in one register and the steps in order. Given the intrinsics, GCC
// copies the sums about, and spills some.
#pragma once

#define ACCUMULATE(instructions, sum, x, y)                        \
  ({                                                               \
    Vector total = (sum);                                          \
    __asm__ volatile(instructions : "+v"(total) : "v"(x), "v"(y)); \
    total;                                                         \
  })

// After a loop, this keeps what becomes of a sum from disturbing its register inside it.
#define SETTLE(vector) __asm__ volatile("" : "+v"(vector))

// With a register to spare for the product.
#define MULTIPLY_THEN_ADD(multiply, add, sum, x, y)             \
  ({                                                            \
    Vector total = (sum), product;                              \
    __asm__ volatile(multiply " %3, %2, %1; " add " %1, %0, %0" \
                     : "+v"(total), "=&v"(product)              \
                     : "v"(x), "v"(y));                         \
    total;                                                      \
  })

#define MULTIPLY_ADD_FLOAT32(...) ACCUMULATE("vfmadd231ps %2, %1, %0", __VA_ARGS__)
#define MULTIPLY_ADD_FLOAT64(...) ACCUMULATE("vfmadd231pd %2, %1, %0", __VA_ARGS__)
#define MULTIPLY_ADD_INT32(...) MULTIPLY_THEN_ADD("vpmulld", "vpaddd", __VA_ARGS__)

// AVX-512 only. Clearing the product first spares recent Intel cores a wait for its last value.
#define VPMULLQ(...) MULTIPLY_THEN_ADD("vpxord %x1, %x1, %x1; vpmullq", "vpaddq", __VA_ARGS__)

// Adds to each 32-bit lane two products of signed 16-bit integers.
#define VPMADDWD(...) MULTIPLY_THEN_ADD("vpmaddwd", "vpaddd", __VA_ARGS__)

// Adds to each 32-bit lane two products of bfloat16 values.
#define VDPBF16PS(...) ACCUMULATE("vdpbf16ps %2, %1, %0", __VA_ARGS__)

// VNNI. ENCODING is the prefix that tells its 256-bit forms from those of AVX-512.
// The same as VPMADDWD, in one instruction.
#define VPDPWSSD(...) ACCUMULATE(ENCODING "vpdpwssd %2, %1, %0", __VA_ARGS__)
// Adds to each 32-bit lane four products of an unsigned byte of x and a signed one of y.
#define VPDPBUSD(...) ACCUMULATE(ENCODING "vpdpbusd %2, %1, %0", __VA_ARGS__)
