// The planner says which they are: the stand-ins of every candidate, for products that between them have
// every method. A test checks that other shapes need no more.
#include "compiler/general_kernels.h"

#include <stdlib.h>

#include "core/threads.h"
#include "cuda/nvrtc_library.h"
#include "cuda/plan/planner.h"

enum { MOST_KERNELS = 160 };

// Hopper; Ampere with fast float64; and Ampere and Ada without it. The last two share their cubins.
#define GPU(number, shared_kib, slowdown)             \
  {.generation = (number),                            \
   .multiprocessors = 128,                            \
   .block_shared_bytes = ((shared_kib) - 1) << 10,    \
   .multiprocessor_shared_bytes = (shared_kib) << 10, \
   .float64_slowdown = (slowdown),                    \
   .memory_bytes = (int64_t)80 << 30,                 \
   .clock_hertz = 2e9,                                \
   .memory_bandwidth = 2e12}
static const Hardware gpus[] = {GPU(90, 228, 2), GPU(80, 164, 2), GPU(89, 100, 64)};
static const ElementType types[] = {TYPE_BFLOAT16, TYPE_FLOAT16, TYPE_FLOAT32, TYPE_FLOAT64};
static const int64_t shapes[][3] = {{4096, 4096, 4096},  {64, 64, 256},    {16, 16, 256},   {512, 512, 4},
                                    {512, 512, 1 << 17}, {1 << 20, 1, 32}, {1, 32, 1 << 20}};

typedef struct {
  const char *folder, *cache;
  int count;
  Wanted kernels[MOST_KERNELS];
} Installation;

static Status list_kernel(Installation *installation, int architecture, const Step *step) {
  for (const Wanted *kernel = installation->kernels; kernel < installation->kernels + installation->count;
       kernel++)
    if (kernel->architecture == architecture && !strcmp(kernel->name, step->name) &&
        !strcmp(kernel->definitions, step->definitions))
      return STATUS_OK;
  const char *definitions = installation->count < MOST_KERNELS ? strdup(step->definitions) : NULL;
  if (!definitions) return fail(STATUS_MEMORY_ERROR, "there is no room for more general kernels");
  installation->kernels[installation->count++] = (Wanted){architecture, step->name, definitions};
  return STATUS_OK;
}

static Status list_stand_in(Installation *installation, const Hardware *hardware, const Problem *problem,
                            const Candidate *candidate) {
  Candidate stand_in;
  if (!candidate_stand_in(&stand_in, candidate, hardware, problem, INT64_MAX)) return STATUS_OK;
  Step *steps;
  TRY(candidate_define(&steps, hardware, problem, &stand_in));
  Status status = STATUS_OK;
  for (int step = 0; step < stand_in.step_count && status == STATUS_OK; step++)
    status = list_kernel(installation, hardware->generation / 10 * 10, &steps[step]);
  free(steps);
  return status;
}

static Status list_stand_ins(Installation *installation, const Hardware *hardware, const Problem *problem) {
  Candidate candidates[GPU_MOST_CANDIDATES];
  const int count = planner_candidates(candidates, GPU_MOST_CANDIDATES, hardware, problem, INT64_MAX);
  for (Candidate *candidate = candidates; candidate < candidates + count; candidate++) {
    TRY(list_stand_in(installation, hardware, problem, candidate));
    if (candidate->scheme || !candidate->fallback.family) continue;
    candidate->fallback.arithmetic = ARITHMETIC_SCALAR;  // Which any GPU takes for a few shapes.
    TRY(list_stand_in(installation, hardware, problem, candidate));
  }
  return STATUS_OK;
}

static MatrixView by_rows(int role, ElementType type, int64_t rows, int64_t columns) {
  return (MatrixView){role_placeholder(role), rows,        columns, columns * TYPE_BYTES(type),
                      TYPE_BYTES(type),       .type = type};
}

// As a @ b, and as a @ a.T.
static Status list_products(Installation *installation, const Hardware *hardware, ElementType type,
                            const int64_t shape[3]) {
  Problem problem = {.m = shape[0],
                     .n = shape[1],
                     .k = shape[2],
                     .batch = {{1, 1, 1}},
                     .sum_type = MAXIMUM(type, TYPE_FLOAT32)};
  const MatrixView out = by_rows(ROLE_OUT, type, problem.m, problem.n);
  problem_redirect_sums(&problem, &out);
  problem.a = by_rows(ROLE_A, type, problem.m, problem.k),
  problem.b = by_rows(ROLE_B, type, problem.k, problem.n);
  TRY(list_stand_ins(installation, hardware, &problem));
  problem.b = matrix_transpose(&problem.a);
  return list_stand_ins(installation, hardware, &problem);
}

// These are the same for every quantised array, and for every reduction.
static Status list_unspecialized(Installation *installation, const Hardware *hardware, const char *name) {
  Step step;
  Plan plan = {.hardware = hardware, .steps = &step, .defines = true, .general = true};
  return list_kernel(installation, hardware->generation / 10 * 10, plan_add_step(&plan, name, 0));
}

static Status install_kernel(void *context, int64_t index, int worker) {
  (void)worker;
  const Installation *installation = context;
  const Wanted *kernel = &installation->kernels[index];
  const Nvrtc *nvrtc;
  Compiled compiled = {0};
  TRY(nvrtc_choose(&nvrtc, kernel->architecture, INT32_MAX));
  TRY(nvrtc_fetch(&compiled, nvrtc, kernel, installation->cache, true));
  char *recipe = nvrtc_recipe(NULL, kernel->architecture, kernel->name, kernel->definitions);
  const bool written = recipe && cache_write(installation->folder, recipe, &compiled);
  free(recipe);
  compiled_free(&compiled);
  return written ? STATUS_OK
                 : fail(STATUS_MEMORY_ERROR, "a kernel cannot be written to %s", installation->folder);
}

Status general_kernels_install(const char *folder, const char *cache) {
  Installation installation = {.folder = folder, .cache = cache};
  for (int gpu = 0; gpu < COUNT_OF(gpus); gpu++)
    for (int type = 0; type < COUNT_OF(types); type++)
      for (int shape = 0; shape < COUNT_OF(shapes); shape++)
        TRY(list_products(&installation, &gpus[gpu], types[type], shapes[shape]));
  for (int gpu = 0; gpu < COUNT_OF(gpus); gpu++) {
    TRY(list_unspecialized(&installation, &gpus[gpu], "general_expand"));
    TRY(list_unspecialized(&installation, &gpus[gpu], "conclude"));
  }
  return threads_run(install_kernel, &installation, installation.count, threads_allowed());
}
