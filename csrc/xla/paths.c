#include "xla/paths.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

_Thread_local bool paths_must_be_recalled;

static const char *const QUESTIONS[] = {"preferred_nvrtc", "nvrtc_12", "nvrtc_13", "cache_folder"};

typedef struct {
  Status status;
  char text[PATH_MAX];  // The path, or why there is none.
} PathAnswer;

static PathAnswer *_Atomic remembered;

static Status ask(PathAnswer *answers) {
  for (int i = 0; i < COUNT_OF(QUESTIONS); i++) {
    PathAnswer *answer = &answers[i];
    answer->status = locator(answer->text, sizeof answer->text, QUESTIONS[i]);
    if (answer->status == STATUS_RAISED) return STATUS_RAISED;
    if (answer->status != STATUS_OK)
      (void)snprintf(answer->text, sizeof answer->text, "%s", status_message());
  }
  return STATUS_OK;
}

Status paths_remember(void) {
  if (remembered) return STATUS_OK;
  PathAnswer *answers = calloc(COUNT_OF(QUESTIONS), sizeof *answers), *none = NULL;
  if (!answers) return fail(STATUS_MEMORY_ERROR, "the host is out of memory");
  const Status status = ask(answers);
  if (status != STATUS_OK || !atomic_compare_exchange_strong(&remembered, &none, answers)) free(answers);
  return status;
}

Status paths_recall(char *path, size_t capacity, const char *what) {
  const PathAnswer *answers = remembered;
  for (int i = 0; answers && i < COUNT_OF(QUESTIONS); i++) {
    if (strcmp(what, QUESTIONS[i]) != 0) continue;
    if (answers[i].status != STATUS_OK) return fail(answers[i].status, "%s", answers[i].text);
    const bool fits = (size_t)snprintf(path, capacity, "%s", answers[i].text) < capacity;
    return fits ? STATUS_OK : fail(STATUS_CUDA_ERROR, "its path is too long");
  }
  return fail(STATUS_CUDA_ERROR, "this process has not lowered a call of gemm for a GPU");
}
