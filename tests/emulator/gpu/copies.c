// cp.async, mbarrier and TMA. A copy poisons its destination at once, and lands as late as it may.
#include "gpu/threads.h"
#include "shadow/kernels/instructions/conversion.h"

typedef struct {
  char *destination;
  const char *source;
  int bytes, valid_bytes;
} AsyncCopy;

void emulator_async_copy(char *destination, const char *source, int bytes, int valid_bytes) {
  emulator_require_followed();
  emulator_shared_address(destination, bytes, bytes);
  if (valid_bytes < 0 || valid_bytes > bytes)
    emulator_fault("copies %d valid bytes of %d", valid_bytes, bytes);
  if ((uintptr_t)source % bytes) emulator_fault("copies %d bytes from the misaligned %p", bytes, source);
  if (valid_bytes && !memory_holds(source, valid_bytes)) emulator_fault("copies from outside GPU memory");
  memset(destination, POISON, bytes);
  queue_add(&self->copies, &(AsyncCopy){destination, source, bytes, valid_bytes}, sizeof(AsyncCopy));
}

void emulator_async_copy_commit(void) {
  queue_close_group(&self->copies);
}

static void land(const AsyncCopy *copy) {
  memset(copy->destination, 0, copy->bytes);
  if (copy->valid_bytes) memcpy(copy->destination, copy->source, copy->valid_bytes);
}

void emulator_async_copy_wait(int groups) {
  const AsyncCopy *copies = (const AsyncCopy *)self->copies.items;
  for (int i = 0; i < queue_due(&self->copies, groups); i++) land(&copies[i]);
  queue_drop(&self->copies, groups, sizeof *copies);
}

// What an mbarrier's 64 bits hold here. The phase is the lowest bit of the first word.
typedef struct {
  uint32_t phase : 1, is_poison : 1, arrivals : 15, pending : 15;
  int32_t bytes;
} BarrierState;

static BarrierState *barrier_state(uint64_t *barrier) {
  BarrierState *state = (BarrierState *)barrier;
  if (state->is_poison) emulator_fault("uses a barrier that is not initialized");
  return state;
}

static void barrier_update(uint64_t *barrier, int arrivals, int bytes) {
  BarrierState *state = barrier_state(barrier);
  if (state->pending < arrivals) emulator_fault("makes one arrival too many at a barrier");
  state->pending -= arrivals, state->bytes += bytes;
  if (state->bytes >= 1 << 20 || state->bytes <= -(1 << 20))
    emulator_fault("overflows a barrier's count of bytes");
  if (state->pending == 0 && state->bytes == 0) state->phase ^= 1, state->pending = state->arrivals;
}

void emulator_barrier_initialize(uint64_t *barrier, int arrivals) {
  emulator_shared_address(barrier, sizeof *barrier, sizeof *barrier);
  if (arrivals < 1) emulator_fault("initializes a barrier for %d arrivals", arrivals);
  *(BarrierState *)barrier = (BarrierState){.arrivals = arrivals, .pending = arrivals};
}

void emulator_barrier_wait(uint64_t *barrier, uint32_t parity) {
  emulator_shared_address(barrier, sizeof *barrier, sizeof *barrier);
  if (parity > 1) emulator_fault("waits for the parity %u", parity);
  thread_wait((const uint32_t *)barrier_state(barrier), 1, parity, "a barrier in shared memory");
}

void emulator_barrier_arrive(uint64_t *barrier, int rank, int expected_bytes) {
  emulator_shared_address(barrier, sizeof *barrier, sizeof *barrier);
  barrier_update(rank < 0 ? barrier : shared_in_block(barrier, rank), 1, expected_bytes);
}

void emulator_cluster_send(void *destination, const void *value, int bytes, uint64_t *barrier, int rank) {
  emulator_shared_address(destination, bytes, bytes);
  emulator_shared_address(barrier, sizeof *barrier, sizeof *barrier);
  memcpy(shared_in_block(destination, rank), value, bytes);
  barrier_update(shared_in_block(barrier, rank), 0, -bytes);
}

// Copies that no thread waits for. One of no bytes stands for the barrier that they end at: for its count of
// `valid_bytes`, or without any for an arrival.
static Queue handed_over;

void emulator_barrier_arrive_after_copies(uint64_t *barrier) {
  emulator_shared_address(barrier, sizeof *barrier, sizeof *barrier);
  queue_add(&self->copies, &(AsyncCopy){.destination = (char *)barrier}, sizeof(AsyncCopy));
  for (int i = 0; i < self->copies.count; i++)
    queue_add(&handed_over, (const AsyncCopy *)self->copies.items + i, sizeof(AsyncCopy));
  queue_close_group(&handed_over);
  self->copies.count = self->copies.groups = 0;
}

void emulator_bulk_load(char *destination, const char *source, int bytes, uint64_t *barrier) {
  emulator_require_followed();
  emulator_shared_address(destination, bytes, 16);
  emulator_shared_address(barrier, sizeof *barrier, sizeof *barrier);
  if (((uintptr_t)source | bytes) % 16) emulator_fault("copies %d bytes from %p in bulk", bytes, source);
  if (!memory_holds(source, bytes)) emulator_fault("copies from outside GPU memory");
  memset(destination, POISON, bytes);
  queue_add(&handed_over, &(AsyncCopy){destination, source, bytes, bytes}, sizeof(AsyncCopy));
  queue_add(&handed_over, &(AsyncCopy){(char *)barrier, NULL, 0, bytes}, sizeof(AsyncCopy));
  queue_close_group(&handed_over);
}

static bool handed_over_advance(void) {
  const int due = handed_over.count ? queue_due(&handed_over, handed_over.groups - 1) : 0;
  for (int i = 0; i < due; i++) {
    const AsyncCopy *copy = (const AsyncCopy *)handed_over.items + i;
    if (copy->bytes)
      land(copy);
    else
      barrier_update((uint64_t *)copy->destination, !copy->valid_bytes, -copy->valid_bytes);
  }
  if (due) queue_drop(&handed_over, handed_over.groups - 1, sizeof(AsyncCopy));
  return due;
}

typedef struct {
  TensorDescription tensor;
  int at[TENSOR_MOST_RANK], bytes;
  Thread *issuer;
  Block *block;
  uint32_t address;  // In that block's shared memory.
  uint64_t *barrier;
} BoxCopy;

// In shared memory, a swizzled box has whole rows, however little of them it fills.
static int box_pitch(const TensorDescription *tensor) {
  return MAXIMUM(tensor->box[0] * tensor->element_bytes, tensor->swizzle_bytes);
}

static int box_room(const BoxCopy *copy) {
  return copy->bytes / (copy->tensor.box[0] * copy->tensor.element_bytes) * box_pitch(&copy->tensor);
}

static BoxCopy describe_box(const void *map, const int *at, int rank, const char *shared) {
  emulator_require_followed();
  BoxCopy copy = {.issuer = self, .block = self->block};
  const TensorDescription *tensor = memcpy(&copy.tensor, map, sizeof copy.tensor);
  if ((uintptr_t)map % 64 || tensor->magic != TENSOR_MAP_MAGIC) emulator_fault("uses no valid tensor map");
  if (tensor->rank != rank) emulator_fault("gives %d coordinates to a map of rank %d", rank, tensor->rank);
  if (at[0] % (16 / tensor->element_bytes))
    emulator_fault("starts a box at %d, between 16-byte chunks", at[0]);
  copy.bytes = tensor->element_bytes;
  for (int axis = 0; axis < rank; axis++) copy.at[axis] = at[axis], copy.bytes *= tensor->box[axis];
  copy.address = emulator_shared_address(shared, box_room(&copy), 128);
  return copy;
}

// Moves a box 16 bytes at a time, since the swizzle keeps those together.
static void move_box(const BoxCopy *copy, bool loading) {
  const TensorDescription *tensor = &copy->tensor;
  const int line_bytes = tensor->box[0] * tensor->element_bytes;
  for (int offset = 0; offset < copy->bytes; offset += 16) {
    const int64_t start = (int64_t)copy->at[0] * tensor->element_bytes + offset % line_bytes;
    const int64_t rest = (int64_t)tensor->sizes[0] * tensor->element_bytes - start;
    int64_t inside = start < 0 ? 0 : MINIMUM(16, rest), distance = start;
    for (int axis = 1, line = offset / line_bytes; axis < tensor->rank; line /= tensor->box[axis++]) {
      const int64_t coordinate = (int64_t)copy->at[axis] + line % tensor->box[axis];
      if ((uint64_t)coordinate >= tensor->sizes[axis]) inside = 0;
      distance =
          (int64_t)((uint64_t)distance + (uint64_t)coordinate * tensor->strides[axis]);  // It wraps around.
    }
    const int place = offset / line_bytes * box_pitch(tensor) + offset % line_bytes;
    char *shared = copy->block->shared + swizzled(copy->address + place, tensor->swizzle_bytes) - SHARED_BASE;
    if (loading) memset(shared, 0, 16);
    if (inside <= 0) continue;
    if (!loading) inside = 16;  // As on hardware, even past the end of a row.
    char *global = tensor->data + distance;
    if (!memory_holds(global, inside)) emulator_fault("copies a box that reaches outside GPU memory");
    memcpy(loading ? shared : global, loading ? global : shared, inside);
    for (int i = 0; i < 4 && loading && tensor->rounds_to_tf32; i++)
      ((uint32_t *)shared)[i] = round_to_tf32(((uint32_t *)shared)[i]);
  }
}

static Queue loads;

void emulator_tensor_load(char *destination, const void *map, const int *at, int rank, uint64_t *barrier,
                          bool shared, int ranks) {
  BoxCopy copy = describe_box(map, at, rank, destination);
  emulator_shared_address(barrier, sizeof *barrier, sizeof *barrier);
  for (int left = shared ? ranks : 1 << (self->block - cluster); left; left &= left - 1) {
    const int target = __builtin_ctz(left);
    copy.block = &cluster[target], copy.barrier = shared_in_block(barrier, target);
    barrier_state(copy.barrier);
    memset(shared_in_block(destination, target), POISON, box_room(&copy));
    queue_add(&loads, &copy, sizeof copy);
    queue_close_group(&loads);
  }
}

bool tensor_loads_advance(void) {
  if (!loads.count) return handed_over_advance();
  const int due = queue_due(&loads, loads.groups - 1);
  for (const BoxCopy *copy = (const BoxCopy *)loads.items; copy < (const BoxCopy *)loads.items + due;
       copy++) {
    self = copy->issuer;
    if (!copy->block->all.living) emulator_fault("began a tensor load that lands after its block has exited");
    move_box(copy, true);
    barrier_update(copy->barrier, 0, -copy->bytes);
  }
  queue_drop(&loads, loads.groups - 1, sizeof(BoxCopy));
  return true;
}

void tensor_loads_cancel(void) {
  loads.count = loads.groups = handed_over.count = handed_over.groups = 0;
}

void emulator_tensor_store(const void *map, const int *at, int rank, const char *source) {
  const BoxCopy copy = describe_box(map, at, rank, source);
  for (int axis = 0; axis < rank; axis++)
    if (at[axis] < 0) emulator_fault("stores a box at the negative coordinate %d", at[axis]);
  queue_add(&self->stores, &copy, sizeof copy);
  queue_close_group(&self->stores);
}

void emulator_tensor_store_wait(int stores) {
  for (int i = 0; i < queue_due(&self->stores, stores); i++)
    move_box((const BoxCopy *)self->stores.items + i, false);
  queue_drop(&self->stores, stores, sizeof(BoxCopy));
}
