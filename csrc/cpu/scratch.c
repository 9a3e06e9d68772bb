#include "cpu/scratch.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "cpu/plan.h"

enum { HUGE_PAGE = 2 << 20 };

static pthread_key_t kept;
static bool can_keep;

static void create_key(void) {
  can_keep = pthread_key_create(&kept, free) == 0;
}

// While it is taken the thread has none: a progress callback may itself multiply.
Status scratch_take(char **scratch) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, create_key);
  *scratch = can_keep ? pthread_getspecific(kept) : NULL;
  if (*scratch && pthread_setspecific(kept, NULL) == 0) return STATUS_OK;
  *scratch = aligned_alloc(HUGE_PAGE, SCRATCH_BYTES);
  if (!*scratch)
    return fail(STATUS_MEMORY_ERROR, "cannot allocate %d bytes of scratch memory", SCRATCH_BYTES);
  // On a huge page, a packed block covers the cache evenly. It is only advice.
  (void)madvise(*scratch, SCRATCH_BYTES, MADV_HUGEPAGE);
  return STATUS_OK;
}

void scratch_give_back(char *scratch) {
  if (!can_keep || pthread_getspecific(kept) || pthread_setspecific(kept, scratch) != 0) free(scratch);
}
