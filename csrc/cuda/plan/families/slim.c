// The slim kernel's tiles, how many warps share each, and its launch.
#include "cuda/plan/epilogue_part.h"
#include "cuda/plan/forms.h"
#include "cuda/plan/multiply.h"
#include "cuda/plan/prefetch.h"
#include "kernels/untiled/slim_parameters.h"

enum {
  MOST_BLOCKS = 8,           // Of a cluster.
  LEAST_PARTED_STEPS = 512,  // One cluster is done with fewer before a second kernel could be.
  MOST_AT_ONCE = 4,          // Steps in flight.
  LEAST_WARPS = 4,           // Of a block, where there are many: smaller ones are slow to launch.
  WIDENING_LANES = 16,       // The float32 values that a multiprocessor widens in a cycle.
};

// A tile's longer side lies along the result's. The first is also the stand-in's.
#define TILE(down, across) \
  {1 << ARITHMETIC_DOUBLE | 1 << ARITHMETIC_HALF, down, across, .cluster = 1, .residents = 1}
static const Tile tiles[] = {TILE(16, 8), TILE(8, 16), TILE(32, 8), TILE(8, 32), TILE(32, 16), TILE(16, 32)};

// Each tile reads its own lines, so it is for products that read the large operand about once, or are small.
static bool offers(const Hardware *hardware, const Problem *problem) {
  const ElementType type = problem->a.type;
  const bool is_real =
      type == TYPE_FLOAT16 || type == TYPE_BFLOAT16 || type == TYPE_FLOAT32 || type == TYPE_FLOAT64;
  return hardware->generation >= 80 && is_real && type == problem->b.type &&
         problem->sum_type == MAXIMUM(type, TYPE_FLOAT32) && !(problem->a.flags | problem->b.flags) &&
         (MINIMUM(problem->m, problem->n) <= 32 ||
          (double)problem->m * (double)problem->n * (double)problem->k <= 1 << 23);
}

static int64_t capacity(const Hardware *hardware, const Tile *tile) {
  (void)tile;
  return hardware->multiprocessors;
}

// The planner's side of the kernel's FragmentLayout.
typedef struct {
  const MatrixView *view;
  int lines, run;
  bool depth_major, contiguous;
} SlimOperand;

static SlimOperand layout_of(const MatrixView *operand, int lines) {
  const MatrixView rows = view_by_nearest_axis(operand);
  const bool depth_major = view_is_row_major(operand);
  const int vector = 16 / TYPE_BYTES(operand->type), run = depth_major ? vector : MINIMUM(vector, lines / 8);
  const Form form = view_form(&rows);
  return (SlimOperand){operand, lines, form & FORM_VECTORS && rows.columns % run == 0 ? run : 1, depth_major,
                       form & FORM_CONTIGUOUS};
}

// The loads that a lane makes of one step.
static int step_loads(const SlimOperand *layout) {
  return 2 * layout->lines / (layout->run * TYPE_BYTES(layout->view->type));
}

static int step_registers(const SlimOperand *layout) {
  return MAXIMUM(layout->lines / 2, step_loads(layout));
}

// How the work is shared out. Of all this, only the layers and the cluster change the order of a sum.
typedef struct {
  SlimOperand wide, narrow;
  double bytes;  // Of both.
  int64_t tiles, steps;
  int layers, cluster;
  int teams, at_once;
  int64_t blocks;
} Sharing;

// The depth is shared among as many warps as it has steps, while they all run at once. Only a long one is
// worth a cluster, whose warps then take a few steps each, since they are slower to join.
static void share_depth(Sharing *sharing, const Hardware *hardware) {
  sharing->cluster = 1;
  while (hardware->generation >= 90 && sharing->cluster < MOST_BLOCKS &&
         sharing->steps > MAXIMUM(16, 4 * sharing->cluster) &&
         4 * sharing->tiles * sharing->cluster <= 3 * (int64_t)hardware->multiprocessors)
    sharing->cluster *= 2;
  const int64_t warps = (int64_t)multiprocessors_for(hardware, sharing->cluster) * SLIM_MOST_WARPS;
  // Two warps also store a tile sooner than one.
  sharing->layers = 4 * sharing->tiles <= warps ? 2 : 1;
  while (sharing->layers < SLIM_MOST_WARPS &&
         2 * sharing->tiles * sharing->layers * sharing->cluster <= warps &&
         sharing->steps > (int64_t)sharing->layers * sharing->cluster *
                              (sharing->cluster > 1 && sharing->layers >= 4 ? 3 : 1))
    sharing->layers *= 2;
}

// False if the work is too much to count.
static bool share_tiles(Sharing *sharing, const Multiply *multiply, const Tile *tile, bool turned) {
  const MatrixView *wide = turned ? &multiply->b : &multiply->a,
                   *narrow = turned ? &multiply->a : &multiply->b;
  const Batch *batch = &multiply->problem->batch;
  sharing->bytes = view_bytes(wide, batch) + view_bytes(narrow, batch);
  sharing->wide = layout_of(wide, MAXIMUM(tile->rows, tile->columns));
  sharing->narrow = layout_of(narrow, MINIMUM(tile->rows, tile->columns));
  const double count = (double)DIVIDE_UP(wide->rows, sharing->wide.lines) *
                       (double)DIVIDE_UP(narrow->rows, sharing->narrow.lines) * (double)multiply->parts *
                       (double)batch_count(batch);
  const int64_t depth = MINIMUM(multiply->part_depth, wide->columns);
  if (count > 1 << 27 || depth > 1 << 30) return false;
  sharing->tiles = (int64_t)count,
  sharing->steps = DIVIDE_UP(depth * TYPE_BYTES(wide->type), SLIM_STEP_BYTES);
  return true;
}

// It loads every operand by elements, through any strides.
static bool share_general_tiles(Sharing *sharing, const Multiply *multiply, bool turned) {
  if (!share_tiles(sharing, multiply, tiles, turned)) return false;
  sharing->wide = (SlimOperand){sharing->wide.view, sharing->wide.lines, 1, true, false};
  sharing->narrow = (SlimOperand){sharing->narrow.view, sharing->narrow.lines, 1, true, false};
  return true;
}

static void share_blocks(Sharing *sharing, const Hardware *hardware, int sum_bytes) {
  enum { REGISTERS = 65536 / 32 / SLIM_MOST_WARPS, OTHER_REGISTERS = 48 };
  const int room =
      REGISTERS - OTHER_REGISTERS - sharing->wide.lines * sharing->narrow.lines * sum_bytes / 128;
  sharing->at_once = MAXIMUM(
      1, MINIMUM(room / (step_registers(&sharing->wide) + step_registers(&sharing->narrow)), MOST_AT_ONCE));
  const bool many = sharing->cluster == 1 && sharing->tiles > 3 * (int64_t)hardware->multiprocessors;
  sharing->teams = many ? MAXIMUM(LEAST_WARPS / sharing->layers, 1) : 1;
  sharing->blocks = DIVIDE_UP(sharing->tiles, sharing->teams) * sharing->cluster;
}

// The cycles in which the L2 serves one step of an operand.
static double served_cycles(const SlimOperand *layout) {
  const int bytes = TYPE_BYTES(layout->view->type);
  const double lines = (double)MINIMUM(layout->view->rows, layout->lines);
  const double pieces = layout->depth_major ? lines
                        : layout->view->rows * bytes < 32
                            ? 0
                            : (double)SLIM_STEP_BYTES / bytes * ceil(lines * bytes / 128);
  return lines * SLIM_STEP_BYTES * costs.slim_byte_cycles + pieces * costs.slim_piece_cycles;
}

static double step_cycles(const Sharing *sharing, const Hardware *hardware, const Multiply *multiply) {
  const SlimOperand *wide = &sharing->wide, *narrow = &sharing->narrow;
  const double depth = (double)SLIM_STEP_BYTES / TYPE_BYTES(wide->view->type),
               widened = wide->view->type == TYPE_FLOAT32 ? (wide->lines + narrow->lines) * depth : 0;
  return overlapped(costs.slim_load_cycles * (step_loads(wide) + step_loads(narrow)),
                    wide->lines * narrow->lines * depth /
                            peak_rate(hardware, multiply->arithmetic, multiply->sum_type, false) +
                        widened / WIDENING_LANES);
}

// The busiest multiprocessor is held up by its units, or by the waits of one warp after another.
static double sharing_seconds(const Sharing *sharing, const Hardware *hardware, const Multiply *multiply) {
  const Problem *problem = multiply->problem;
  const double step = step_cycles(sharing, hardware, multiply), program = epilogue_instructions(problem),
               share = (double)sharing->blocks / hardware->multiprocessors,
               blocks = ceil((double)sharing->blocks / multiprocessors_for(hardware, sharing->cluster)),
               warps = blocks * sharing->teams * sharing->layers,
               steps = (double)sharing->steps / (sharing->layers * sharing->cluster),
               passes = ceil((double)MINIMUM(problem->m, multiply->tile->rows) * multiply->tile->columns /
                             (32 * sharing->layers));
  const double busy =
      warps * (steps * (step + served_cycles(&sharing->wide) + served_cycles(&sharing->narrow)) +
               passes * program / 4 + costs.slim_warp_cycles);
  const double loading = step_is_brief(sharing->bytes)
                             ? 0
                             : ceil(steps / sharing->at_once) * costs.slim_round_cycles,
               storing = passes * (costs.slim_pass_cycles +
                                   costs.slim_join_cycles * __builtin_ctz(sharing->layers) + program);
  // Blocks that start early double up while multiprocessors idle.
  const double waves = ceil(warps / SLIM_MOST_WARPS);
  const double waiting = waves * (loading + ceil(steps) * step * costs.slim_lone_factor + storing) *
                             (1 + costs.slim_crowding_loss * MINIMUM(share, 1)) +
                         (waves - 1) * costs.slim_start_cycles;
  const double bytes = sharing->bytes + epilogue_bytes(problem) * (double)multiply->parts;
  return unprefetched_seconds(view_bytes(sharing->wide.view, &problem->batch)) +
         cycles_to_seconds(hardware, (sharing->cluster > 1) * costs.slim_cluster_cycles) +
         overlapped(cycles_to_seconds(hardware, overlapped(busy, waiting)),
                    memory_seconds(hardware, bytes * costs.slim_byte_factor));
}

static void define_layout(Step *step, const char *operand, const SlimOperand *layout) {
  const char *const names[] = {"LINES", "RUN", "DEPTH_MAJOR", "CONTIGUOUS"};
  const int values[] = {layout->lines, layout->run, layout->depth_major, layout->contiguous};
  for (int i = 0; i < COUNT_OF(names); i++)
    step_write(step, "#define %s_%s %d\n", operand, names[i], values[i]);
}

static void set_parameters(SlimParameters *parameters, const Plan *plan, const Step *step,
                           const Sharing *sharing, const Multiply *multiply) {
  const Batch *batch = &multiply->problem->batch;
  const MatrixView *wide = sharing->wide.view, *narrow = sharing->narrow.view;
  parameters->is_brief =
      step_is_brief(sharing->bytes) && sharing->blocks <= 3 * (int64_t)plan->hardware->multiprocessors;
  parameters->prefetches[0] = prefetch_of(plan, step, wide, batch);
  parameters->prefetches[1] = prefetch_of(plan, step, narrow, batch);
  parameters->batch = *batch;
  parameters->wide = *wide, parameters->narrow = *narrow, parameters->turned = wide == &multiply->b;
  parameters->tiles = sharing->tiles, parameters->part_depth = multiply->part_depth;
  parameters->narrow_tiles = divisor_of(DIVIDE_UP(narrow->rows, sharing->narrow.lines));
  parameters->wide_tiles = divisor_of(DIVIDE_UP(wide->rows, sharing->wide.lines));
  parameters->parts = divisor_of(multiply->parts);
  parameters->teams = sharing->teams, parameters->layer_shift = __builtin_ctz(sharing->layers);
  parameters->cluster_shift = __builtin_ctz(sharing->cluster);
}

static bool add_step(Plan *plan, const Multiply *multiply) {
  const Problem *problem = multiply->problem;
  const Hardware *hardware = plan->hardware;
  const bool turned = problem->n > problem->m;
  const int sum_bytes = TYPE_BYTES(multiply->sum_type);
  Sharing sharing;
  if (plan->condition.flag || turned != (multiply->tile->columns > multiply->tile->rows) ||
      !share_tiles(&sharing, multiply, multiply->tile, turned))
    return false;
  share_depth(&sharing, hardware);
  if (multiply->parts > 1 && sharing.steps * multiply->parts < LEAST_PARTED_STEPS) return false;
  if (plan->general && !share_general_tiles(&sharing, multiply, turned)) return false;
  share_blocks(&sharing, hardware, sum_bytes);
  const int held = sharing.teams * sharing.layers + (sharing.cluster > 1) * sharing.cluster,
            shared_bytes = SLIM_BARRIER_BYTES + held * SLIM_PITCH(sharing.wide.lines, sum_bytes) *
                                                    sharing.narrow.lines * sum_bytes;
  if (shared_bytes > hardware->block_shared_bytes) return false;
  Step *step = plan_add_step(plan, "slim", plan->steps ? 0 : sharing_seconds(&sharing, hardware, multiply));
  if (!step) return true;

  step->blocks = sharing.blocks, step->cluster = sharing.cluster,
  step->threads = 32 * sharing.teams * sharing.layers;
  step->shared_bytes = shared_bytes;
  SlimParameters *parameters = STEP_PARAMETERS(step, SlimParameters);
  set_parameters(parameters, plan, step, &sharing, multiply);
  step_define(step, "TYPE", problem->a.type);
  step_define(step, "SUM_TYPE", multiply->sum_type);
  step_define(step, "AT_ONCE", sharing.at_once);
  define_layout(step, "WIDE", &sharing.wide), define_layout(step, "NARROW", &sharing.narrow);
  epilogue_attach(step, &parameters->epilogue, problem, false);
  return true;
}

const Family slim_family = {.name = "slim",
                            .tiles = tiles,
                            .tile_count = COUNT_OF(tiles),
                            .offers = offers,
                            .capacity = capacity,
                            .add_step = add_step};
