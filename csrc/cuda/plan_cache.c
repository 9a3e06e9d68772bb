#include "cuda/plan_cache.h"

#include <pthread.h>

// Each key has one place, and a newcomer takes it: planning again costs only tens of microseconds.
enum { PLACE_BITS = 10 };
static struct {
  PlanKey key;
  KnownPlan known;
} places[1 << PLACE_BITS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void add(PlanKey *key, int64_t word) {
  key->words[key->length++] = word;
}

static void add_bytes(PlanKey *key, const void *bytes, size_t count) {
  add(key, (int64_t)count);
  if (count % 8) key->words[key->length + count / 8] = 0;
  memcpy(key->words + key->length, bytes, count);
  key->length += (int)DIVIDE_UP(count, 8);
}

static void add_view(PlanKey *key, const MatrixView *view) {
  add(key, FORM_OF(view->type, view->flags) * 16 + (int64_t)((uintptr_t)view->data % 16));
  add(key, view->row_stride), add(key, view->column_stride);
  for (int axis = 0; axis < BATCH_RANK; axis++) add(key, view->batch_strides[axis]);
}

static void add_coefficient(PlanKey *key, const Coefficient *coefficient) {
  add(key, coefficient->address ? FORM_OF(coefficient->type, coefficient->flags) : FORM_ABSENT);
}

void plan_key_make(PlanKey *key, const Device *device, Problem *problem, const PlanOptions *options) {
  const Epilogue *epilogue = &problem->epilogue;
  const int64_t words[] = {device->ordinal,
                           options->workspace_limit,
                           problem->m,
                           problem->n,
                           problem->k,
                           problem->batch.sizes[0],
                           problem->batch.sizes[1],
                           problem->batch.sizes[2],
                           problem->sum_type,
                           problem->precision,
                           epilogue->type,
                           epilogue->argument_count,
                           epilogue->c.data != NULL,
                           problem->sums.data != NULL,
                           problem->a.data == problem->b.data,
                           scalar_equals(epilogue->alpha.value, epilogue->type, 1),
                           scalar_equals(epilogue->beta.value, epilogue->type, 1),
                           options->kernel != NULL};
  key->length = 0;
  add_bytes(key, words, sizeof words);
  add_coefficient(key, &epilogue->alpha), add_coefficient(key, &epilogue->beta);
  MatrixView *views[PROBLEM_MOST_RESULT_VIEWS];
  const int count = problem_result_views(views, problem);
  for (int i = 0; i < count; i++) add_view(key, views[i]);
  if (problem->k > 0) add_view(key, &problem->a), add_view(key, &problem->b);
  // A name too long to be a kernel's is refused before anything is stored under it.
  if (options->kernel) add_bytes(key, options->kernel, strnlen(options->kernel, GPU_NAME_BYTES));
  if (epilogue->program)
    add_bytes(key, epilogue->program->instructions, epilogue->program->length * sizeof(Instruction));
}

static int place_of(const PlanKey *key) {
  uint64_t hash = 0;
  for (int i = 0; i < key->length; i++)
    hash = ((hash ^ hash >> 32) + (uint64_t)key->words[i]) * 0x9E3779B97F4A7C15u;
  return (int)(hash >> (64 - PLACE_BITS));
}

static size_t known_bytes(const KnownPlan *known) {
  return offsetof(KnownPlan, functions) + known->candidate.step_count * sizeof(CUfunction);
}

bool plan_cache_find(KnownPlan *known, const PlanKey *key) {
  const int place = place_of(key);
  pthread_mutex_lock(&lock);
  const bool found = places[place].key.length == key->length &&
                     memcmp(places[place].key.words, key->words, key->length * sizeof(int64_t)) == 0;
  if (found) memcpy(known, &places[place].known, known_bytes(&places[place].known));
  pthread_mutex_unlock(&lock);
  return found;
}

void plan_cache_store(const PlanKey *key, const KnownPlan *known) {
  const int place = place_of(key);
  pthread_mutex_lock(&lock);
  memcpy(&places[place].key, key, offsetof(PlanKey, words) + key->length * sizeof(int64_t));
  memcpy(&places[place].known, known, known_bytes(known));
  pthread_mutex_unlock(&lock);
}
