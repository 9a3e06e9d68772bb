// The slim kernel, for products with little to reuse: small ones, and those with one short side. No operand
// passes through shared memory, so nothing stands between a load and its multiply.
//
// A team of warps makes each small tile. They are its layers: they take turns at the steps of the depth, and
// so do the blocks of a cluster. Their sums are then added in order, with no need of a second kernel.
//
// Macros: SUM_TYPE; AT_ONCE, the steps that a warp has in flight.
#include "kernels/instructions/barrier.h"
#include "kernels/sink/epilogue.h"
#include "kernels/step.h"
#include "kernels/untiled/slim_fragment.h"

enum { PITCH = SLIM_PITCH(WIDE_LINES, sizeof(SlimSum)), WARP_SUMS = NARROW_LINES * PITCH };

// Shared memory has a barrier, each warp's sums, and then those that the cluster's blocks send.
INLINE Barrier *arrivals(void) {
  return (Barrier *)shared_memory();
}
INLINE SlimSum *shared_sums(int place) {
  return (SlimSum *)(shared_memory() + SLIM_BARRIER_BYTES) + place;
}

INLINE void multiply_steps(WarpSums sums, FragmentReader wide, FragmentReader narrow, int depth_left,
                           int stride) {
  UNROLL (i, WIDE_LINES / 16)
    UNROLL (j, NARROW_LINES / 8)
      UNROLL (word, 4) sums[i][j][word] = 0;
  ROLLED
  for (; depth_left > 0; depth_left -= AT_ONCE * stride) {
    StepLoads x[AT_ONCE], y[AT_ONCE];
    UNROLL (step, AT_ONCE) {
      if (step * stride >= depth_left) break;
      fragment_fetch(x[step], wide_layout(), &wide, depth_left - step * stride, stride);
      fragment_fetch(y[step], narrow_layout(), &narrow, depth_left - step * stride, stride);
    }
    UNROLL (step, AT_ONCE) {
      if (step * stride >= depth_left) break;
      fragments_multiply(sums, x[step], y[step]);
    }
  }
}

// Where the lane's first sum belongs among its warp's.
INLINE int lane_place(void) {
  const int lane = thread_index() % 32;
  return fragment_line(narrow_layout(), lane % 4 * 2, 0) * PITCH + fragment_line(wide_layout(), lane / 4, 0);
}

INLINE void sums_put(SlimSum *first, WarpSums sums) {
  UNROLL (i, WIDE_LINES / 16)
    UNROLL (j, NARROW_LINES / 8)
      UNROLL (word, 4)
        first[fragment_line(narrow_layout(), word % 2, j) * PITCH +
              fragment_line(wide_layout(), 0, 2 * i + word / 2)] = sums[i][j][word];
}

// Adds a power of two of sums, one from each warp's. Each doubling is a chain of its own.
INLINE SlimSum added_up(const SlimSum *first, int count) {
  static_assert(SLIM_MOST_WARPS == 16, "four doublings reach them all");
  SlimSum sum = first[0];
  UNROLL (level, 4) {
    const int done = 1 << level;
    if (count <= done) break;
    SlimSum more = first[done * WARP_SUMS];
    UNROLL (i, 7)
      if (1 + i < done) more += first[(done + 1 + i) * WARP_SUMS];
    sum += more;
  }
  return sum;
}

// A warp's place in its team, and the team's tile.
typedef struct {
  int warp, layer, layers;
  int rank, blocks;  // In the cluster.
  bool present;      // The last block may have teams to spare.
  int64_t wide_line, narrow_line;
  Work work;
} Team;

INLINE Team team_of(const SlimParameters *parameters) {
  Team team;
  team.blocks = GENERATION >= 90 ? 1 << parameters->cluster_shift : 1;
  team.rank = block_index() & (team.blocks - 1);
  team.warp = (int)warp_read(thread_index() / 32, 0);
  team.layers = 1 << parameters->layer_shift, team.layer = team.warp & (team.layers - 1);
  int64_t tile = (block_index() >> parameters->cluster_shift) * parameters->teams +
                 (team.warp >> parameters->layer_shift);
  team.present = tile < parameters->tiles;
  if (!team.present) tile = 0;
  team.narrow_line = divide(&tile, &parameters->narrow_tiles) * NARROW_LINES;
  team.wide_line = divide(&tile, &parameters->wide_tiles) * WIDE_LINES;
  work_choose_slab(&team.work, tile, &parameters->batch, &parameters->parts, parameters->wide.columns,
                   parameters->part_depth);
  team.work.row = parameters->turned ? team.narrow_line : team.wide_line;
  team.work.column = parameters->turned ? team.wide_line : team.narrow_line;
  return team;
}

// To finish their tile, a team's threads lie along its rows, so each stays in one column. The blocks of a
// cluster take turns at the rows.
typedef struct {
  int row, rows, row_step;  // Its first row, and those that the result has from there on.
  int place, place_step;    // Of the first layer's sum.
  int turn, turn_mask;
  EpilogueState epilogue;
} Finisher;

INLINE Finisher finisher_of(const SlimParameters *parameters, const Team *team) {
  const bool turned = parameters->turned;
  const uint32_t count = 32 * team->layers, index = thread_index() & (count - 1);
  const int row = (int)(turned ? index / WIDE_LINES : index / NARROW_LINES),
            column = (int)(turned ? index % WIDE_LINES : index % NARROW_LINES),
            step = (int)(turned ? count / WIDE_LINES : count / NARROW_LINES);
  Finisher finisher;
  EpilogueState *epilogue = &finisher.epilogue;
  epilogue_locate(epilogue, &parameters->epilogue, &team->work, team->work.row + row,
                  team->work.column + column);
  epilogue->out.origin = (char *)disguised((int64_t)epilogue->out.origin);
  const int rows = MINIMUM(epilogue->rows, (turned ? NARROW_LINES : WIDE_LINES) - row);
  finisher.row = row, finisher.row_step = pinned(step);
  finisher.rows = pinned(team->present && epilogue->columns > 0 ? rows : 0);
  epilogue->rows = finisher.rows, epilogue->columns = 1;
  finisher.place =
      pinned((team->warp - team->layer) * WARP_SUMS + (turned ? row * PITCH + column : column * PITCH + row));
  finisher.place_step = pinned(turned ? step * PITCH : step);
  finisher.turn = pinned(row - team->rank), finisher.turn_mask = pinned(team->blocks - 1);
  return finisher;
}

// A block is to be sent every block's sums of its own rows.
INLINE void cluster_open(const SlimParameters *parameters, const Team *team, const Finisher *finisher) {
  if (thread_index() == 0) {
    const int columns = MINIMUM(shortened(parameters->epilogue.out.columns - team->work.column),
                                parameters->turned ? WIDE_LINES : NARROW_LINES),
              sent_rows = (finisher->rows - team->rank + team->blocks - 1) & -team->blocks;
    barrier_initialize(arrivals(), 1), barrier_publish();
    barrier_arrive_expecting(arrivals(), sent_rows * columns * (int)sizeof(SlimSum));
  }
  cluster_synchronize();
}

// Afterwards the blocks' sums stand where the finisher expects the layers'.
INLINE void cluster_exchange(const Team *team, Finisher *finisher) {
  ROLLED
  for (int row = 0, place = finisher->place; row < finisher->rows;
       row += finisher->row_step, place += finisher->place_step) {
    const SlimSum sum = added_up(shared_sums(place), team->layers);
    cluster_send(shared_sums(place + (team->layers + team->rank) * WARP_SUMS), &sum, sizeof sum, arrivals(),
                 (finisher->row + row) & (team->blocks - 1));
  }
  finisher->place += team->layers * WARP_SUMS;
  barrier_wait(arrivals(), 0);
}

INLINE void results_store(const Finisher *finisher, int terms) {
  ROLLED
  for (int row = 0, place = finisher->place; row < finisher->rows;
       row += finisher->row_step, place += finisher->place_step) {
    if ((finisher->turn + row) & finisher->turn_mask) continue;
    const SlimSum sum = added_up(shared_sums(place), terms);
    Scalar value = SUM_TYPE == TYPE_FLOAT64 ? scalar_double(sum, 0) : scalar_single((float)sum, 0);
    value = epilogue_apply(&finisher->epilogue, value, SUM_TYPE, row, 0);
    epilogue_store(&finisher->epilogue, &value, 1, row, 0);
  }
}

// All that it can, it works out before the wait for the previous kernel.
KERNEL(32 * SLIM_MOST_WARPS, 1) cgemm_slim(PARAMETERS SlimParameters parameters) {
  if (parameters.is_brief) admit_next_kernel();
  step_prefetch(parameters.prefetches, 2);
  const Team team = team_of(&parameters);
  const int64_t depth = team.work.depth_begin + (team.rank * team.layers + team.layer) * STEP_DEPTH;
  const int depth_left = team.present ? (int)(team.work.depth_end - depth) : 0,
            stride = pinned(team.blocks * team.layers * STEP_DEPTH);
  const FragmentReader wide =
      reader_open(wide_layout(), &parameters.wide, team.work.batch, team.wide_line, depth);
  const FragmentReader narrow =
      reader_open(narrow_layout(), &parameters.narrow, team.work.batch, team.narrow_line, depth);
  Finisher finisher = finisher_of(&parameters, &team);
  const int own_place = pinned(team.warp * WARP_SUMS + lane_place()),
            terms = pinned(team.blocks > 1 ? team.blocks : team.layers);
  if (team.blocks > 1) cluster_open(&parameters, &team, &finisher);
  follow_previous_kernel();
  epilogue_read_coefficients(&finisher.epilogue, &parameters.epilogue);

  WarpSums sums;
  multiply_steps(sums, wide, narrow, depth_left, stride);
  sums_put(shared_sums(own_place), sums);
  block_synchronize();
  if (GENERATION >= 90 && finisher.turn_mask) cluster_exchange(&team, &finisher);
  results_store(&finisher, terms);
}
