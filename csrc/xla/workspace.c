#include "xla/workspace.h"

#include <inttypes.h>
#include <stdlib.h>

// XLA refuses to be asked for as much alignment as kernels need.
enum { ASKED_ALIGNMENT = 16, NEEDED_ALIGNMENT = 256 };

typedef struct {
  const XlaFrame *frame;
  XlaDeallocate arguments;
} XlaLoan;

static Status lend(const void *context, Loan *loan) {
  const XlaFrame *frame = context;
  XlaLoan *owner = malloc(sizeof *owner);
  if (!owner) return fail(STATUS_MEMORY_ERROR, "the host is out of memory");
  XlaAllocate request = {{.bytes = sizeof request},
                         frame->context,
                         (size_t)loan->bytes + NEEDED_ALIGNMENT,
                         ASKED_ALIGNMENT,
                         NULL};
  if (!xla_succeeded(frame, frame->functions->allocate(&request))) {
    free(owner);
    return fail(STATUS_MEMORY_ERROR, "JAX's pool has no room for %" PRId64 " bytes of workspace",
                loan->bytes);
  }
  *owner =
      (XlaLoan){frame, {{.bytes = sizeof owner->arguments}, frame->context, request.bytes, request.data}};
  loan->owner = owner;
  loan->address = (char *)ROUND_UP((uintptr_t)request.data, NEEDED_ALIGNMENT);
  return STATUS_OK;
}

// The work need not be done: XLA reuses memory in the order of its stream.
static void take_back(void *owner) {
  XlaLoan *loan = owner;
  (void)xla_succeeded(loan->frame, loan->frame->functions->deallocate(&loan->arguments));
  free(loan);
}

Lender workspace_lender(const XlaFrame *frame, CUstream stream) {
  return (Lender){.lend = lend, .take_back = take_back, .context = frame, .stream = stream};
}
