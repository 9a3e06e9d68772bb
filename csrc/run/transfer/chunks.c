#include "run/transfer/chunks.h"

#include "cpu/expand.h"
#include "run/transfer/bulk_copy.h"

static void insert_axis(Chunks *chunks, int *rank, CopyAxis axis) {
  if (axis.extent == 1 || (axis.gpu_stride == 0 && axis.host_stride == 0)) return;
  if (axis.gpu_stride < 0) {  // Walk it backwards on both sides.
    chunks->gpu.data += (axis.extent - 1) * axis.gpu_stride;
    chunks->host.data += (axis.extent - 1) * axis.host_stride;
    axis = (CopyAxis){axis.extent, -axis.gpu_stride, -axis.host_stride};
  }
  int place = (*rank)++;
  for (; place > 0 && chunks->axes[place - 1].gpu_stride > axis.gpu_stride; place--)
    chunks->axes[place] = chunks->axes[place - 1];
  chunks->axes[place] = axis;
}

static bool continues(const CopyAxis *outer, const CopyAxis *inner) {
  return outer->gpu_stride == inner->extent * inner->gpu_stride &&
         outer->host_stride == inner->extent * inner->host_stride;
}

void chunks_describe(Chunks *chunks, const MatrixView *gpu, const MatrixView *host, const Batch *batch) {
  *chunks = (Chunks){.gpu = *gpu, .host = *host};
  CopyAxis *axes = chunks->axes;
  int rank = 0, merged = 0;
  insert_axis(chunks, &rank, (CopyAxis){gpu->columns, gpu->column_stride, host->column_stride});
  insert_axis(chunks, &rank, (CopyAxis){gpu->rows, gpu->row_stride, host->row_stride});
  for (int i = 0; i < BATCH_RANK; i++)
    insert_axis(chunks, &rank, (CopyAxis){batch->sizes[i], gpu->batch_strides[i], host->batch_strides[i]});
  for (int i = 0; i < rank; i++) {
    if (merged > 0 && continues(&axes[i], &axes[merged - 1]))
      axes[merged - 1].extent *= axes[i].extent;
    else
      axes[merged++] = axes[i];
  }
  while (merged < CHUNK_RANK) axes[merged++] = (CopyAxis){.extent = 1};
}

// Of the first `rank` axes.
static int64_t span_of(const Chunks *chunks, int rank) {
  int64_t span = TYPE_BYTES(chunks->gpu.type);
  for (int i = 0; i < rank; i++) span += (chunks->axes[i].extent - 1) * chunks->axes[i].gpu_stride;
  return span;
}

static int64_t payload_of(const Chunks *chunks, int rank) {
  int64_t payload = TYPE_BYTES(chunks->gpu.type);
  for (int i = 0; i < rank; i++) payload *= chunks->axes[i].extent;
  return payload;
}

int64_t chunks_span(const Chunks *chunks) {
  return span_of(chunks, CHUNK_RANK);
}

int64_t chunks_payload(const Chunks *chunks) {
  return payload_of(chunks, CHUNK_RANK);
}

bool chunks_are_packed(const Chunks *chunks) {
  for (int i = 0; i < CHUNK_RANK && chunks->axes[i].extent > 1; i++) {
    const int64_t stride = chunks->axes[i].gpu_stride, inner = span_of(chunks, i);
    if (stride != inner && (i == 0 || stride != ROUND_UP(inner, 16))) return false;
  }
  return true;
}

// The payload bounds a chunk too, so that a view that is broadcast on the GPU is still shared among threads.
void chunks_cut(Chunks *chunks, int64_t most_bytes) {
  int cut = 0;
  while (cut < CHUNK_RANK - 1 && MAXIMUM(span_of(chunks, cut + 1), payload_of(chunks, cut + 1)) <= most_bytes)
    cut++;
  const CopyAxis *axis = &chunks->axes[cut];
  int64_t most = most_bytes / payload_of(chunks, cut);
  if (axis->gpu_stride) most = MINIMUM(most, 1 + (most_bytes - span_of(chunks, cut)) / axis->gpu_stride);
  chunks->cut = cut;
  chunks->piece = DIVIDE_UP(axis->extent, DIVIDE_UP(axis->extent, most));
  chunks->count = DIVIDE_UP(axis->extent, chunks->piece);
  for (int i = cut + 1; i < CHUNK_RANK; i++) chunks->count *= chunks->axes[i].extent;
}

Chunk chunks_select(const Chunks *chunks, int64_t index) {
  Chunk chunk = {.gpu = chunks->gpu.data, .host = chunks->host.data};
  for (int i = chunks->cut; i < CHUNK_RANK; i++) {
    const CopyAxis *axis = &chunks->axes[i];
    const int64_t piece = i == chunks->cut ? chunks->piece : 1, pieces = DIVIDE_UP(axis->extent, piece);
    const int64_t first = index % pieces * piece;
    index /= pieces;
    chunk.gpu += first * axis->gpu_stride;
    chunk.host += first * axis->host_stride;
    if (i > chunks->cut) continue;
    chunk.piece = MINIMUM(piece, axis->extent - first);
    chunk.bytes = span_of(chunks, i) + (chunk.piece - 1) * axis->gpu_stride;
  }
  return chunk;
}

static void copy_chunk(const Chunks *chunks, const Chunk *chunk, char *pinned, bool to_pinned) {
  CopyAxis axes[CHUNK_RANK];
  for (int i = 0; i < CHUNK_RANK; i++) {
    axes[i] = chunks->axes[i];
    if (i >= chunks->cut) axes[i].extent = i == chunks->cut ? chunk->piece : 1;
  }
  // The longest of the outer axes serves as the rows, so that many tiny matrices take few calls.
  for (int i = 2; i < CHUNK_RANK; i++) {
    if (axes[i].extent <= axes[1].extent) continue;
    const CopyAxis shorter = axes[1];
    axes[1] = axes[i], axes[i] = shorter;
  }
  MatrixView mirror = chunks->gpu, host = chunks->host;
  mirror.data = pinned, host.data = chunk->host;
  mirror.columns = host.columns = axes[0].extent;
  mirror.rows = host.rows = axes[1].extent;
  mirror.column_stride = axes[0].gpu_stride, host.column_stride = axes[0].host_stride;
  mirror.row_stride = axes[1].gpu_stride, host.row_stride = axes[1].host_stride;
  Batch rest;
  for (int i = 0; i < BATCH_RANK; i++) {
    rest.sizes[i] = axes[2 + i].extent;
    mirror.batch_strides[i] = axes[2 + i].gpu_stride, host.batch_strides[i] = axes[2 + i].host_stride;
  }
  for (int64_t index = 0; index < batch_count(&rest); index++) {
    const BatchCoordinate coordinate = batch_coordinate(&rest, index);
    const MatrixView in_pinned = matrix_select(&mirror, coordinate),
                     in_host = matrix_select(&host, coordinate);
    if (chunks->coding)
      cpu_expand_matrix(&in_pinned, &in_host, chunks->coding);
    else
      bulk_copy(to_pinned ? &in_pinned : &in_host, to_pinned ? &in_host : &in_pinned);
  }
}

void chunk_gather(char *pinned, const Chunks *chunks, const Chunk *chunk) {
  copy_chunk(chunks, chunk, pinned, true);
}

void chunk_scatter(const Chunks *chunks, const Chunk *chunk, char *pinned) {
  copy_chunk(chunks, chunk, pinned, false);
}
