// Every dependency is settled on the host: a transfer is queued once its source is ready, sent once its
// destination is, and complete once its copies have been seen to finish. So no stream waits for another, and
// stopping early is simple.
#define _GNU_SOURCE
#include "run/transfer/staging.h"

#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <time.h>

#include "core/threads.h"
#include "run/transfer/lane.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23  // Linux 5.14.
#endif

enum {
  MOST_MOVERS = 16,
  // With this many helpers the caller stops copying, and so launches each kernel the moment it can.
  ENOUGH_HELPERS = 4,
  // Below this, the driver's calls cost more than sharing a transfer among more threads gains.
  SMALLEST_CHUNK_BYTES = 512 << 10,
  // One helper in so many prefers prefaulting and downloads, so that the link runs both ways at once.
  DOWNWARD_SHARE = 3,
  HUGE_PAGE_BYTES = 2 << 20,
  // Prefaulting all of a larger result, which may be a file's, could push out the pages that are in use.
  MOST_PREFAULTED_BYTES = 1 << 30,
};

static const double YIELD_SECONDS = 2e-3, LONGEST_NAP_SECONDS = 1e-3;

typedef struct {
  Transfer *first, *last;
  _Atomic int64_t unclaimed;  // Chunks, so that idle threads leave the lock alone.
} TransferQueue;

struct Staging {
  const Device *device;
  Conductor conduct;
  void *context;
  const Monitor *monitor;
  int movers;
  atomic_int helpers;
  atomic_bool over;
  _Atomic int64_t done;  // Of the conductor's headway.
  pthread_mutex_t lock;
  TransferQueue queues[DIRECTIONS];
  char *pages;
  _Atomic int64_t page_count, next_page;
};

// A thread with a lane, and the chunk that each of its buffers holds.
typedef struct {
  Staging *staging;
  Lane *lane;
  Direction favourite;
  int turn;  // The buffer to use next, whose chunk is the older.
  struct {
    Transfer *transfer;
    Chunk chunk;
    bool sent;
  } held[LANE_DEPTH];
} Mover;

void staging_submit(Staging *staging, Transfer *transfer, Direction direction) {
  const int64_t share = chunks_payload(&transfer->chunks) / staging->movers;
  chunks_cut(&transfer->chunks, MINIMUM(MAXIMUM(share, SMALLEST_CHUNK_BYTES), LANE_BUFFER_BYTES));
  transfer->direction = direction;
  transfer->next = NULL;
  transfer->claimed = 0;
  transfer->unfinished = transfer->chunks.count;
  TransferQueue *queue = &staging->queues[direction];
  pthread_mutex_lock(&staging->lock);
  *(queue->first ? &queue->last->next : &queue->first) = transfer;
  queue->last = transfer;
  queue->unclaimed += transfer->chunks.count;
  pthread_mutex_unlock(&staging->lock);
}

static Transfer *claim(int64_t *index, Staging *staging, Direction direction) {
  TransferQueue *queue = &staging->queues[direction];
  if (!queue->unclaimed) return NULL;
  pthread_mutex_lock(&staging->lock);
  Transfer *transfer = queue->first;
  if (transfer) {
    *index = transfer->claimed++;
    queue->unclaimed--;
    if (transfer->claimed == transfer->chunks.count) queue->first = transfer->next;
  }
  pthread_mutex_unlock(&staging->lock);
  return transfer;
}

void staging_prefault(Staging *staging, const MatrixView *result, const Batch *batch) {
  Chunks whole;
  chunks_describe(&whole, result, result, batch);
  const int64_t bytes = chunks_payload(&whole),
                skipped = (int64_t)(-(uintptr_t)whole.host.data % HUGE_PAGE_BYTES);
  if (bytes != chunks_span(&whole) || bytes > MOST_PREFAULTED_BYTES || bytes < skipped) return;
  staging->pages = whole.host.data + skipped;
  staging->page_count = (bytes - skipped) / HUGE_PAGE_BYTES;
}

// Only advice: where the kernel declines, the pages fault when they are written.
static bool prefault_page(Staging *staging) {
  if (staging->next_page >= staging->page_count) return false;
  const int64_t page = staging->next_page++;
  if (page < staging->page_count &&
      madvise(staging->pages + page * HUGE_PAGE_BYTES, HUGE_PAGE_BYTES, MADV_POPULATE_WRITE) != 0)
    staging->page_count = 0;
  return true;
}

static char *buffer_of(const Mover *mover, int buffer) {
  return mover->lane->pinned + (ptrdiff_t)buffer * LANE_BUFFER_BYTES;
}

static bool has_room(const Mover *mover, int buffer) {
  return mover->held[buffer].transfer->room_at <= mover->staging->done;
}

static Status send_chunk(Mover *mover, int buffer) {
  const Lane *lane = mover->lane;
  const Chunk *chunk = &mover->held[buffer].chunk;
  char *pinned = buffer_of(mover, buffer);
  mover->held[buffer].sent = true;
  CUresult result =
      mover->held[buffer].transfer->direction == UPWARD
          ? driver.upload((CUdeviceptr)chunk->gpu, pinned, (size_t)chunk->bytes, lane->stream)
          : driver.download(pinned, (CUdeviceptr)chunk->gpu, (size_t)chunk->bytes, lane->stream);
  if (result == CUDA_SUCCESS) result = driver.record_event(lane->events[buffer], lane->stream);
  return driver_check(result, "copying between the host and the GPU");
}

// Begins the next chunk that goes in that direction, if there is one.
static Status begin_chunk(Mover *mover, int buffer, Direction direction) {
  int64_t index;
  Transfer *transfer = mover->held[buffer].transfer = claim(&index, mover->staging, direction);
  if (!transfer) return STATUS_OK;
  mover->held[buffer].chunk = chunks_select(&transfer->chunks, index);
  mover->held[buffer].sent = false;
  if (direction == UPWARD)
    chunk_gather(buffer_of(mover, buffer), &transfer->chunks, &mover->held[buffer].chunk);
  return has_room(mover, buffer) ? send_chunk(mover, buffer) : STATUS_OK;
}

static Status finish_chunk(Mover *mover, int buffer) {
  Transfer *transfer = mover->held[buffer].transfer;
  if (!transfer) return STATUS_OK;
  TRY(driver_check(driver.finish_event(mover->lane->events[buffer]), "copying between the host and the GPU"));
  if (transfer->direction == DOWNWARD)
    chunk_scatter(&transfer->chunks, &mover->held[buffer].chunk, buffer_of(mover, buffer));
  mover->held[buffer].transfer = NULL;
  transfer->unfinished--;
  return STATUS_OK;
}

// The thread is ahead of the GPU, with a chunk that had no room. It sends that as soon as it may, and until
// then serves downloads, which the room may depend on.
static Status await_room(Mover *mover, bool may_claim, bool *moved) {
  const int vacant = mover->turn, other = !vacant;
  if (has_room(mover, other)) {
    *moved = true;
    TRY(send_chunk(mover, other));
    return finish_chunk(mover, other);
  }
  if (may_claim) TRY(begin_chunk(mover, vacant, DOWNWARD));
  if (mover->held[vacant].transfer) *moved = true;
  return finish_chunk(mover, vacant);
}

// Begins a chunk in the free buffer, if there is one to claim, and then finishes the other buffer's.
static Status move(Mover *mover, bool may_claim, bool *moved) {
  const int vacant = mover->turn, other = !vacant;
  if (mover->held[other].transfer && !mover->held[other].sent) return await_room(mover, may_claim, moved);
  if (may_claim) TRY(begin_chunk(mover, vacant, mover->favourite));
  if (may_claim && !mover->held[vacant].transfer) TRY(begin_chunk(mover, vacant, !mover->favourite));
  if (mover->held[vacant].transfer || mover->held[other].transfer) *moved = true;
  mover->turn = other;
  return finish_chunk(mover, other);
}

static Status dismiss(Status status, Mover *mover) {
  if (!mover->lane) return status;
  const bool in_flight = mover->held[0].transfer || mover->held[1].transfer;
  const CUresult result = in_flight ? driver.finish_stream(mover->lane->stream) : CUDA_SUCCESS;
  lane_return(mover->lane);
  return status != STATUS_OK ? status : driver_check(result, "copying between the host and the GPU");
}

// Short waits are the rule, and yield. In a long one a thread naps for a small part of the time so far.
static void rest(double *busy_at, bool moved) {
  const double now = threads_clock(), waited = now - *busy_at;
  if (moved)
    *busy_at = now;
  else if (waited < YIELD_SECONDS)
    sched_yield();
  else
    nanosleep(&(struct timespec){.tv_nsec = (long)(1e9 * MINIMUM(waited / 32, LONGEST_NAP_SECONDS))}, NULL);
}

static Status lead(Mover *mover) {
  Staging *staging = mover->staging;
  double busy_at = threads_clock(), polled_at = busy_at;
  while (!staging->over) {  // A helper that fails ends the run, and reports for it.
    Headway headway = {0};
    TRY(staging->conduct(staging->context, staging, &headway));
    if (staging->done != headway.done) staging->done = headway.done;  // Idle helpers keep reading it.
    const bool complete = headway.done == headway.total;
    if (complete) staging->over = true;
    if (complete || threads_clock() > polled_at + POLL_SECONDS) {
      TRY(monitor_poll(staging->monitor, headway.done, headway.total));
      polled_at = threads_clock();
    }
    if (complete) break;
    const bool needed = staging->helpers < ENOUGH_HELPERS;
    if (needed && !mover->lane) {
      const Status status = lane_take(&mover->lane, staging->device, LANE_FOR_COPIES);
      if (status != STATUS_OK && !staging->helpers) return status;
    }
    if (mover->lane) TRY(move(mover, needed, &headway.moved));
    rest(&busy_at, headway.moved);
  }
  return STATUS_OK;
}

static Status help(Mover *mover) {
  Staging *staging = mover->staging;
  const Status taken = lane_take(&mover->lane, staging->device, LANE_FOR_COPIES);
  if (!mover->lane) return taken == STATUS_MEMORY_ERROR ? STATUS_OK : taken;  // The others can do without it.
  staging->helpers++;
  for (double busy_at = threads_clock(); !staging->over;) {
    bool moved = mover->favourite == DOWNWARD && prefault_page(staging);
    TRY(move(mover, !moved, &moved));
    if (!moved && !mover->held[!mover->turn].transfer) moved = prefault_page(staging);
    rest(&busy_at, moved);
  }
  return STATUS_OK;
}

static Status enter_and_help(Mover *mover) {
  const Device *device = mover->staging->device;
  CUcontext previous;
  TRY(device_enter(device, &previous));
  const CUstreamCaptureMode mode = driver_relax_capture();
  const Status status = dismiss(help(mover), mover);
  driver_restore_capture(mode);
  return device_leave(status, device, previous);
}

static Status work(void *context, int64_t index, int worker) {
  (void)worker;
  Staging *staging = context;
  if (staging->over) return STATUS_OK;
  Mover mover = {.staging = staging,
                 .favourite = index > 0 && index % DOWNWARD_SHARE == 0 ? DOWNWARD : UPWARD};
  const Status status = index == 0 ? dismiss(lead(&mover), &mover) : enter_and_help(&mover);
  if (status != STATUS_OK) staging->over = true;
  return status;
}

Status staging_run(const Device *device, double bytes, Conductor conduct, void *context,
                   const Monitor *monitor) {
  const int threads = MINIMUM(threads_available(), MOST_MOVERS);
  Staging staging = {.device = device,
                     .conduct = conduct,
                     .context = context,
                     .monitor = monitor,
                     .movers = (int)MAXIMUM(1, MINIMUM(bytes / SMALLEST_CHUNK_BYTES, threads)),
                     .lock = PTHREAD_MUTEX_INITIALIZER};
  return threads_run(work, &staging, staging.movers, staging.movers);
}
