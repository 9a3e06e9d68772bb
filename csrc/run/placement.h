// Products whose operands and result are all in host memory: where they run, and running them there.
#pragma once
#include "run/job.h"

// Chooses from shapes, types and hardware: a GPU, which is perhaps not yet open, or NULL for the CPU. It is
// cheap, and starts nothing, until the products that `will_run` have made the GPU worth its start.
// Once in a process, it may warn of a GPU that it cannot use.
Status host_place(const Device **device, const Problem *problem, const Job *job, bool will_run);

// Runs the product where it was placed, and returns when `out` is written. With RUN_ANYWHERE, a GPU that
// turns out to be full or broken leaves it to the CPU. It needs no current context.
Status host_multiply(const Device *placed, const Problem *problem, const Job *job, const Monitor *monitor);

// run_if_gpu_wins, for its one problem. `contest` must start as GPU_LOSES.
Status host_contest(Contest *contest, const Problem *problem, const Job *job, double further_seconds);
