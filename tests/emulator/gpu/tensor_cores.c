// ldmatrix, stmatrix, mma.sync and wgmma. Float sums are truncated, as the hardware's are.
#include "core/narrow_float.h"
#include "gpu/threads.h"

enum { DEPTH_BYTES = 32, MOST_COLUMNS = 256, TF32_DROPPED_BITS = 13, FLOAT8_DROPPED_BITS = 10 };

// A row of a or a column of b, one instruction deep. Doubles hold every operand type, and their products.
typedef double Line[DEPTH_BYTES];

static int depth_of(ElementType type) {
  return type == TYPE_FLOAT64 ? 8 : DEPTH_BYTES / TYPE_BYTES(type);
}

static double decode(const void *element, ElementType type) {
  uint64_t bits = 0;
  for (int i = 0; i < TYPE_BYTES(type); i++) bits |= (uint64_t)((const uint8_t *)element)[i] << 8 * i;
  switch (type) {
    case TYPE_INT8: return (int8_t)bits;
    case TYPE_BOOL:
    case TYPE_UINT8: return (double)bits;
    case TYPE_FLOAT32: return float_from_bits(bits >> TF32_DROPPED_BITS << TF32_DROPPED_BITS);
    case TYPE_FLOAT64: return double_from_bits(bits);
    default: return narrow_decode(bits, type);
  }
}

static void accumulate(void *sums, int index, const Line a, const Line b, ElementType type, bool keep) {
  const int depth = depth_of(type);
  if (type == TYPE_FLOAT64) {
    for (int k = 0; k < depth; k++) ((double *)sums)[index] = fma(a[k], b[k], ((double *)sums)[index]);
    return;
  }
  double parts[4] = {0};
  for (int k = 0; k < depth; k += 4)
    for (int i = 0; i < 4; i++) parts[i] += a[k + i] * b[k + i];
  double total = parts[0] + parts[1] + parts[2] + parts[3];
  if (TYPE_IS_INTEGER(type)) {
    ((uint32_t *)sums)[index] = (keep ? ((uint32_t *)sums)[index] : 0) + (uint32_t)(int32_t)total;
    return;
  }
  if (keep) total += ((float *)sums)[index];
  const float nearest = (float)total;
  uint32_t bits = float_bits(nearest) - (isfinite(nearest) && fabs((double)nearest) > fabs(total));
  if (TYPE_IS_FLOAT8(type) && isfinite(nearest)) bits = bits >> FLOAT8_DROPPED_BITS << FLOAT8_DROPPED_BITS;
  ((float *)sums)[index] = float_from_bits(bits);
}

// A lane's share of a row of 16 x 8 blocks.
static void accumulate_lane(void *sums, int lane, Line *a, Line *b, int columns, ElementType type,
                            bool keep) {
  for (int i = 0; i < columns / 2; i++)
    accumulate(sums, i, a[lane / 4 + i / 2 % 2 * 8], b[i / 4 * 8 + lane % 4 * 2 + i % 2], type, keep);
}

typedef struct {
  uint16_t *halves, *row;
  bool transposed, storing;
} MatrixMove;

static void move_matrices(Thread *lanes, int count) {
  require_all_living(lanes, count);
  for (int lane = 0; lane < WARP; lane++) {
    const MatrixMove *mine = lanes[lane].offer;
    for (int half = 0; half < 8; half++) {
      const int across = lane / 4, along = lane % 4 * 2 + half % 2;
      const MatrixMove *namer = lanes[half / 2 * 8 + (mine->transposed ? along : across)].offer;
      uint16_t *shared = &namer->row[mine->transposed ? across : along], *held = &mine->halves[half];
      memcpy(mine->storing ? shared : held, mine->storing ? held : shared, sizeof *held);
    }
  }
}

void emulator_matrices_load(uint32_t *words, const char *row, bool transposed) {
  emulator_shared_address(row, 16, 16);
  warp_meet(move_matrices, &(MatrixMove){(uint16_t *)words, (uint16_t *)row, transposed, false}, "ldmatrix");
}

void emulator_matrices_store(char *row, const uint32_t *words, bool transposed) {
  emulator_shared_address(row, 16, 16);
  warp_meet(move_matrices, &(MatrixMove){(uint16_t *)words, (uint16_t *)row, transposed, true}, "stmatrix");
}

typedef struct {
  void *sums;
  const char *a, *b;
  ElementType a_type, b_type;
} WarpMultiply;

// A register holds one double, or as many narrower elements as fit 32 bits.
static void unpack(Line line, int place, const char *registers, int index, ElementType type) {
  const ptrdiff_t bytes = TYPE_BYTES(type), count = MAXIMUM(1, 4 / bytes);
  for (int i = 0; i < count; i++)
    line[place * count + i] = decode(registers + (index * count + i) * bytes, type);
}

static void unpack_rows(Line a[16], int lane, const char *registers, ElementType type) {
  for (int i = 0; i < 4; i++) unpack(a[lane / 4 + i % 2 * 8], lane % 4 + i / 2 * 4, registers, i, type);
}

static void multiply_warp(Thread *lanes, int count) {
  require_all_living(lanes, count);
  Line a[16] = {0}, b[8] = {0};
  for (int lane = 0; lane < WARP; lane++) {
    const WarpMultiply *mine = lanes[lane].offer;
    unpack_rows(a, lane, mine->a, mine->a_type);
    for (int i = 0; i < 2; i++) unpack(b[lane / 4], lane % 4 + i * 4, mine->b, i, mine->b_type);
  }
  for (int lane = 0; lane < WARP; lane++) {
    const WarpMultiply *mine = lanes[lane].offer;
    accumulate_lane(mine->sums, lane, a, b, 8, mine->a_type, true);
  }
}

void emulator_warp_multiply(void *sums, const void *a, const void *b, ElementType a_type,
                            ElementType b_type) {
  warp_meet(multiply_warp, &(WarpMultiply){sums, a, b, a_type, b_type}, "mma.sync");
}

// Reads operand 0 or 1 through its descriptor.
static void read_operand(Line *lines, int count, const WarpgroupMultiply *multiply, int operand) {
  const uint64_t descriptor = multiply->descriptors[operand];
  const ElementType type = multiply->types[operand];
  const uint32_t start = (descriptor & 0x3FFF) << 4, leading = (descriptor >> 16 & 0x3FFF) << 4;
  const uint32_t stride = (descriptor >> 32 & 0x3FFF) << 4, bytes = TYPE_BYTES(type);
  if (descriptor >> 46 != 1U << 16 || descriptor & 0xC000C000U)
    emulator_fault("has the descriptor %#llx, and only the plain 128-byte swizzle is emulated",
                   (unsigned long long)descriptor);
  if (!multiply->depth_major[operand] && bytes != 2)
    emulator_fault("transposes an operand that is not 16-bit");
  for (int line = 0; line < count; line++)
    for (int k = 0; k < depth_of(type); k++) {
      const uint32_t offset = multiply->depth_major[operand]
                                  ? line / 8 * stride + line % 8 * 128 + k * bytes
                                  : line / 64 * leading + k / 8 * stride + k % 8 * 128 + line % 64 * bytes;
      const uint32_t at = swizzled(start + offset, 128) - SHARED_BASE;
      if (at >= (uint32_t)launch->shared_bytes) emulator_fault("multiplies from outside its shared memory");
      lines[line][k] = decode(self->block->shared + at, type);
    }
}

// Shared memory is read only now, so a stage that was released too early has been poisoned.
static void finish_multiplies(Thread *members, int count) {
  static Line a[64], b[MOST_COLUMNS];
  require_all_living(members, count);
  if (count != WARPGROUP) emulator_fault("needs a whole warpgroup");
  const int due = *(int *)members[0].offer;
  for (int i = 0; i < WARPGROUP; i++)
    if (*(int *)members[i].offer != due)
      emulator_fault("is in a warpgroup whose threads began different multiplies");
  for (int index = 0; index < due; index++) {
    const WarpgroupMultiply *first = (const WarpgroupMultiply *)members[0].multiplies.items + index;
    if (!first->held) read_operand(a, 64, first, 0);
    for (int i = 0; first->held && i < WARPGROUP; i++) {
      const WarpgroupMultiply *mine = (const WarpgroupMultiply *)members[i].multiplies.items + index;
      unpack_rows(&a[i / WARP * 16L], i % WARP, mine->held, mine->types[0]);
    }
    read_operand(b, first->columns, first, 1);
    for (int i = 0; i < WARPGROUP; i++) {
      const WarpgroupMultiply *mine = (const WarpgroupMultiply *)members[i].multiplies.items + index;
      if (memcmp(mine->descriptors, first->descriptors, sizeof first->descriptors) != 0)
        emulator_fault("is in a warpgroup whose threads give different descriptors");
      accumulate_lane(mine->sums, i % WARP, &a[i / WARP * 16L], b, mine->columns, mine->types[0], mine->keep);
    }
  }
}

void emulator_warpgroup_begin(void) {
  self->has_fenced_sums = true;
}

void emulator_warpgroup_multiply(const WarpgroupMultiply *multiply) {
  if (!self->has_fenced_sums) emulator_fault("multiplies before any wgmma.fence");
  queue_add(&self->multiplies, multiply, sizeof *multiply);
}

void emulator_warpgroup_commit(void) {
  queue_close_group(&self->multiplies);
}

void emulator_warpgroup_wait(int groups) {
  int due = queue_due(&self->multiplies, groups);
  Group *warpgroup = &self->block->warpgroups[self->place.thread / WARPGROUP];
  if (due) group_meet(warpgroup, finish_multiplies, &due, "wgmma.wait_group");
  queue_drop(&self->multiplies, groups, sizeof(WarpgroupMultiply));
}
