#include "cuda/host/tiling_cache.h"

#include "cuda/plan_cache.h"

enum { REMEMBERED = 4 };

// A tiling depends on no more of a problem than a plan does.
static _Thread_local struct {
  PlanKey key;
  Tiling tiling;
} remembered[REMEMBERED];
static _Thread_local int oldest;

Status tiling_recall(Tiling *tiling, Nest *nest, const Device *device, const Problem *problem,
                     const char *kernel, int64_t limit) {
  PlanKey key;
  Problem copy = *problem;
  plan_key_make(&key, device, &copy, &(PlanOptions){kernel, limit});
  for (int i = 0; i < REMEMBERED; i++) {
    if (remembered[i].key.length != key.length ||
        memcmp(remembered[i].key.words, key.words, key.length * sizeof key.words[0]) != 0)
      continue;
    *tiling = remembered[i].tiling;
    nest_describe(nest, problem, tiling->transposed);
    return STATUS_OK;
  }
  TRY(tiling_choose(tiling, nest, &device->hardware, problem, kernel, limit));
  remembered[oldest].key = key, remembered[oldest].tiling = *tiling;
  oldest = (oldest + 1) % REMEMBERED;
  return STATUS_OK;
}
