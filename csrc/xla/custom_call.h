// gemm as a custom call of XLA's. It runs on XLA's threads, and never needs the GIL.
#pragma once
#include "run/run.h"
#include "xla/interface.h"

// All of a call but its buffers. It is made when a program is lowered, and is the call's only attribute.
typedef struct {
  char build[64];  // The hash of the sources, since a lowered program may be kept in a file.
  ProductTypes types;
  Precision precision;
  int64_t memory_limit;
  char kernel[GPU_NAME_BYTES];  // May be empty.
  struct {
    Scalar value;
    ElementType type;  // TYPE_NONE for one that is a buffer.
  } factors[2];
  // The buffers come in the order a, b, alpha, beta, c and the epilogue's arguments, less those absent.
  int operand_count;
  struct {
    int role;  // A factor's is ROLES.
    ElementType type;
    ElementFlags flags;
    bool is_transposed;  // Whether its last two axes are to be swapped.
  } operands[QUEUE_MOST_ARRAYS];
  // A quantised factor has no buffer among those. After them come its parts, and last the groups' sizes.
  struct {
    ElementType type, parts[4];  // Of the values, scales, zeros and places. TYPE_NONE for what is absent.
    int format, rank, axes[CODED_MOST_AXES];
    int64_t block[2];
  } coded[2];
  ElementType group_sizes;  // Or TYPE_NONE.
  Program program;          // Of no length for none.
  Reduction reduction;      // With no results for none.
} CustomCall;

// From a job that has its types, and stand-ins for its arrays. In the masks, bit i is for the ith of a, b,
// alpha, beta, c and the arguments; only a factor may be present and no buffer.
Status custom_call_describe(CustomCall *call, const Job *job, unsigned buffers, unsigned transposed);

XlaHandler custom_call_on_cpu, custom_call_on_gpu;
