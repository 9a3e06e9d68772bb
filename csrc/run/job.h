// A Job: one call of gemm as its caller describes it, and what the engine finds out about it.
#pragma once
#include "core/monitor.h"
#include "core/product.h"
#include "run/array.h"
#include "run/options.h"
#include "run/queue.h"

// alpha or beta: a number, or a 0-d array on a GPU.
typedef struct {
  Scalar value;
  ElementType type;
  const Array *on_gpu;
} Factor;

typedef struct {
  // The caller's to set, after job_start.
  RunOptions options;
  Product
      product;  // Its types, epilogue and precision. It points into the arrays, and follows their uploads.
  Factor alpha, beta;
  const Monitor *monitor;            // May be NULL.
  Status (*warn)(const char *text);  // The same.

  int array_count;
  Array *arrays[QUEUE_MOST_ARRAYS], *out;
  int device;            // After job_locate: the GPU that holds some array, or ON_HOST,
  CUstream stream;       // and the stream there.
  int64_t result_bytes;  // After job_check: of a compact result,
  TensorView result;     // which this describes. It is written where `out` cannot be, and then copied there.
  Queue queue;           // Between run_open and run_close, on a GPU.
} Job;

// How a GPU compares with another library's code on the CPU.
typedef enum { GPU_WINS, GPU_LOSES, GPU_NOT_WORTH_STARTING } Contest;

// Sets the defaults.
void job_start(Job *job);

// Adds an array, whose view the engine may change, as the tensor of a role. A factor's is ROLES.
void job_add(Job *job, int role, Array *array);

// Finds the device and the stream. It reads no view.
Status job_locate(Job *job);

// Checks the shapes, and completes the product. `out` may still be added later, as `result` describes it.
Status job_check(Job *job);

// Visits the product's Problems, which for a reduction are bands.
Status job_visit(const Job *job, ProblemVisitor visit, void *context);

// Whether the product reads any element of the array.
bool job_reads(const Job *job, const Array *array);

// Whether `out` is on the wrong side, overlaps an input, or is not compact as a reduction needs. If so,
// points the product at `result`, whose data is left to the caller.
bool job_redirect_out(Job *job);
