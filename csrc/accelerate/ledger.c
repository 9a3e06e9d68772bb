#include "accelerate/ledger.h"

#include <stdio.h>

#include "core/status.h"
#include "cuda/cache.h"

enum { ROWS = 4096, PROBES = 16 };

typedef struct {
  _Atomic uint64_t hash;  // Whoever sets it fills in the row.
  Offer offer;
  Verdict verdict;
  _Atomic int64_t calls;
} Row;

static struct {
  Row rows[ROWS];
  _Atomic int64_t overflow[ROUTINE_COUNT][TYPE_COUNT][VERDICT_COUNT];  // Calls that find no row.
  atomic_bool has_failed;
  char failure[1024];
} ledger;

SmallCounts ledger_small_counts[LEDGER_SHARDS];

static _Atomic int64_t *find_count(const Offer *offer, Verdict verdict) {
  const uint64_t hash = hash_bytes(verdict, (const char *)offer, sizeof *offer) | 1;
  for (int probe = 0; probe < PROBES; probe++) {
    Row *row = &ledger.rows[(hash / 2 + probe) % ROWS];
    uint64_t found = 0;
    if (atomic_compare_exchange_strong(&row->hash, &found, hash)) row->offer = *offer, row->verdict = verdict;
    if (!found || found == hash) return &row->calls;
  }
  return &ledger.overflow[offer->routine][offer->type][verdict];
}

bool ledger_add(const Offer *offer, Verdict verdict) {
  if (verdict == DECLINED_FAILED && !atomic_exchange(&ledger.has_failed, true))
    (void)snprintf(ledger.failure, sizeof ledger.failure, "%s", status_message());
  ++*find_count(offer, verdict);
  return verdict <= TAKEN_ON_GPU;
}

void ledger_visit(LedgerVisitor visit, void *context) {
  for (const Row *row = ledger.rows; row < ledger.rows + ROWS; row++)
    if (row->calls) visit(context, &row->offer, row->verdict, row->calls);
  for (Offer offer = {0}; offer.routine < ROUTINE_COUNT; offer.routine++)
    for (offer.type = 0; offer.type < TYPE_COUNT; offer.type++)
      for (Verdict verdict = 0; verdict < VERDICT_COUNT; verdict++) {
        int64_t calls = ledger.overflow[offer.routine][offer.type][verdict];
        for (int shard = 0; verdict == DECLINED_SMALL && shard < LEDGER_SHARDS; shard++)
          calls += ledger_small_counts[shard][offer.routine][offer.type];
        if (calls) visit(context, &offer, verdict, calls);
      }
}

const char *ledger_failure(void) {
  return ledger.failure;
}

void ledger_clear(void) {
  memset(&ledger, 0, sizeof ledger);
  memset(ledger_small_counts, 0, sizeof ledger_small_counts);
}
