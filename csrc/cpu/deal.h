// Dealing numbered work out. Each worker begins with a share of its own, and then helps with the others'. So
// a product that is repeated finds each part of its operands in the cache of the core that needs it.
#pragma once
#include <stdatomic.h>

#include "cpu/prefetch.h"

enum { MOST_HANDS = 64 };

typedef struct {
  int count;
  int64_t claim;  // How many are taken at once.
  struct {
    ALIGNED(CACHE_LINE) _Atomic int64_t next;
    int64_t end;
  } hands[MOST_HANDS];
} Deal;

// What a worker has taken last. It starts with only `worker` set.
typedef struct {
  int worker, emptied;
  int64_t first, end;
} Claim;

INLINE void deal_start(Deal *deal, int64_t count, int64_t claim, int hands) {
  deal->count = hands = MINIMUM(hands, MOST_HANDS), deal->claim = claim;
  const int64_t each = count / hands, larger = count % hands;
  for (int64_t i = 0, first = 0; i < hands; i++) {
    atomic_init(&deal->hands[i].next, first);
    deal->hands[i].end = first += each + (i < larger);
  }
}

// False once nothing is left.
INLINE bool deal_take(Deal *deal, Claim *claim) {
  for (; claim->emptied < deal->count; claim->emptied++) {
    __auto_type hand = &deal->hands[(claim->worker + claim->emptied) % deal->count];
    if (hand->next >= hand->end) continue;
    claim->first = atomic_fetch_add(&hand->next, deal->claim);
    claim->end = MINIMUM(claim->first + deal->claim, hand->end);
    if (claim->first < claim->end) return true;
  }
  return false;
}
