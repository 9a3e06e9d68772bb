// The engine: places a product, orders its streams, works around overlap, uploads or streams what is on the
// host, and runs it. This is the one header that its callers need. It needs no interpreter, and is no public
// API.
//
// A caller starts a Job, adds its arrays, and sets its types (core/promotion.h). Before a kernel is compiled,
// it must have set the `locator`.
#pragma once
#include "cuda/gpu.h"
#include "cuda/locator.h"
#include "run/copy.h"
#include "run/job.h"

// Everything, for a job that has its `out`. On the host, that is written on return.
Status run_gemm(Job *job);

// For a job on the host, of at most one batch axis, that another library can compute as fast as cgemm's CPU
// kernels. Runs it only if a GPU is clearly faster, even with `further_seconds` added. Either way it counts
// towards the GPU's start. After a failure, `out` may hold anything.
Status run_if_gpu_wins(Contest *contest, Job *job, double further_seconds);

// run_gemm in steps, after job_locate and job_check. Once run_open has succeeded, the GPU's context is
// current: the caller may make `out` and add it, and set the queue's lender. run_close must then follow, with
// the status so far.
Status run_open(Job *job);
Status run_multiply(Job *job);
Status run_close(Job *job, Status status);

// In place of run_multiply, for a located job that holds all these arrays on one device. The first fills the
// array's values and scales from `x`. The second fills `to` from the array's view.
Status run_quantize(Job *job, const CodedArray *array, const TensorView *x);
Status run_expand(Job *job, const TensorView *to, const TensorView *from, const CodedArray *array);

// What a checked job would do: on `hardware` if that is given, with its arrays taken to lie there. The device
// is ON_HOST for the CPU, whose explanation has no steps.
Status run_explain(Explanation *explanation, int *device, Job *job, const Hardware *hardware);

// Gives back all cached GPU and pinned memory that no call is using. It never starts CUDA.
Status run_release_memory(void);
