// The portable kernel's tiles, how it lays operands out in shared memory, and its launch.
#include "cuda/plan/arithmetic.h"
#include "cuda/plan/cost/multiply_time.h"
#include "cuda/plan/forms.h"
#include "cuda/plan/prefetch.h"

enum {
  SCALAR = 1 << ARITHMETIC_SCALAR,
  DOUBLE = 1 << ARITHMETIC_DOUBLE,
  SPLIT = 1 << ARITHMETIC_SPLIT,
  NARROW = 1 << ARITHMETIC_HALF | 1 << ARITHMETIC_INTEGER | 1 << ARITHMETIC_TF32,
  UNSPLIT = SCALAR | DOUBLE | NARROW,
};

#define TILE(arithmetics, rows, columns, warp_rows, warp_columns, depth_bytes) \
  {arithmetics, rows, columns, warp_rows, warp_columns, depth_bytes, 1, 1, 1, NULL, false, false}
static const Tile tiles[] = {
    TILE(NARROW, 128, 256, 64, 64, 128),
    TILE(NARROW, 128, 128, 64, 64, 64),
    TILE(SCALAR | DOUBLE, 128, 128, 64, 32, 128),
    TILE(DOUBLE, 64, 128, 32, 64, 128),
    TILE(UNSPLIT | SPLIT, 128, 64, 32, 32, 128),
    TILE(UNSPLIT | SPLIT, 64, 64, 32, 32, 128),
    {DOUBLE, 64, 64, 16, 32, 256, .cluster = 1, .residents = 1, .layers = 1, .variant = "_wide"},
    TILE(DOUBLE, 64, 32, 32, 16, 128),
    TILE(DOUBLE, 32, 64, 16, 16, 128),
    TILE(DOUBLE, 16, 128, 16, 32, 256),
    TILE(DOUBLE | NARROW, 32, 128, 16, 64, 128),
    TILE(UNSPLIT, 32, 32, 16, 16, 256),
    TILE(UNSPLIT, 16, 64, 16, 16, 256),
    TILE(UNSPLIT, 64, 16, 16, 16, 256),
    {DOUBLE | NARROW, 16, 16, 16, 16, 512, .cluster = 1, .residents = 1, .layers = 4, .variant = "_layered"},
    TILE(UNSPLIT, 16, 16, 16, 16, 32),
};

// The planner's side of the kernel's StageLayout.
typedef struct {
  Form form;
  bool depth_major, source_depth_major, whole_runs, asynchronous, cached;
  int pitch, bytes, run, passes;
  int fragment_registers;
  double load_cycles;
} OperandLayout;

static bool offers(const Hardware *hardware, const Problem *problem) {
  (void)hardware, (void)problem;
  return true;
}

// A general tile reads every operand along its depth: in vectors where it can have it packed, else by
// elements.
static bool is_source_depth_major(const Multiply *multiply, const MatrixView *operand) {
  return multiply->tile->general || view_is_row_major(operand);
}

static bool reads_any_strides(const Multiply *multiply) {
  return multiply->tile->general && (multiply->arithmetic == ARITHMETIC_SCALAR ||
                                     multiply->source->selective || multiply_cuts_depth(multiply));
}

// Scalar threads read runs of lines; ldmatrix transposes only 16-bit values; float64 reads them one by one.
static bool is_depth_major(const Multiply *multiply, const MatrixView *operand) {
  if (multiply->arithmetic == ARITHMETIC_HALF || multiply->arithmetic == ARITHMETIC_DOUBLE)
    return is_source_depth_major(multiply, operand);
  return multiply->arithmetic != ARITHMETIC_SCALAR;
}

static bool loads_vectors(const Multiply *multiply, const MatrixView *operand, ElementType type) {
  if (multiply->tile->general) return !reads_any_strides(multiply) && view_has_vectors_of(operand, type);
  if (view_is_row_major(operand) ? multiply_cuts_depth(multiply) : multiply_cuts_lines(multiply, operand))
    return false;
  const MatrixView rows = view_by_nearest_axis(operand);
  return is_depth_major(multiply, operand) == view_is_row_major(operand) && view_has_vectors_of(&rows, type);
}

static Intake intake(const Multiply *multiply, const MatrixView *operand, ElementType type) {
  if (multiply->arithmetic == ARITHMETIC_SCALAR || reads_any_strides(multiply) ||
      loads_vectors(multiply, operand, type))
    return TAKEN;
  return multiply->tile->general ? NOT_TAKEN : TAKEN_SLOWLY;
}

static int tile_threads(const Tile *tile) {
  return 32 * tile->layers * (tile->rows / tile->warp_rows) * (tile->columns / tile->warp_columns);
}

static int64_t capacity(const Hardware *hardware, const Tile *tile) {
  return (int64_t)hardware->multiprocessors * MINIMUM(MAXIMUM(16384 / (tile->rows * tile->columns), 1), 8);
}

static bool is_asynchronous(const Hardware *hardware, const Multiply *multiply, const MatrixView *operand,
                            ElementType type) {
  return hardware->generation >= 80 && operand->type == type && !operand->flags &&
         (TYPE_BYTES(type) >= 4 || loads_vectors(multiply, operand, type));
}

// A narrower a stays as it is stored.
static ElementType a_staged_type(const Multiply *multiply) {
  return multiply->a_bits < 8 * TYPE_BYTES(multiply->a_type) ? multiply->a.type : multiply->a_type;
}

// The tile's depth, but no more than registers can carry or than a short product needs.
static int stage_depth(const Hardware *hardware, const Multiply *multiply) {
  const int bytes = MAXIMUM(TYPE_BYTES(multiply->a_type), TYPE_BYTES(multiply->b_type));
  const bool asynchronous = is_asynchronous(hardware, multiply, &multiply->a, a_staged_type(multiply)) &&
                            is_asynchronous(hardware, multiply, &multiply->b, multiply->b_type);
  const bool by_elements =
      multiply->arithmetic == ARITHMETIC_SCALAR || multiply->arithmetic == ARITHMETIC_DOUBLE;
  const Tile *tile = multiply->tile;
  int depth = tile->depth_bytes / bytes;
  if (!asynchronous) depth = MINIMUM(MINIMUM(depth, 128 * tile->layers / bytes), tile_threads(tile));
  if (by_elements) depth = multiply->arithmetic == ARITHMETIC_SCALAR ? 16 : MAXIMUM(depth, 16);
  // Each element that a thread copies by itself needs its own address, and too many would spill.
  const int single_lines = !loads_vectors(multiply, &multiply->a, a_staged_type(multiply)) * tile->rows +
                           !loads_vectors(multiply, &multiply->b, multiply->b_type) * tile->columns;
  while (multiply->arithmetic == ARITHMETIC_DOUBLE && !tile->general && depth > 16 * tile->layers &&
         single_lines * depth > 4 * tile_threads(tile))
    depth /= 2;
  while (!tile->general && !multiply->source->tiles &&
         depth / 2 >= MAXIMUM(multiply->b.columns, tile->layers * (by_elements ? 8 : 32 / bytes)))
    depth /= 2;
  return depth;
}

static OperandLayout layout_of(const Hardware *hardware, const Multiply *multiply, const MatrixView *operand,
                               ElementType type, int lines, int depth) {
  const int bytes = TYPE_BYTES(type);
  const MatrixView rows = view_by_nearest_axis(operand);
  const bool vectors = loads_vectors(multiply, operand, type);
  OperandLayout layout = {.form = view_form(&rows) & (vectors ? ~0 : ~FORM_VECTORS),
                          .depth_major = is_depth_major(multiply, operand),
                          .source_depth_major = is_source_depth_major(multiply, operand),
                          .run = vectors ? 16 / bytes : 1};
  layout.asynchronous = is_asynchronous(hardware, multiply, operand, type);
  layout.cached = layout.asynchronous && vectors && view_rows_are_crowded(operand);
  layout.whole_runs = layout.asynchronous && rows.columns % layout.run == 0;
  if (multiply->tile->general) {
    layout.form = FORM_OF(operand->type, operand->flags) | (vectors ? FORM_CONTIGUOUS | FORM_VECTORS : 0);
    layout.cached = layout.whole_runs = false;
  }
  // The padding is the width that the lanes of one read take from each row.
  const int padding = multiply->arithmetic != ARITHMETIC_DOUBLE ? 16 : layout.depth_major ? 4 * bytes : 32;
  const int row_bytes = (layout.depth_major ? depth : lines) * bytes, threads = tile_threads(multiply->tile);
  // ldmatrix and float64 read swizzled rows as well as padded ones, if a pass of the tile iterator takes a
  // whole pattern.
  const bool doubles =
      multiply->arithmetic == ARITHMETIC_DOUBLE && type == TYPE_FLOAT64 && !multiply->tile->general;
  const bool swizzled = (doubles || 1 << multiply->arithmetic & (NARROW | SPLIT)) && vectors &&
                        row_bytes % SWIZZLE_BYTES == 0 && 16 * threads >= (doubles ? 4 : 8) * row_bytes;
  layout.pitch = row_bytes + (swizzled ? 0 : padding);
  if (!swizzled && layout.pitch % SWIZZLE_BYTES == 0) layout.pitch += 16;  // Or the kernel would swizzle it.
  layout.bytes = (layout.depth_major ? lines : depth) * layout.pitch;
  const int runs = lines * depth / layout.run, passes = DIVIDE_UP(runs, threads);
  layout.passes = passes;
  if (!layout.asynchronous)
    layout.fragment_registers = passes * DIVIDE_UP(layout.run * TYPE_BYTES(operand->type), 4);
  layout.load_cycles = runs / 32.0 *
                       (vectors               ? 4
                        : layout.asynchronous ? costs.element_load_cycles
                                              : costs.converted_load_cycles);
  return layout;
}

// A thread's registers for its sums and for the two fragments of the shared load stream.
static int multiply_add_registers(const Multiply *multiply) {
  const Tile *tile = multiply->tile;
  const int sums = tile->warp_rows * tile->warp_columns / 32, lines = tile->warp_rows + tile->warp_columns;
  const int words = TYPE_BYTES(multiply->sum_type) / 4;
  const bool both_complex = TYPE_IS_COMPLEX(multiply->a_type) && TYPE_IS_COMPLEX(multiply->b_type);
  switch (multiply->arithmetic) {
    case ARITHMETIC_SCALAR:
      return (sums + 2 * (tile->warp_rows / 8 + tile->warp_columns / 4)) * words;
      // Four real sums for each complex one, and a few registers in which to join them.
    case ARITHMETIC_DOUBLE:
      return ((both_complex ? sums * 9 / 4 : sums) + lines * (both_complex ? 2 : 3) / 8) * words;
    default: return arithmetics[multiply->arithmetic].pieces * (sums + lines / 2 + 16) - 16;
  }
}

static double efficiency(const Multiply *multiply) {
  return multiply->arithmetic == ARITHMETIC_SCALAR ? 1 : costs.warp_efficiency;
}

// The cycles of a stage: its arithmetic, or its traffic through shared memory, 128 bytes a cycle.
static double stage_cycles(const Hardware *hardware, const Multiply *multiply, int depth,
                           double load_cycles) {
  const Tile *tile = multiply->tile;
  const int warps = tile_threads(tile) / 32 / tile->layers;
  const double arithmetic = (double)tile->rows * tile->columns * depth /
                            peak_rate(hardware, multiply->arithmetic, multiply->sum_type, false);
  const double reading =
      warps * depth / 128.0 *
      (tile->warp_rows * TYPE_BYTES(multiply->a_type) + tile->warp_columns * TYPE_BYTES(multiply->b_type));
  const bool widens = multiply->arithmetic == ARITHMETIC_DOUBLE && !TYPE_IS_DOUBLE(multiply->a_type);
  const double converting = warps * depth * (tile->warp_rows + tile->warp_columns) *
                            (widens                                    ? costs.widening_cycles
                             : multiply->arithmetic == ARITHMETIC_TF32 ? costs.rounding_cycles
                                                                       : 0);
  const double reading_factor =
      multiply->arithmetic == ARITHMETIC_SCALAR ? costs.scalar_reading_factor : costs.reading_factor;
  return overlapped(
      arithmetic / efficiency(multiply) + converting + multiply->source_cycles * tile->rows * depth,
      reading * reading_factor + load_cycles);
}

static void define_layout(Step *step, char operand, const OperandLayout *layout) {
  const char *const names[] = {"FORM", "DEPTH_MAJOR", "SOURCE_DEPTH_MAJOR", "PITCH",
                               "RUN",  "WHOLE_RUNS",  "ASYNCHRONOUS",       "CACHED"};
  const int values[] = {layout->form, layout->depth_major, layout->source_depth_major, layout->pitch,
                        layout->run,  layout->whole_runs,  layout->asynchronous,       layout->cached};
  for (int i = 0; i < COUNT_OF(names); i++)
    step_write(step, "#define %c_%s %d\n", operand, names[i], values[i]);
}

// How a tile's blocks share a multiprocessor.
typedef struct {
  int residents, stages;  // No stages if the tile does not fit.
} Occupancy;

// Blocks that share a multiprocessor hide each other's waits, and are worth more than a fourth stage.
static Occupancy occupancy_of(const Hardware *hardware, int threads, int registers, int fixed_bytes,
                              int stage_bytes, bool loads_ahead) {
  enum { MULTIPROCESSOR_REGISTERS = 65536 };
  const int shared = hardware->multiprocessor_shared_bytes, room = hardware->block_shared_bytes - fixed_bytes;
  const int fewest_stages = loads_ahead && 3 * stage_bytes <= room ? 3 : 2;
  if (fewest_stages * stage_bytes > room) return (Occupancy){0};
  fixed_bytes += RESERVED_SHARED_BYTES;
  const int most_threads = hardware->generation == 75 ? 512 : 1024,
            most_blocks = hardware->float64_slowdown <= 2 ? 32 : 16;
  const int by_registers = MINIMUM(MULTIPROCESSOR_REGISTERS / ROUND_UP(registers, 8), most_threads) / threads;
  const int by_shared = shared / (fewest_stages * stage_bytes + fixed_bytes);
  const int residents = MAXIMUM(1, MINIMUM(MINIMUM(by_registers, by_shared), most_blocks));
  const int stages = MINIMUM(room, shared / residents - fixed_bytes) / stage_bytes;
  return (Occupancy){residents, loads_ahead ? MINIMUM(MAXIMUM(stages, fewest_stages), 4) : 2};
}

// Blocks that start early, behind the previous kernel, would crowd onto the first multiprocessors to have
// room. Asking for this much shared memory, more than they use, spreads them.
static int spreading_bytes(const Hardware *hardware, int64_t blocks, int residents) {
  const int64_t share = DIVIDE_UP(blocks, hardware->multiprocessors);
  return hardware->generation >= 90 && share < residents
             ? hardware->multiprocessor_shared_bytes / (int)(share + 1)
             : 0;
}

// Even so they lie unevenly. One wave that reads memory for long loses more by that than its start gains.
// A step under a condition is mostly skipped, and keeps its early start.
static bool starts_late(const Hardware *hardware, const Multiply *multiply, int residents) {
  enum { LONG_BYTES = 192 << 20 };
  const Batch *batch = &multiply->problem->batch;
  return spreading_bytes(hardware, multiply_units(multiply), residents) > 0 &&
         view_bytes(&multiply->a, batch) + view_bytes(&multiply->b, batch) > LONG_BYTES;
}

static bool is_carried_from_memory(const Multiply *multiply, const MatrixView *operand,
                                   const OperandLayout *layout) {
  return !layout->asynchronous && !is_prefetched(view_bytes(operand, &multiply->problem->batch));
}

static bool add_step(Plan *plan, const Multiply *multiply) {
  enum { OTHER_REGISTERS = 48, MOST_REGISTERS = 256 };
  const Hardware *hardware = plan->hardware;
  const Tile *tile = multiply->tile;
  const int threads = tile_threads(tile), depth = stage_depth(hardware, multiply);
  // Layers are for products whose tiles all run at once.
  if (tile->layers > 1 && !tile->general &&
      (multiply->b.columns < 32 || multiply_units(multiply) > 3 * (int64_t)hardware->multiprocessors))
    return false;
  const OperandLayout a = layout_of(hardware, multiply, &multiply->a, a_staged_type(multiply), tile->rows,
                                    multiply->a_bits == 4 ? depth / 2 : depth);
  const OperandLayout b = layout_of(hardware, multiply, &multiply->b, multiply->b_type, tile->columns, depth);
  const int registers = OTHER_REGISTERS + multiply->source_registers + multiply_add_registers(multiply) +
                        3 * (a.fragment_registers + b.fragment_registers) / 2;
  const bool last_resort = tile == &tiles[COUNT_OF(tiles) - 1];
  if (!last_resort && (registers > MOST_REGISTERS || !multiply_epilogue_fits(multiply))) return false;

  // Straight from registers, only wide results in aligned rows fill whole sectors. In float64 most are whole
  // anyway.
  const MatrixView *out = &multiply->problem->out;
  const bool vectors = view_form(out) & FORM_VECTORS;
  const bool whole_sectors = TYPE_BYTES(out->type) >= 4 && out->row_stride % 32 == 0,
             tiny = tile->rows * tile->columns <= 256;
  const bool staged = multiply_may_stage(multiply) && !tile->general &&
                      !(vectors && (whole_sectors || tiny || out->type == TYPE_FLOAT64));
  const int staging_bytes = staged ? threads / 32 * BOX_BYTES : 0;
  const bool loads_ahead =
      a.asynchronous && b.asynchronous && !last_resort && (multiply->b.columns > depth || tile->general);
  Occupancy occupancy =
      occupancy_of(hardware, threads, registers, staging_bytes, a.bytes + b.bytes, loads_ahead);
  // A scalar fallback also carries its search for tiles, and would spill beside more blocks.
  if (multiply->source->selective && multiply->arithmetic == ARITHMETIC_SCALAR)
    occupancy.residents = MINIMUM(occupancy.residents, MAXIMUM(2, 256 / threads));
  // A general kernel is the same on every GPU of its kind.
  if (tile->general) occupancy.stages = MINIMUM(occupancy.stages, 3);
  const int joining_bytes = (tile->layers - 1) * tile->rows * tile->columns * TYPE_BYTES(multiply->sum_type);
  if (occupancy.stages * (a.bytes + b.bytes) <= joining_bytes) return false;

  const bool shallow = multiply->arithmetic == ARITHMETIC_DOUBLE && TYPE_IS_COMPLEX(multiply->b_type);
  const double step_depth = multiply->arithmetic == ARITHMETIC_DOUBLE   ? 8
                            : multiply->arithmetic == ARITHMETIC_SCALAR ? 4
                                                                        : 32.0 / TYPE_BYTES(multiply->a_type);
  const int64_t units = multiply_units(multiply);
  const int residents = (int)MINIMUM(occupancy.residents, DIVIDE_UP(units, hardware->multiprocessors));
  const int shared_bytes = MAXIMUM(occupancy.stages * (a.bytes + b.bytes) + staging_bytes,
                                   spreading_bytes(hardware, units, occupancy.residents));
  const bool short_depth = multiply_has_short_depth(multiply) && loads_ahead && !tile->general,
             spills = short_depth && registers > MOST_REGISTERS * 7 / 8;
  const double cycles = plan->steps ? 0
                                    : stage_cycles(hardware, multiply, depth, a.load_cycles + b.load_cycles) *
                                          (1 + spills * costs.spilling_loss);
  const BlockWork block = {
      .loop = &costs.portable,
      .depth = depth,
      .stages = occupancy.stages,
      .residents = occupancy.residents,
      .stage_cycles =
          cycles *
          (1 + shallow * costs.complex_wait * (2.0 / tile->warp_rows + 2.0 / tile->warp_columns) * 4) *
          (1 + costs.barrier_wait / occupancy.residents),
      .tile_cycles = costs.warp_tile_cycles * threads / 32,
      .warps = threads / 32,
      .stage_latency = costs.step_latency * depth / tile->layers / step_depth +
                       costs.pass_latency * (a.passes + b.passes) +
                       costs.carried_latency * (is_carried_from_memory(multiply, &multiply->a, &a) ||
                                                is_carried_from_memory(multiply, &multiply->b, &b)),
      .shared_bytes = residents * (shared_bytes + RESERVED_SHARED_BYTES),
      .a_cached = a.cached || a.run == 1,
      .b_cached = b.cached || b.run == 1,
      .staged = staged,
      .scattered = multiply->sink->images > 1 || !vectors};
  Step *step = plan_add_step(plan, "portable", multiply_seconds(plan, multiply, &block));
  if (!step) return true;

  // The hardware balances tiles best, and a loop around a large one costs registers. Small or skipped ones
  // would cost more to launch than to do, and only the GPU can count those of groups. The split is seldom
  // skipped.
  const bool skipped = plan->condition.flag && multiply->arithmetic != ARITHMETIC_SPLIT;
  const bool persistent = last_resort || tile->general || multiply->source->selective ||
                          CUTS_LINES(multiply->problem->cut.axis) ||
                          (skipped && threads * occupancy.residents > 256) || units > INT32_MAX;
  step->blocks =
      persistent ? MINIMUM(units, (int64_t)hardware->multiprocessors * occupancy.residents) : units;
  step->threads = threads;
  step->shared_bytes = shared_bytes;
  step->starts_late = !plan->condition.flag && starts_late(hardware, multiply, occupancy.residents);
  multiply_attach(step, STEP_PARAMETERS(step, MultiplyParameters), plan, multiply, occupancy.residents);
  if (step->definitions_length < 0) return true;
  step_include(step, "MULTIPLY_ADD",
               multiply->source->warp_header ? multiply->source->warp_header
                                             : arithmetics[multiply->arithmetic].warp_header);
  step_define(step, "RESIDENTS", tile->general ? 1 : occupancy.residents);
  step_define(step, "STAGES", occupancy.stages);
  step_define(step, "SHORT_DEPTH", short_depth);
  step_define(step, "STAGED", staged);
  step_define(step, "PERSISTENT", persistent);
  step_define(step, "LAYERS", tile->layers);
  step_define(step, "TILE_DEPTH", depth);
  step_define(step, "WARP_ROWS", tile->warp_rows);
  step_define(step, "WARP_COLUMNS", tile->warp_columns);
  define_layout(step, 'A', &a);
  define_layout(step, 'B', &b);
  return true;
}

// Only layers change a sum. A guard's warps have 32 x 32 in every tile, and wide sums leave room for less.
static void generalize(Method *method, const Problem *problem) {
  static const Tile plain = {UNSPLIT | SPLIT, 64, 64, 32, 32, 128, 1, 1, 1, NULL, true, false},
                    small = {UNSPLIT, 32, 32, 16, 16, 256, 1, 1, 1, NULL, true, false},
                    layered = {DOUBLE | NARROW, 16, 16, 16, 16, 512, 1, 1, 4, NULL, true, false};
  const bool wide = arithmetic_sum_type(method->arithmetic, problem) == TYPE_COMPLEX128;
  method->tile = method->tile->layers > 1 ? &layered : wide ? &small : &plain;
}

const Family portable_family = {"portable", tiles, COUNT_OF(tiles), offers, intake, capacity, add_step,
                                generalize, true,  false,           NULL};
