#include "cuda/plan_cache.h"

#include <pthread.h>

#include "cuda/cache.h"

// Each key has one place, and a newcomer takes it: planning again costs only tens of microseconds.
static struct Place {
  size_t value_bytes;
  PlanKey key;
  char value[PLAN_VALUE_BYTES];
} places[1024];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void add(PlanKey *key, const void *bytes, size_t count) {
  memcpy(key->bytes + key->length, bytes, count);
  key->length += count;
}

static const Coding *add_codings(PlanKey *key, const Problem *problem) {
  Coding *codings = memset(key->bytes + key->length, 0, 2 * sizeof(Coding));
  key->length += 2 * sizeof(Coding);
  for (int role = ROLE_A; role <= ROLE_B; role++) {
    const Coding *coding = problem_coding(problem, &problem->tensors[role]);
    if (coding) coding_outline(codings + (coding - problem->codings), coding);
  }
  return codings;
}

void plan_key_make(PlanKey *key, Problem *outline, const Problem *problem, Planned planned,
                   const Device *device, const PlanOptions *options) {
  const Program *program = problem->epilogue.program;
  const int64_t words[] = {device->ordinal * 8 + planned * 2 + !options->kernel, options->workspace_limit,
                           (program ? program->length : 0) * 2 + !problem->epilogue.reduction};
  key->length = 0;
  add(key, words, sizeof words);
  const size_t bytes = problem_outline(outline, problem);
  const Reduction *reduction = problem->epilogue.reduction;
  outline->epilogue.program = NULL, outline->epilogue.reduction = NULL;
  add(key, outline, bytes);
  outline->epilogue.program = program, outline->epilogue.reduction = reduction;
  if (problem_is_coded(problem)) outline->codings = add_codings(key, problem);
  if (reduction) add(key, reduction->reducers, reduction->reducer_count * sizeof(Reducer));
  if (program) add(key, program->instructions, program->length * sizeof(Instruction));
  // A name too long to be a kernel's is refused before anything is stored under it.
  if (options->kernel) add(key, options->kernel, strnlen(options->kernel, GPU_NAME_BYTES));
}

// Every call comes here, so the words are first folded by multiplications that do not wait for each other.
static struct Place *place_of(const PlanKey *key) {
  uint64_t folded = 0, word;
  for (size_t i = 0; i + sizeof word <= key->length; i += sizeof word) {
    memcpy(&word, key->bytes + i, sizeof word);
    folded = (folded << 7 | folded >> 57) + word * 0x9E3779B97F4A7C15U;
  }
  const size_t rest = key->length % sizeof word;
  return &places[hash_bytes(folded, key->bytes + key->length - rest, rest) % COUNT_OF(places)];
}

bool plan_cache_find(void *value, const PlanKey *key) {
  const struct Place *place = place_of(key);
  pthread_mutex_lock(&lock);
  const bool found = memcmp(&place->key, key, offsetof(PlanKey, bytes) + key->length) == 0;
  if (found) memcpy(value, place->value, place->value_bytes);
  pthread_mutex_unlock(&lock);
  return found;
}

void plan_cache_store(const PlanKey *key, const void *value, size_t bytes) {
  assert(bytes <= PLAN_VALUE_BYTES);
  struct Place *place = place_of(key);
  pthread_mutex_lock(&lock);
  memcpy(&place->key, key, offsetof(PlanKey, bytes) + key->length);
  memcpy(place->value, value, place->value_bytes = bytes);
  pthread_mutex_unlock(&lock);
}
