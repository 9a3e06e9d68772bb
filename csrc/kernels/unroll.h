// Loops that must unroll: an array stays in registers only while every index is a constant.
#pragma once

#ifdef __CUDACC_RTC__
#define UNROLL_FULLY _Pragma("unroll")
#define UNROLL_BY_4 _Pragma("unroll 4")
#define ROLLED _Pragma("unroll 1")  // Before a loop whose copies would only cost time to compile.
#else
#define UNROLL_FULLY
#define UNROLL_BY_4
#define ROLLED
#endif

#define UNROLL(index, count) \
  UNROLL_FULLY               \
  for (int index = 0; index < (count); index++)
