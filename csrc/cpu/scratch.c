#include "cpu/scratch.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "cpu/plan.h"

enum { HUGE_PAGE = 2 << 20 };

// On a huge page, a packed block covers the cache evenly. But clearing one can take milliseconds in a virtual
// machine, so a thread moves there only once it has had this much work.
static const double SETTLING_CYCLES = 2e7;

static pthread_key_t kept;
static bool can_keep;

static void create_key(void) {
  can_keep = pthread_key_create(&kept, free) == 0;
}

// While it is taken the thread has none: a progress callback may itself multiply.
Status scratch_take(char **scratch, double cycles) {
  static _Thread_local double served;
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, create_key);
  const bool settles = served < SETTLING_CYCLES && served + cycles >= SETTLING_CYCLES;
  served += cycles;
  *scratch = can_keep && !settles ? pthread_getspecific(kept) : NULL;
  if (*scratch && pthread_setspecific(kept, NULL) == 0) return STATUS_OK;
  *scratch = aligned_alloc(HUGE_PAGE, SCRATCH_BYTES);
  if (!*scratch)
    return fail(STATUS_MEMORY_ERROR, "cannot allocate %d bytes of scratch memory", SCRATCH_BYTES);
  if (served >= SETTLING_CYCLES) (void)madvise(*scratch, SCRATCH_BYTES, MADV_HUGEPAGE);  // It is only advice.
  return STATUS_OK;
}

void scratch_give_back(char *scratch) {
  char *other = can_keep ? pthread_getspecific(kept) : NULL;
  free(can_keep && pthread_setspecific(kept, scratch) == 0 ? other : scratch);
}
