// Cuts a copy between host and GPU into chunks. Each is one range of GPU memory, which a pinned buffer
// mirrors: the link moves plain bytes, and the host's thread deals with strides, byte order and types.
#pragma once
#include "core/coding.h"

enum { CHUNK_RANK = 2 + BATCH_RANK };

typedef struct {
  int64_t extent, gpu_stride, host_stride;
} CopyAxis;

typedef struct {
  MatrixView gpu, host;       // Only their first elements, types and flags.
  const Coding *coding;       // The caller's to set, if the host's view is of a quantised array.
  CopyAxis axes[CHUNK_RANK];  // By growing GPU stride, none negative; neighbours merged where possible.
  // A chunk is the whole of the axes before `cut`, a `piece` of that one, and one index of each of the rest.
  int cut;
  int64_t piece, count;
} Chunks;

typedef struct {
  char *gpu, *host;
  int64_t bytes;
  int64_t piece;  // The last is shorter.
} Chunk;

// The views have the same shape, which is not empty.
void chunks_describe(Chunks *chunks, const MatrixView *gpu, const MatrixView *host, const Batch *batch);

// The GPU bytes from the first element to the end of the last, and the bytes of the elements alone.
int64_t chunks_span(const Chunks *chunks);
int64_t chunks_payload(const Chunks *chunks);

// Whether the elements fill their span, but for padding that rounds strides up to 16 bytes.
bool chunks_are_packed(const Chunks *chunks);

void chunks_cut(Chunks *chunks, int64_t most_bytes);
Chunk chunks_select(const Chunks *chunks, int64_t index);

void chunk_gather(char *pinned, const Chunks *chunks, const Chunk *chunk);
void chunk_scatter(const Chunks *chunks, const Chunk *chunk, char *pinned);
