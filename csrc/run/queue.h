// One call's use of a GPU: its context, its stream and that stream's order among the arrays', and the memory
// that it borrows.
#pragma once
#include "core/partial.h"
#include "cuda/gpu.h"

// With alpha, beta, new results, the parts of two quantised factors, and the sizes of groups.
enum { QUEUE_MOST_ARRAYS = ROLES + 2 + MOST_REDUCED + 2 * 4 + 1 };

// Memory of which a call has one piece at a time: a plan's, a panel's around that, and a reduction's around
// both.
typedef enum { ROOM_OF_PLAN, ROOM_OF_PANEL, ROOM_OF_REDUCTION, ROOM_COUNT } Room;

typedef struct {
  char *address;
  int64_t bytes;
  void *owner;  // The lender's, or NULL for memory of cgemm's pool.
} Loan;

// The caller's own pool, which frees in the order of `stream`.
typedef struct {
  Status (*lend)(const void *context, Loan *loan);  // NULL if there is none. It is given the bytes.
  void (*take_back)(void *owner);
  const void *context;
  CUstream stream;
  bool serves_graphs;  // Whether, while its stream is captured, it sets memory aside for the graph.
} Lender;

typedef struct {
  Device *device;
  CUcontext previous;
  CUstream stream;
  Lender lender;
  int other_count, loan_count;
  CUstream others[QUEUE_MOST_ARRAYS];  // The arrays' streams, but for `stream`.
  Loan loans[QUEUE_MOST_ARRAYS], rooms[ROOM_COUNT];
  bool capture_is_known, capturing, begun;
} Queue;

// Makes the GPU's context current, and checks the stream if it is a user's. On success, queue_close must
// follow.
Status queue_open(Queue *queue, int ordinal, CUstream stream, bool checks_stream);

// Notes the stream, or NULL, of an array that the work will use. All are added before queue_begin.
void queue_add(Queue *queue, CUstream stream);

// Whether the work goes into a graph.
Status queue_is_capturing(bool *capturing, Queue *queue);

// That graph, or NULL.
Status queue_graph(CUgraph *graph, Queue *queue);

// Makes the stream wait for the arrays' streams.
Status queue_begin(Queue *queue);

// Memory for the work that is queued until queue_close.
Status queue_borrow(char **address, Queue *queue, int64_t bytes);

// The same for a room, whose contents are lost when it grows.
Status queue_reserve(char **address, Queue *queue, Room room, int64_t bytes);

Allocator queue_allocator(Queue *queue);

// Makes the arrays' streams wait for the work, whose `status` comes first, and gives everything back.
Status queue_close(Queue *queue, Status status);
