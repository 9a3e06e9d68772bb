// The ledger: how many calls of each kind cgemm was offered, and what became of them. It takes no lock.
#pragma once
#include <stdatomic.h>

#include "core/element_type.h"

// Both are numbered as in cgemm/_accelerate/ledger.py.
typedef enum {
  ROUTINE_GEMM,
  ROUTINE_SYRK,
  ROUTINE_MATMUL,
  ROUTINE_MM,
  ROUTINE_ADDMM,
  ROUTINE_BMM,
  ROUTINE_BADDBMM,
  ROUTINE_COUNT
} Routine;

typedef enum {
  TAKEN_ON_CPU,
  TAKEN_ON_GPU,
  DECLINED_SMALL,
  DECLINED_NO_FASTER,
  DECLINED_TOO_EARLY,
  DECLINED_WITHOUT_GPU,
  DECLINED_UNTUNED,
  DECLINED_FOREIGN_THREAD,
  DECLINED_ARGUMENTS,
  DECLINED_NO_MEMORY,
  DECLINED_NO_STACK,
  DECLINED_FAILED,
  VERDICT_COUNT
} Verdict;

// A product that a library is about to compute. A batch of 0 says that the shape was not kept.
typedef struct {
  Routine routine;
  ElementType type;
  int64_t batch, m, n, k;
} Offer;

INLINE double offer_multiply_adds(const Offer *offer) {
  return (double)offer->batch * (double)offer->m * (double)offer->n * (double)offer->k;
}

// The least, the middle and the greatest of m, n and k.
typedef struct {
  int64_t least, middle, greatest;
} Sides;

INLINE Sides offer_sides(const Offer *offer) {
  const int64_t low = MINIMUM(offer->m, offer->n), high = MAXIMUM(offer->m, offer->n);
  return (Sides){MINIMUM(low, offer->k), MAXIMUM(low, MINIMUM(high, offer->k)), MAXIMUM(high, offer->k)};
}

// Counts a call, and returns whether it was taken. DECLINED_FAILED also keeps this thread's status message.
bool ledger_add(const Offer *offer, Verdict verdict);

enum { LEDGER_SHARDS = 128 };
typedef _Atomic int64_t SmallCounts[ROUTINE_COUNT][TYPE_COUNT];
extern SmallCounts ledger_small_counts[LEDGER_SHARDS];

// The same for DECLINED_SMALL, with no shape. BLAS may take only 40 ns, so this calls and locks nothing: a
// thread finds its shard by where its stack lies, and two that share one may miss a count.
INLINE void ledger_add_small(const Offer *offer) {
  const uintptr_t shard = ((uintptr_t)__builtin_frame_address(0) >> 23) % LEDGER_SHARDS;
  _Atomic int64_t *count = &ledger_small_counts[shard][offer->routine][offer->type];
  atomic_store_explicit(count, *count + 1, memory_order_relaxed);
}

// Visits every count that is not 0. The same offer and verdict may come several times.
typedef void (*LedgerVisitor)(void *context, const Offer *offer, Verdict verdict, int64_t calls);
void ledger_visit(LedgerVisitor visit, void *context);

// The message of the first failure, or "".
const char *ledger_failure(void);

void ledger_clear(void);
