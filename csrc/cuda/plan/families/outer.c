// The outer kernel's strips, and its launch.
#include "cuda/plan/epilogue_part.h"
#include "cuda/plan/forms.h"
#include "cuda/plan/multiply.h"
#include "cuda/plan/prefetch.h"
#include "cuda/plan/run_steps.h"

enum { DEEPEST = 8, LONGEST_STRIP = 64 };

static const Tile tiles[] = {
    {.arithmetics = 1 << ARITHMETIC_SCALAR, .rows = OUTER_ROWS, .columns = 1, .cluster = 1, .residents = 1},
};

static bool offers(const Hardware *hardware, const Problem *problem) {
  (void)hardware;
  return problem->k <= DEEPEST;
}

static int64_t capacity(const Hardware *hardware, const Tile *tile) {
  (void)tile;
  return (int64_t)hardware->multiprocessors * 2048;
}

static bool add_step(Plan *plan, const Multiply *multiply) {
  const Problem *problem = multiply->problem;
  const Hardware *hardware = plan->hardware;
  const MatrixView b = matrix_transpose(&multiply->b);
  const int depth = (int)problem->k, widest = MAXIMUM(TYPE_BYTES(problem->out.type), TYPE_BYTES(b.type));
  const int run = view_form(&problem->out) & FORM_VECTORS ? MINIMUM(16 / widest, 4) : 1;
  // Strips are as long as still fills the GPU: finding one takes as long as storing many rows.
  const int64_t row_runs = DIVIDE_UP(problem->n, run), columns = row_runs * batch_count(&problem->batch);
  const int64_t strips_wanted = MAXIMUM(capacity(hardware, multiply->tile) / columns, 1);
  const int strip_rows =
      (int)MINIMUM(ROUND_UP(DIVIDE_UP(problem->m, strips_wanted), OUTER_ROWS), LONGEST_STRIP);
  const int64_t strips = DIVIDE_UP(problem->m, strip_rows);
  const double threads = (double)strips * (double)columns;
  if (threads >= 0x1p38) return false;

  // A vector holds a power of two of bytes.
  const Form a_form = view_form(&multiply->a) & (depth & (depth - 1) ? ~FORM_VECTORS : ~0);
  // Lanes beyond the end of a row are in other strips, whose loads and stores take turns.
  const double turns = ceil(32.0 / (double)row_runs);
  const int a_loads = a_form & FORM_VECTORS ? DIVIDE_UP(depth * TYPE_BYTES(multiply->a.type), 16) : 1;
  const double b_lines =
      depth * (view_is_row_major(&b) ? turns : run * MAXIMUM(turns, 8));  // That a warp reads.
  const double products = depth * run * 32 / peak_rate(hardware, ARITHMETIC_SCALAR, problem->sum_type, false);
  const double row_cycles = costs.outer_row_cycles * turns * a_loads + costs.outer_product_factor * products +
                            run * epilogue_instructions(problem) / 4;
  const double bytes = view_bytes(&multiply->a, &problem->batch) + view_bytes(&b, &problem->batch) +
                       epilogue_bytes(problem) * costs.outer_byte_factor;
  Step *step = plan_add_step(plan, "outer",
                             run_seconds(hardware, threads, 1.0 * strip_rows / OUTER_ROWS,
                                         strip_rows * row_cycles + b_lines * costs.outer_line_cycles, bytes));
  if (!step) return true;

  UntiledParameters *parameters = STEP_PARAMETERS(step, UntiledParameters);
  parameters->grid = run_grid(step, &problem->batch, strips, row_runs, 1, 0);
  parameters->prefetches[0] = prefetch_of(plan, step, &multiply->a, &problem->batch);
  parameters->prefetches[1] = prefetch_of(plan, step, &b, &problem->batch);
  parameters->condition = plan->condition;
  parameters->a = multiply->a, parameters->b = b;
  parameters->strip_rows = strip_rows;
  step_define(step, "RUN", run);
  step_define(step, "DEPTH", depth);
  step_define(step, "SUM_TYPE", problem->sum_type);
  step_define(step, "A_FORM", a_form);
  step_define(step, "B_FORM", view_form(&b));
  epilogue_attach(step, &parameters->epilogue, problem, false);
  return true;
}

// Its sums are one chain along the depth, as the portable kernel's scalar ones are.
static void generalize(Method *method, const Problem *problem) {
  method->family = &portable_family;
  portable_family.generalize(method, problem);
}

const Family outer_family = {"outer",  tiles,      COUNT_OF(tiles), offers, NULL, capacity,
                             add_step, generalize, false,           false,  NULL};
