// The Hopper kernel's tiles, what it asks of operands, and its launch.
#include "cuda/plan/arithmetic.h"
#include "cuda/plan/cost/multiply_time.h"
#include "cuda/plan/families/hopper_tiles.h"
#include "cuda/plan/fold_steps.h"
#include "cuda/plan/forms.h"
#include "cuda/plan/parts/parts.h"
#include "cuda/plan/prefetch.h"

enum {
  WHOLE = 1 << ARITHMETIC_HALF | 1 << ARITHMETIC_INTEGER | 1 << ARITHMETIC_TF32,
  WIDE = WHOLE | 1 << ARITHMETIC_FLOAT8,
  ANY = WIDE | 1 << ARITHMETIC_SPLIT,
  LARGE_TILE = 128 * 160,
  HOPPER_L2_BYTES = 50 << 20,
};

#define TILE(arithmetics, rows, columns, cluster, residents)                                             \
  {arithmetics,   rows,    columns,   16, columns,                                                       \
   SWIZZLE_BYTES, cluster, residents, 1,  (cluster) > 1 ? "_cluster" : (residents) > 1 ? "_twin" : NULL, \
   false,         false}
static const Tile tiles[] = {
    TILE(WIDE, 128, 256, 2, 1),  TILE(WIDE, 128, 256, 1, 1),  TILE(WHOLE, 128, 192, 2, 1),
    TILE(WHOLE, 128, 192, 1, 1), TILE(WHOLE, 128, 160, 2, 1), TILE(WHOLE, 128, 160, 1, 1),
    TILE(ANY, 128, 128, 2, 1),   TILE(ANY, 128, 128, 1, 1),   TILE(ANY, 128, 64, 1, 1),
    TILE(WHOLE, 128, 64, 1, 2),  TILE(WHOLE, 64, 256, 1, 1),  TILE(WHOLE, 64, 192, 2, 1),
    TILE(WHOLE, 64, 192, 1, 1),  TILE(WHOLE, 64, 128, 2, 1),  TILE(ANY, 64, 128, 1, 1),
    TILE(WHOLE, 64, 128, 1, 2),  TILE(ANY, 64, 64, 1, 1),     TILE(WHOLE, 64, 64, 1, 2),
};

static bool offers(const Hardware *hardware, const Problem *problem) {
  const int64_t longest =
      MAXIMUM(MAXIMUM(problem->m, problem->n), MAXIMUM(problem->k, batch_count(&problem->batch)));
  return hardware->generation == 90 && longest <= TENSOR_MAP_LARGEST_SIZE;
}

// Only 16-bit operands may have their lines contiguous.
static bool is_depth_major(const Multiply *multiply, const MatrixView *operand) {
  if (multiply_cuts_depth(multiply)) return false;
  return multiply->arithmetic != ARITHMETIC_HALF || multiply->tile->general || view_is_row_major(operand) ||
         multiply_cuts_lines(multiply, operand);
}

static MatrixView as_mapped(const Multiply *multiply, const MatrixView *operand) {
  return is_depth_major(multiply, operand) ? *operand : matrix_transpose(operand);
}

static Intake intake(const Multiply *multiply, const MatrixView *operand, ElementType type) {
  const MatrixView mapped = as_mapped(multiply, operand);
  if (!view_has_vectors_of(&mapped, type) || !view_fits_tensor_map(&mapped, &multiply->problem->batch))
    return NOT_TAKEN;
  // Rows that straddle cache lines cost the L2 twice; many blocks asking for the same short ones queue there.
  const bool short_rows = mapped.row_stride < 64 && mapped.rows > 64 && !is_depth_major(multiply, operand);
  return short_rows || (mapped.row_stride > 128 && mapped.row_stride % 128) ? TAKEN_SLOWLY : TAKEN;
}

static int64_t capacity(const Hardware *hardware, const Tile *tile) {
  return (int64_t)tile_clusters(hardware, tile) * tile->residents;
}

// That the tensor cores make for each term.
static int products(const Multiply *multiply) {
  return 2 * arithmetics[multiply->arithmetic].pieces - 1;
}

// Each warp's, of 16 rows. Four warpgroups would have too few registers.
static int shares(const Tile *tile) {
  return tile->rows > 192 ? 2 : 1;
}

static int consumer_warps(const Tile *tile) {
  return tile->rows / shares(tile) / 16;
}

// A warpgroup's registers for sums, in each thread.
static int sum_registers(const Multiply *multiply) {
  const int columns = multiply->tile->columns;
  return shares(multiply->tile) * products(multiply) * columns / 2 + multiply->source_registers +
         (multiply->arithmetic == ARITHMETIC_FLOAT8 ? MINIMUM(columns, 128) / 2 + 16 : 0);
}

// A large tile's consumers need the registers of a whole warpgroup of producers.
static bool shifts_registers(const Multiply *multiply) {
  const int rows = multiply->tile->rows;
  return rows > 128 || (rows == 128 && multiply->tile->residents == 1 &&
                        sum_registers(multiply) > (multiply->copies ? 88 : 64));
}

// That each thread then has.
static int producer_registers(const Tile *tile) {
  return consumer_warps(tile) > 8 ? 32 : 40;
}
static int consumer_registers(const Tile *tile) {
  return consumer_warps(tile) > 8 ? 160 : 232;
}

// Small tiles seldom follow each other, sums in runs leave no registers, and a program needs some of its own.
static int backlog_room(const Multiply *multiply) {
  if (!shifts_registers(multiply) || !(1 << multiply->arithmetic & WHOLE)) return 0;
  enum { LOOP_REGISTERS = 44, BOX_REGISTERS = BOX_BYTES / 32 / 4 };
  const int spare = consumer_registers(multiply->tile) - LOOP_REGISTERS - sum_registers(multiply);
  return MAXIMUM(MINIMUM(spare / BOX_REGISTERS, 3) - (multiply->problem->epilogue.program != NULL), 0);
}

// The threads that copy an operand, one for each of its lines.
static int copiers(const Multiply *multiply) {
  return (int[]){0, multiply->tile->rows, multiply->tile->columns}[multiply->copies];
}

// Not TF32, which only the copy engine rounds as it loads.
static bool may_copy(const Multiply *multiply) {
  const bool of_b = multiply->copies == COPIES_B;
  return !multiply->problem->cut.axis && view_rows_are_crowded(of_b ? &multiply->b : &multiply->a) &&
         copiers(multiply) <= 128 && copiers(multiply) % 64 == 0 &&
         (of_b ? tile_blocks_down : tile_blocks_across)(multiply->tile) == 1 && !shifts_registers(multiply) &&
         (multiply->arithmetic == ARITHMETIC_HALF || multiply->arithmetic == ARITHMETIC_INTEGER);
}

// A copier's instructions pace its block, and a run that may end anywhere takes several times as many.
static bool copies_whole_runs(const Multiply *multiply) {
  const MatrixView rows = as_mapped(multiply, multiply->copies == COPIES_B ? &multiply->b : &multiply->a);
  return multiply->copies && rows.columns * TYPE_BYTES(rows.type) % 16 == 0;
}

// Small tiles lose more by keeping in step than they gain by sharing, unless their rows are costly to fetch.
static bool may_cluster(const Multiply *multiply) {
  const bool costly_rows = intake(multiply, &multiply->a, multiply->a_type) != TAKEN ||
                           intake(multiply, &multiply->b, multiply->b_type) != TAKEN;
  const Tile *tile = multiply->tile;
  return (!tile->abreast || multiply->problem->n > tile->columns) &&
         (tile_blocks_down(tile) == 1 || multiply->problem->m > tile->rows) &&
         (tile->rows >= 128 || costly_rows);
}

static bool tile_suits(const Multiply *multiply) {
  const Tile *tile = multiply->tile;
  // A narrow last box starts the next tile on a vector, and is told by its column, which groups would shift.
  const int row_bytes = tile->columns * TYPE_BYTES(multiply->problem->out.type);
  if (__builtin_popcount(row_bytes) > 1 &&
      row_bytes % (multiply->problem->cut.axis == CUT_COLUMNS ? SWIZZLE_BYTES : 16))
    return false;
  return multiply_epilogue_fits(multiply) && (tile->cluster == 1 || may_cluster(multiply)) &&
         (!multiply->copies || may_copy(multiply));
}

// Rows of `bytes` go in whole boxes, and what is left in a narrow one.
static void map_rows(TensorMapShape maps[2], TensorMapShape whole, int bytes) {
  maps[0] = whole;
  if (bytes % SWIZZLE_BYTES) maps[1] = whole, maps[1].box_bytes = bytes % SWIZZLE_BYTES;
}

// The two maps of an operand, of which `blocks` blocks load a tile's `lines` together.
static void map_operand(TensorMapShape maps[2], const Multiply *multiply, const MatrixView *operand, int rank,
                        int lines, int blocks, int line_bytes) {
  const MatrixView mapped = as_mapped(multiply, operand);
  const Batch *batch = &multiply->problem->batch;
  if (!is_depth_major(multiply, operand)) {
    TensorMapShape shape = tensor_map_shape(&mapped, batch, rank, 64 / blocks);
    if (multiply_cuts_depth(multiply)) tensor_map_clip(&shape);
    map_rows(maps, shape, lines * TYPE_BYTES(operand->type));
    return;
  }
  const int share = HELD_LINES(lines, true, blocks) / blocks;
  maps[0] = tensor_map_shape(&mapped, batch, rank, share);
  maps[0].box_bytes = maps[0].swizzle_bytes = line_bytes;
  maps[0].rounds_to_tf32 = multiply->arithmetic == ARITHMETIC_TF32;
  const bool cut = multiply_cuts_lines(multiply, operand);
  const int edge =
      cut ? cut_edge_lines(share) : loaded_lines((int)((operand->rows - 1) % lines) + 1, true) % share;
  if (edge) maps[1] = maps[0], maps[1].box_rows = edge;
}

// A line of a fills at most one box, or half of one beside the widest tile, whose ring would else have two
// stages.
static int stage_depth(const Multiply *multiply) {
  const Tile *tile = multiply->tile;
  const int a_line_bytes =
      tile->depth_bytes > SWIZZLE_BYTES && tile->columns > 128 ? SWIZZLE_BYTES / 2 : SWIZZLE_BYTES;
  return MINIMUM(tile->depth_bytes / TYPE_BYTES(multiply->b_type), 8 * a_line_bytes / multiply->a_bits);
}

// The cycles of a stage: its arithmetic, or the reading of shared memory that feeds it, 128 bytes a cycle.
static double stage_cycles(const Hardware *hardware, const Multiply *multiply, int depth) {
  const Tile *tile = multiply->tile;
  const double reads = (double)products(multiply) / arithmetics[multiply->arithmetic].pieces;
  const double arithmetic = (double)tile->rows * tile->columns * depth /
                            peak_rate(hardware, multiply->arithmetic, TYPE_FLOAT32, true);
  const double reading = reads * tile->rows / 64 * (64 + tile->columns);
  const double efficiency = multiply->arithmetic == ARITHMETIC_FLOAT8    ? costs.float8_efficiency
                            : multiply->arithmetic == ARITHMETIC_INTEGER ? costs.integer_efficiency
                                                                         : costs.warpgroup_efficiency;
  const double multiplying = overlapped(arithmetic, reading) / efficiency,
               decoding = multiply->source_cycles * tile->rows * depth;
  // A warp that waits to hand its registers to the tensor cores decodes nothing.
  return multiplying + decoding - 0.4 * MINIMUM(multiplying, decoding);
}

// Consumers hold two stages, so only the others cover a late load, or a late block of a large cluster.
// A stage of several boxes covers as many times as much.
static double ring_loss(const Multiply *multiply, int stages, int depth) {
  const Tile *tile = multiply->tile;
  const double spare = MAXIMUM(stages - 2, 1) * depth * TYPE_BYTES(multiply->b_type) / (double)SWIZZLE_BYTES;
  return (costs.short_ring_loss / spare + (tile->cluster > 2) * costs.lockstep_loss) / spare;
}

static double stage_latency(const Multiply *multiply) {
  const Tile *tile = multiply->tile;
  return (multiply->copies ? costs.copied_stage_cycles : 0) +
         (tile->rows == 64 ? costs.lone_consumer_cycles : 0) +
         (tile->cluster > 1 && multiply->arithmetic == ARITHMETIC_SPLIT ? costs.cluster_run_cycles : 0);
}

// Whether every tile is multiplied whole, as it is, and stored.
static bool is_plain(const Multiply *multiply) {
  return multiply->source == &dense_source && multiply->schedule == &grid_schedule &&
         (multiply->sink == &store_sink || multiply->sink == &turned_sink) && !multiply->tile->general;
}

// Whether it is one such matrix of 16-bit floats, which the copy engine loads, in one wave of whole sums.
static bool is_lone_wave(const Hardware *hardware, const Multiply *multiply) {
  return is_plain(multiply) && multiply->arithmetic == ARITHMETIC_HALF && !multiply->copies &&
         multiply->parts == 1 && batch_count(&multiply->problem->batch) == 1 &&
         multiply_units(multiply) <= tile_clusters(hardware, multiply->tile);
}

static double operand_bytes(const Multiply *multiply, const MatrixView *operand) {
  return view_bytes(operand, &multiply->problem->batch);
}

// The ring of a small tile lasts less than a load from memory takes, so the blocks that want a stage take
// turns to have the L2 fetch it early. That costs as much as a load, and more than it gains unless rows are
// whole cache lines.
static bool looks_ahead(const Hardware *hardware, const Multiply *multiply) {
  enum { LEAST_SHARERS = 3, LEAST_BYTES = 2 << 20 };
  const Tile *tile = multiply->tile;
  if (tile->rows * tile->columns >= LARGE_TILE ||
      (as_mapped(multiply, &multiply->a).row_stride | as_mapped(multiply, &multiply->b).row_stride) % 128 ||
      (!is_depth_major(multiply, &multiply->b) && tile->columns % 64) || !is_lone_wave(hardware, multiply))
    return false;
  const UnitGrid grid = multiply_grid(multiply);
  return MINIMUM(grid.rows, grid.columns) >= LEAST_SHARERS &&
         operand_bytes(multiply, &multiply->a) + operand_bytes(multiply, &multiply->b) > LEAST_BYTES;
}

// Whether its stages come from memory, where more of them must be on their way.
static bool is_cold(const Hardware *hardware, const Multiply *multiply) {
  return !is_prefetched(
             MAXIMUM(operand_bytes(multiply, &multiply->a), operand_bytes(multiply, &multiply->b))) &&
         is_lone_wave(hardware, multiply);
}

// A brief product starts sooner when its first stage does not queue behind many others. Copiers need room in
// the L1, which shares its memory with the stages.
static int stages_wanted(const Hardware *hardware, const Multiply *multiply, int depth, int stage_bytes) {
  const bool brief = multiply_units(multiply) <= capacity(hardware, multiply->tile) &&
                     MINIMUM(multiply->part_depth, multiply->b.columns) <= 32 * (int64_t)depth &&
                     !is_cold(hardware, multiply);
  if (!brief && !multiply->copies) return HOPPER_MOST_STAGES;
  const int bytes = brief && (multiply->copies || multiply->a_bits == 4) ? 96 << 10 : 144 << 10;
  return MINIMUM(MAXIMUM(4, bytes / stage_bytes), HOPPER_MOST_STAGES);
}

// A block's shared memory holds the sink's boxes, and then the ring of stages with its barriers.
typedef struct {
  int boxes;  // For each warp.
  int ring_offset, stages, bytes;
} SharedPlan;

static SharedPlan shared_plan(int room, int warps, int boxes, bool apart, int stage_bytes, int most_stages) {
  const int sink_bytes = boxes * warps * BOX_BYTES, ring_offset = apart ? sink_bytes : 0;
  const int stages = MINIMUM((room - RING_CONTROL_BYTES - ring_offset) / stage_bytes, most_stages);
  return (SharedPlan){boxes, ring_offset, stages, ring_offset + stages * stage_bytes + RING_CONTROL_BYTES};
}

// Large stages are few, and the sink makes way for them: a warp makes do with one box, or a block's only tile
// leaves through the ring, which is idle by then.
static SharedPlan share_memory(const Hardware *hardware, const Multiply *multiply, int boxes, int depth,
                               int stage_bytes) {
  enum { FEW_STAGES = 4 };
  const Tile *tile = multiply->tile;
  const int room = MINIMUM(hardware->block_shared_bytes,
                           hardware->multiprocessor_shared_bytes / tile->residents - RESERVED_SHARED_BYTES);
  const int wanted = stages_wanted(hardware, multiply, depth, stage_bytes);
  const SharedPlan roomy = shared_plan(room, consumer_warps(tile), boxes, true, stage_bytes, wanted);
  if (roomy.stages >= FEW_STAGES + is_cold(hardware, multiply) || !is_plain(multiply)) return roomy;
  const SharedPlan tight =
                       shared_plan(room, consumer_warps(tile), MINIMUM(boxes, 1), true, stage_bytes, wanted),
                   in_turn = shared_plan(room, consumer_warps(tile), boxes, false, stage_bytes, wanted);
  if (roomy.stages < FEW_STAGES && in_turn.stages > tight.stages && tight.stages <= FEW_STAGES &&
      multiply_units(multiply) <= capacity(hardware, tile))
    return in_turn;
  return tight.stages > roomy.stages ? tight : roomy;
}

// Small tiles have little to hide, and wait for their loads.
static bool relays(const Multiply *multiply) {
  const bool reduces = multiply->problem->epilogue.reduction && !multiply->sweep;
  return (is_plain(multiply) || reduces) && 1 << multiply->arithmetic & WHOLE &&
         multiply->tile->rows * multiply->tile->columns >= LARGE_TILE;
}

// The others hold up the ring meanwhile, which matters less where no tile follows.
static int relay_stages(const Hardware *hardware, const Multiply *multiply, const SharedPlan *shared) {
  const bool one_wave = multiply_units(multiply) <= capacity(hardware, multiply->tile);
  if (shared->ring_offset == 0 && multiply->sink == &store_sink) return 0;
  return MINIMUM(shared->stages - 1, 3) - !one_wave;
}

static bool add_step(Plan *plan, const Multiply *multiply) {
  const Hardware *hardware = plan->hardware;
  const Tile *tile = multiply->tile;
  if (!tile_suits(multiply)) return false;
  const bool turned = multiply->sink == &turned_sink;
  const MatrixView stored = turned ? matrix_transpose(&multiply->problem->out) : multiply->problem->out,
                   *out = &stored;

  const Batch slabs = {{batch_count(&multiply->problem->batch) * multiply->parts, 1, 1}};
  const Batch *out_batch = multiply->parts > 1 ? &slabs : &multiply->problem->batch;
  const int row_bytes = tile->columns / multiply->column_spread * TYPE_BYTES(out->type);
  const bool staged = multiply_may_stage(multiply);
  if (multiply->sink->images > 1 && !staged && tile->columns > 128)
    return false;  // Two unrolled epilogues compile slowly.
  // TMA stores whole pieces of 16 bytes, even past the end of a row.
  const bool by_tma = staged && !tile->general && row_bytes % 16 == 0 &&
                      view_fits_tensor_map(out, out_batch) && out->columns * TYPE_BYTES(out->type) % 16 == 0;
  const int held_lines =
      HELD_LINES(tile->columns, is_depth_major(multiply, &multiply->b), tile_blocks_down(tile));
  const int depth = stage_depth(multiply), a_line_bytes = depth * multiply->a_bits / 8;
  const int stage_bytes =
      tile->rows * a_line_bytes + held_lines * depth * TYPE_BYTES(multiply->b_type) + multiply->note_bytes;
  const SharedPlan shared = share_memory(hardware, multiply, staged + by_tma, depth, stage_bytes);
  if (shared.stages < 2) return false;

  const bool ahead = looks_ahead(hardware, multiply);
  const BlockWork block = {
      .loop = &costs.hopper,
      .depth = depth,
      .stages = shared.stages,
      .residents = tile->residents,
      .stage_cycles =
          stage_cycles(hardware, multiply, depth) * (1 + ring_loss(multiply, shared.stages, depth)),
      .stage_latency = stage_latency(multiply),
      .warps = consumer_warps(tile),
      .shared_bytes = tile->residents * (shared.bytes + RESERVED_SHARED_BYTES),
      .a_cached = multiply->copies == COPIES_A,
      .b_cached = multiply->copies == COPIES_B,
      .loads_boxes = true,
      .put_off = MINIMUM(1, (backlog_room(multiply) + 1.0) * SWIZZLE_BYTES / row_bytes / shares(tile)),
      .staged = staged,
      .by_copy_engine = by_tma,
      .turned = turned,
      .looks_ahead = ahead,
      .stores_together = staged && shared.ring_offset == 0,
      .scattered = !(view_form(out) & FORM_VECTORS) || multiply->sink->images > 1};
  Multiply by_tiles = *multiply;
  by_tiles.sweep = 0;
  Step *step = plan_add_step(plan, "hopper", multiply_seconds(plan, &by_tiles, &block));
  if (!step) return true;

  step->threads = 32 * consumer_warps(tile) +
                  (shifts_registers(multiply)
                       ? 128
                       : MAXIMUM(copiers(multiply), 32 + NOTE_WRITERS * (multiply->note_bytes > 0)));
  step->cluster = tile->cluster;
  step->blocks = MINIMUM(multiply_units(multiply), capacity(hardware, tile)) * tile->cluster;
  step->shared_bytes = shared.bytes;
  const int rank = slabs.sizes[0] > 1 || tile->general || multiply->problem->cut.axis ? 5 : 2;
  if (multiply->copies != COPIES_A)
    map_operand(&step->maps[MAP_A], multiply, &multiply->a, rank, tile->rows, tile_blocks_across(tile),
                a_line_bytes);
  if (multiply->copies != COPIES_B)
    map_operand(&step->maps[MAP_B], multiply, &multiply->b, rank, tile->columns, tile_blocks_down(tile),
                SWIZZLE_BYTES);
  if (by_tma) {
    TensorMapShape shape = tensor_map_shape(out, out_batch, rank, BOX_ROWS);
    if (multiply->problem->cut.axis == CUT_ROWS) tensor_map_clip(&shape);
    map_rows(&step->maps[MAP_OUT], shape, turned ? SWIZZLE_BYTES : row_bytes);
    if (turned && tile->columns % BOX_ROWS)
      step->maps[MAP_OUT_EDGE] = tensor_map_shape(out, out_batch, rank, BOX_ROWS / 2);
  }

  HopperParameters *parameters = STEP_PARAMETERS(step, HopperParameters);
  parameters->stages = shared.stages, parameters->ring_offset = shared.ring_offset;
  parameters->streamed = 2 * view_bytes(out, out_batch) > HOPPER_L2_BYTES;
  parameters->relay_stages = relay_stages(hardware, multiply, &shared);
  parameters->waits_for_first = is_lone_wave(hardware, multiply);
  parameters->run_stages = multiply->run_stages;
  // Blocks are dealt out in pairs to eight groups of multiprocessors. In low bands a group's share more
  // loads.
  Multiply banded = *multiply;
  if (ahead && tile->cluster == 1) banded.band_rows = 4;
  multiply_attach(step, &parameters->multiply, plan, &banded, tile->residents);
  if (ahead) memset(parameters->multiply.prefetches, 0, sizeof parameters->multiply.prefetches);
  step_include(step, "MULTIPLY_ADD",
               multiply->source->warpgroup_header ? multiply->source->warpgroup_header
                                                  : arithmetics[multiply->arithmetic].warpgroup_header);
  step_define(step, "TILE_DEPTH", depth);
  step_define(step, "NOTE_BYTES", multiply->note_bytes);
  step_define(step, "CLUSTER", tile->cluster);
  step_define(step, "ABREAST", tile->abreast);
  step_define(step, "RELAYS", relays(multiply));
  step_define(step, "LOOKS_AHEAD", ahead);
  step_define(step, "SHARES", shares(tile));
  // Tiles that could share a multiprocessor are compiled for it, so that one kernel serves both ways.
  step_define(step, "RESIDENTS", sum_registers(multiply) * tile->rows <= 64 * 64 ? 2 : tile->residents);
  step_define(step, "SHIFTS_REGISTERS", shifts_registers(multiply));
  step_define(step, "PRODUCER_REGISTERS", producer_registers(tile));
  step_define(step, "CONSUMER_REGISTERS", consumer_registers(tile));
  step_define(step, "A_COPIED", multiply->copies == COPIES_A);
  step_define(step, "B_COPIED", multiply->copies == COPIES_B);
  step_define(step, "WHOLE_RUNS", copies_whole_runs(multiply));
  step_define(step, "BACKLOG_ROOM", backlog_room(multiply));
  step_define(step, "A_DEPTH_MAJOR", is_depth_major(multiply, &multiply->a));
  step_define(step, "B_DEPTH_MAJOR", is_depth_major(multiply, &multiply->b));
  step_define(step, "MAP_RANK", rank);
  step_define(step, "ONE_SLAB", rank == 2 && parameters->multiply.schedule.units <= INT32_MAX);
  step_define(step, "STAGED", staged);
  step_define(step, "STORE_BY_TMA", by_tma);
  step_define(step, "TURNED", turned);
  step_define(step, "TMA_BOXES", shared.boxes);
  return true;
}

// As many as leave the last wave about as full. float8 finishes each stage, so it has none to give a turn in.
int hopper_sweep(const Hardware *hardware, const Method *method, const Problem *problem) {
  enum { MOST_STAGES = 4 };
  const Tile *tile = method->tile;
  Multiply multiply = multiply_of(method, problem);
  const int64_t bytes = problem->k * TYPE_BYTES(multiply.b_type) * arithmetics[method->arithmetic].pieces;
  if (method->family != &hopper_family || tile->rows != 128 || tile->abreast || method->copies ||
      method->arithmetic == ARITHMETIC_FLOAT8 || bytes > (int64_t)MOST_STAGES * tile->depth_bytes)
    return 0;
  const int most = cell_most_columns(problem->epilogue.reduction) / MAXIMUM(tile->columns, 256);
  const int64_t waves = DIVIDE_UP(multiply_units(&multiply), capacity(hardware, tile));
  multiply.sweep = (int)MINIMUM(most, DIVIDE_UP(problem->n, tile->columns));
  while (DIVIDE_UP(multiply_units(&multiply), capacity(hardware, tile)) * multiply.sweep > waves + waves / 24)
    multiply.sweep--;
  return multiply.sweep;
}

// A sum does not depend on the tile. But a guard decides for a warp's whole share, which must stay the same.
static void generalize(Method *method, const Problem *problem) {
  static const Tile general[] = {{ANY, 128, 128, 16, 128, SWIZZLE_BYTES, 1, 1, 1, NULL, true, false},
                                 {ANY, 64, 64, 16, 64, SWIZZLE_BYTES, 1, 1, 1, NULL, true, false}};
  (void)problem;
  method->tile = &general[method->source->serves && method->tile->warp_columns == 64];
}

const Family hopper_family = {
    "hopper", tiles, COUNT_OF(tiles),     offers, intake, capacity, add_step, generalize,
    true,     true,  &hopper_fitted_tiles};
