// Deals tiles out to the workers. No tile waits for another, and none's bits depend on who computes it.
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/threads.h"
#include "cpu/deal.h"
#include "cpu/scratch.h"
#include "cpu/tile.h"

static const double LONG_CALL_CYCLES = 1e7, NAP_AFTER_SECONDS = 0.002;
static const double CLAIM_CYCLES = 2e4;   // Small tiles are claimed several at a time, up to this much work.
static const double WAKING_CYCLES = 6e4;  // Less work is over before a sleeping helper arrives.

typedef struct {
  Worker worker;  // What all workers have in common.
  bool finishing;
  int64_t tile_rows, tile_columns, row_tiles, column_tiles, slices;
  int64_t stack_limit;
  Deal *deal;
  atomic_int working;  // Counted only in a long call.
} TileQueue;

// Takes the lowest digit off a number in mixed bases.
static int64_t take_digit(int64_t *number, int64_t base) {
  if (base == 1) return 0;
  const int64_t digit = *number % base;
  *number /= base;
  return digit;
}

static CpuTile tile_at(const TileQueue *schedule, int64_t index) {
  const Problem *problem = schedule->worker.problem;
  CpuTile tile;
  tile.origin.row = take_digit(&index, schedule->row_tiles) * schedule->tile_rows;
  int64_t column = take_digit(&index, schedule->column_tiles);
  if (schedule->worker.plan->triangle) column = schedule->column_tiles - 1 - column;  // The fullest first.
  tile.origin.column = column * schedule->tile_columns;
  tile.slice = take_digit(&index, schedule->slices);
  tile.matrix_index = index;
  tile.origin.matrix = batch_coordinate(&problem->batch, index);
  tile.rows = MINIMUM(schedule->tile_rows, problem->m - tile.origin.row);
  tile.columns = MINIMUM(schedule->tile_columns, problem->n - tile.origin.column);
  return tile;
}

static Status run_tiles(const TileQueue *schedule, const Worker *worker, int64_t index, int64_t end) {
  const Problem *problem = worker->problem;
  int64_t done = 0;  // tile_multiply reports its own work.
  while (index < end) {
    const CpuTile tile = tile_at(schedule, index);
    int64_t count = 1;
    if (schedule->stack_limit) {
      count = MINIMUM(schedule->stack_limit,
                      MINIMUM(end - index, problem->batch.sizes[0] - tile.origin.matrix.along[0]));
      stack_multiply(problem, worker->plan, tile.origin.matrix, count, worker->scratch);
      done += count * problem->m * problem->n * problem->k;
    } else if (worker->folding) {
      TRY(tile_sweep(worker, &tile, schedule->finishing));
    } else if (schedule->finishing) {
      tile_finish(worker, &tile);
      done += tile.rows * tile.columns;
    } else {
      TRY(tile_multiply(worker, &tile));
    }
    index += count;
  }
  return worker->progress ? progress_report(worker, done) : STATUS_OK;
}

// Only the caller can poll, so it stays while the others end their last tiles. It naps once that drags on.
static Status keep_watch(const TileQueue *schedule, const Worker *worker) {
  for (const double start = threads_clock(); schedule->working > 0;) {
    if (threads_clock() < start + NAP_AFTER_SECONDS) {
      sched_yield();
    } else {
      usleep(100);
      TRY(progress_report(worker, 0));
    }
  }
  return STATUS_OK;
}

static void worker_close(const Worker *worker) {
  free(worker->expanded);
  if (worker->scratch) scratch_give_back(worker->scratch);
}

// Gives it the memory that multiplying takes.
static Status worker_open(Worker *worker) {
  const CpuPlan *plan = worker->plan;
  if (plan->needs_scratch) TRY(scratch_take(&worker->scratch, plan->cycles / plan->workers));
  const int64_t bytes = plan_expanded_bytes(plan, worker->problem);
  if (!bytes || (worker->expanded = aligned_alloc(CACHE_LINE, ROUND_UP(bytes, CACHE_LINE)))) return STATUS_OK;
  worker_close(worker);
  return fail(STATUS_MEMORY_ERROR, "cannot allocate %lld bytes to expand weights", (long long)bytes);
}

static Status run_claims(const TileQueue *schedule, Worker *worker, Claim *claim, Status *status) {
  if (!deal_take(schedule->deal, claim)) return STATUS_OK;
  if (!schedule->finishing) TRY(worker_open(worker));
  do *status = run_tiles(schedule, worker, claim->first, claim->end);
  while (*status == STATUS_OK && deal_take(schedule->deal, claim));
  worker_close(worker);
  return STATUS_OK;
}

static Status work(void *context, int64_t task, int thread) {
  (void)task;
  TileQueue *schedule = context;
  Worker worker = schedule->worker;
  worker.is_caller = thread == 0;
  Status status = STATUS_OK;  // Of the polls.
  if (worker.progress) schedule->working++;
  const Status opened = run_claims(schedule, &worker, &(Claim){.worker = thread}, &status);
  if (worker.progress) schedule->working--;
  TRY(opened);
  if (worker.is_caller && worker.progress && status == STATUS_OK) status = keep_watch(schedule, &worker);
  return worker.is_caller ? status : STATUS_OK;  // A failed poll's message is on the caller's thread.
}

static Status run_schedule(TileQueue *schedule, double cycles, int workers) {
  const Problem *problem = schedule->worker.problem;
  schedule->row_tiles = DIVIDE_UP(problem->m, schedule->tile_rows);
  schedule->column_tiles = DIVIDE_UP(problem->n, schedule->tile_columns);
  const int64_t count =
      batch_count(&problem->batch) * schedule->slices * schedule->row_tiles * schedule->column_tiles;
  const double claim = MAXIMUM(CLAIM_CYCLES, MINIMUM(cycles / (16 * workers), 1e6)) / cycles;
  const bool singly = workers > 1 && count <= 2 * (int64_t)workers;
  workers = workers > 1 && cycles < WAKING_CYCLES && !threads_in_demand() ? 1 : (int)MINIMUM(workers, count);
  // A triangle's tiles differ, and a long call's operands stay in no core's cache. Those are taken in order.
  const bool in_order = schedule->worker.plan->triangle || cycles > LONG_CALL_CYCLES * workers;
  Deal deal;
  deal_start(&deal, count, singly ? 1 : (int64_t)MAXIMUM(1, MINIMUM(claim, 1) * (double)count),
             in_order ? 1 : workers);
  schedule->deal = &deal;
  const Status status = threads_gather(work, schedule, workers);
  schedule->deal = NULL;
  return status;
}

// Sums the slices apart, and then adds them up, in order, in the schedule's own tiles.
static Status run_slices(TileQueue *schedule) {
  Worker *worker = &schedule->worker;
  const CpuPlan *plan = worker->plan;
  const int64_t bytes = plan_partial_bytes(plan, worker->problem);
  worker->partial_sums = aligned_alloc(CACHE_LINE, ROUND_UP(bytes, CACHE_LINE));
  if (!worker->partial_sums)
    return fail(STATUS_MEMORY_ERROR, "cannot allocate %lld bytes for partial sums", (long long)bytes);
  TileQueue summing = {.worker = *worker,
                       .tile_rows = plan->tile_rows,
                       .tile_columns = plan->tile_columns,
                       .slices = plan->slices};
  summing.worker.folding = NULL, schedule->finishing = true;
  const double cycles = (double)bytes / 4;
  Status status = run_schedule(&summing, plan->cycles, plan->workers);
  if (status == STATUS_OK)
    status = run_schedule(schedule, cycles, (int)MAXIMUM(1, MINIMUM(plan->workers, cycles / CLAIM_CYCLES)));
  free(worker->partial_sums);
  return status;
}

static Status run_watched(TileQueue *schedule, const Monitor *monitor) {
  const Problem *problem = schedule->worker.problem;
  const CpuPlan *plan = schedule->worker.plan;
  schedule->finishing = problem->k == 0, schedule->slices = 1;
  WorkDone progress = {.monitor = monitor};
  if (monitor && plan->cycles > LONG_CALL_CYCLES) {
    const double total = (double)batch_count(&problem->batch) * (double)problem->m * (double)problem->n *
                         (double)MAXIMUM(problem->k, 1);
    progress.total = (int64_t)MINIMUM(plan->triangle ? total / 2 : total, 0x1p62);
    progress.next_poll = threads_clock() + POLL_SECONDS;
    schedule->worker.progress = &progress;
  }
  const Status status =
      plan->slices > 1 ? run_slices(schedule) : run_schedule(schedule, plan->cycles, plan->workers);
  schedule->worker.progress = NULL;
  return status;
}

static Status run_only_tile(const Problem *problem, const CpuPlan *plan) {
  Worker worker = {.problem = problem, .plan = plan, .is_caller = true};
  TRY(worker_open(&worker));
  const Status status = tile_multiply(&worker, &(CpuTile){.rows = problem->m, .columns = problem->n});
  worker_close(&worker);
  return status;
}

Status schedule_and_run(const Problem *problem, const CpuPlan *plan, const Monitor *monitor) {
  const int64_t stack = stack_limit(problem, plan);
  if (batch_count(&problem->batch) == 1 && stack) {
    stack_multiply(problem, plan, (BatchCoordinate){{0}}, 1, NULL);
    return STATUS_OK;
  }
  if (batch_count(&problem->batch) * plan->slices * plan->row_tiles * plan->column_tiles == 1 &&
      plan->cycles <= LONG_CALL_CYCLES)
    return run_only_tile(problem, plan);
  TileQueue schedule = {.worker = {.problem = problem, .plan = plan},
                        .tile_rows = plan->tile_rows,
                        .tile_columns = plan->tile_columns,
                        .stack_limit = stack};
  if (plan->slices > 1)
    schedule.tile_rows = BAND_ROWS, schedule.tile_columns = MAXIMUM(64, 256 / MINIMUM(problem->m, BAND_ROWS));
  return run_watched(&schedule, monitor);
}

Status schedule_and_fold(const Problem *problem, const CpuPlan *plan, const Folding *folding, int64_t rows,
                         int64_t columns, const Monitor *monitor) {
  TileQueue schedule = {.worker = {.problem = problem, .plan = plan, .folding = folding},
                        .tile_rows = rows,
                        .tile_columns = columns};
  return run_watched(&schedule, monitor);
}
