// What the hooks on the host share: the settings, and the way into the engine.
#pragma once
#include "accelerate/ledger.h"
#include "run/run.h"

typedef struct {
  _Atomic int where;      // RUN_ANYWHERE or RUN_ON_CPU; when forced, RUN_ON_CURRENT_GPU too.
  atomic_bool is_forced;  // For tests: every product that cgemm can compute is taken.
  // Those of the library's BLAS, which threadpoolctl limits. NULL if it does not tell.
  int (*_Atomic count_threads)(void);
  // The engine's locator runs Python. Whether this thread may, and what to do once that has raised.
  bool (*is_pythons_thread)(void);
  void (*postpone_exception)(void);
  bool (*stack_has_room)(void);  // For the engine, which needs more than the library's loops.
} Settings;

extern Settings settings;

// out = alpha * a @ b + beta * c, all of the offer's type. Strides are bytes: of the batch, rows and columns.
typedef struct {
  char *data;
  int64_t strides[3];
} Stack;

typedef struct {
  Stack a, b, c, out;  // c may have no data, and must not be `out`: the library needs it after a failure.
  ElementFlags a_flags, b_flags;
  const void *alpha, *beta;  // NULL for 1.
  bool wins_on_cpu;          // Otherwise the library is taken to be as fast as cgemm's CPU kernels.
  double further_seconds;    // That the caller will spend, if the offer is taken.
} HostProduct;

// How many threads the product may use.
int host_threads(void);

// Computes the product if cgemm is clearly faster. Otherwise `out` may hold anything.
Verdict host_offer(const Offer *offer, const HostProduct *product);
