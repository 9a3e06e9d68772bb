// The planner's estimates for fit_costs.py, which changes `costs` between calls.
#include <stdlib.h>

#include "cuda/plan/planner.h"

// An H200 differs only in its memory.
static const Hardware h100 = {.generation = 90,
                              .multiprocessors = 132,
                              .block_shared_bytes = 227 << 10,
                              .multiprocessor_shared_bytes = 228 << 10,
                              .float64_slowdown = 2,
                              .memory_bytes = (int64_t)79 << 30,
                              .clock_hertz = 1.98e9,
                              .memory_bandwidth = 3.352e12};

const int cost_count = sizeof(Costs) / sizeof(double);

typedef struct {
  Hardware hardware;
  Problem problem;
  Candidate candidate;
} Sample;

static ElementType type_named(const char *name) {
  ElementType type = TYPE_COUNT - 1;
  while (type > 0 && strcmp(name, type_name(type)) != 0) type--;
  return type;
}

// Only the address's alignment, and whether two are equal, are ever read.
static MatrixView dense(uintptr_t address, ElementType type, int64_t batch, int64_t rows, int64_t columns,
                        char layout) {
  const int64_t bytes = TYPE_BYTES(type);
  return (MatrixView){.data = (char *)address,
                      .rows = rows,
                      .columns = columns,
                      .row_stride = rows == 1       ? 0
                                    : layout == 't' ? bytes
                                                    : columns * bytes,
                      .column_stride = columns == 1    ? 0
                                       : layout == 't' ? rows * bytes
                                                       : bytes,
                      .batch_strides = {batch == 1 ? 0 : rows * columns * bytes},
                      .type = type};
}

// A benchmark case with one of its kernels, or NULL if the planner does not offer that.
Sample *sample_of(const char *gpu, const char *operand_type, const char *result_type, int precision,
                  const int64_t sizes[4], const char *layout, const char *kernel) {
  const ElementType type = type_named(operand_type);
  const ElementType sum_type = TYPE_IS_INTEGER(type) ? TYPE_INT64 : MAXIMUM(type, TYPE_FLOAT32);
  const int64_t batch = sizes[0], m = sizes[1], n = sizes[2], k = sizes[3];
  Sample *sample = calloc(1, sizeof *sample);
  if (!sample) return NULL;
  sample->hardware = h100;
  if (strcmp(gpu, "H200") == 0) sample->hardware.memory_bandwidth = 4.814e12;
  Problem *problem = &sample->problem;
  *problem = (Problem){.m = m,
                       .n = n,
                       .k = k,
                       .batch = {{batch, 1, 1}},
                       .a = dense(256, type, batch, m, k, layout[0]),
                       .sum_type = sum_type,
                       .precision = precision};
  problem->b =
      strcmp(layout, "gram") == 0 ? matrix_transpose(&problem->a) : dense(512, type, batch, k, n, layout[1]);
  const MatrixView out = dense(768, type_named(result_type), batch, m, n, 'n');
  problem_redirect_sums(problem, &out);
  planner_orient(problem);
  if (planner_choose(&sample->candidate, &sample->hardware, problem,
                     &(PlanOptions){.kernel = kernel, .workspace_limit = INT64_MAX}) == STATUS_OK)
    return sample;
  free(sample);
  return NULL;
}

void weigh(double *seconds, Sample *const *samples, int count) {
  for (int i = 0; i < count; i++) {
    Plan plan = plan_for_weighing(&samples[i]->hardware);
    (void)candidate_add_steps(&plan, &samples[i]->problem, &samples[i]->candidate);
    seconds[i] = plan.seconds;
  }
}
