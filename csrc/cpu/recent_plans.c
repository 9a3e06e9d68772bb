// Each thread remembers its last few plans, since making one takes as long as a small product.
#include "core/threads.h"
#include "cpu/plan.h"

enum { KEPT_PLANS = 8 };

typedef struct {
  int64_t route, threads, program_length;
  Problem outline;
} RecentKey;

typedef struct {
  struct {
    RecentKey key;
    CpuPlan plan;
  } entries[KEPT_PLANS];
  unsigned latest, oldest;
} RecentPlans;

void cpu_plan(CpuPlan *plan, const Problem *problem, Route route) {
  if (plan_tiny(plan, problem, route)) return;
  static _Thread_local RecentPlans of_thread;
  RecentPlans *recent = &of_thread;
  const Program *program = problem->epilogue.program;
  RecentKey key;
  key.route = route, key.threads = threads_available();
  key.program_length = program ? program->length : 0;
  const size_t bytes = offsetof(RecentKey, outline) + problem_outline(&key.outline, problem);
  for (int tried = 0; tried < KEPT_PLANS; tried++, recent->latest = (recent->latest + 1) % KEPT_PLANS) {
    if (memcmp(&recent->entries[recent->latest].key, &key, bytes) != 0) continue;
    *plan = recent->entries[recent->latest].plan;
    return;
  }
  plan_search(plan, problem, route, (int)key.threads);
  recent->latest = recent->oldest++ % KEPT_PLANS;
  memcpy(&recent->entries[recent->latest].key, &key, bytes);
  recent->entries[recent->latest].plan = *plan;
}
