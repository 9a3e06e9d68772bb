#include "accelerate/blas.h"

#include <stdlib.h>

#include "accelerate/host.h"
#include "core/convert.h"
#include "core/threads.h"

// For a result that is kept aside: how much memory a program can be expected to spare, and how fast it fills.
static const double MOST_SPARE_BYTES = 1 << 30, SPARE_BYTES_PER_SECOND = 5e9;

enum { COPIED_COLUMNS = 64 };

static bool is_zero(const void *number, ElementType type) {
  return scalar_equals(scalar_load(number, type, ELEMENT_MISALIGNED, type), type, 0);
}

static bool has_contiguous_rows(const BlasCall *call, char form) {
  return (form == 'N') == call->by_rows;
}

static bool is_matrix(const BlasCall *call, char form, int64_t rows, int64_t columns, int64_t stride) {
  return (form == 'N' || form == 'T' || form == 'C') && rows > 0 && columns > 0 &&
         stride >= (has_contiguous_rows(call, form) ? columns : rows);
}

// Any other call multiplies nothing, or is wrong, which the library reports in its own way.
static bool is_product(const BlasCall *call) {
  const Offer *offer = &call->offer;
  if (call->by_rows && !is_zero(call->beta, offer->type)) return false;
  if (call->triangle && call->triangle != 'U' && call->triangle != 'L') return false;
  if (offer->routine == ROUTINE_SYRK && call->a_form == 'C' && TYPE_IS_COMPLEX(offer->type)) return false;
  return is_matrix(call, call->a_form, offer->m, offer->k, call->a_stride) &&
         is_matrix(call, call->b_form, offer->k, offer->n, call->b_stride) &&
         is_matrix(call, 'N', offer->m, offer->n, call->c_stride) && !is_zero(call->alpha, offer->type);
}

static Stack stack_of(const BlasCall *call, const void *data, char form, int64_t stride) {
  const int64_t near = TYPE_BYTES(call->offer.type), far = stride * near;
  return has_contiguous_rows(call, form) ? (Stack){(char *)data, {0, far, near}}
                                         : (Stack){(char *)data, {0, near, far}};
}

static ElementFlags flags_of(char form, ElementType type) {
  return form == 'C' && TYPE_IS_COMPLEX(type) ? ELEMENT_CONJUGATED : 0;
}

typedef struct {
  const BlasCall *call;
  const char *result;
} Delivery;

static Status deliver_columns(void *context, int64_t index, int worker) {
  (void)worker;
  const Delivery *delivery = context;
  const BlasCall *call = delivery->call;
  const int64_t m = call->offer.m, bytes = TYPE_BYTES(call->offer.type);
  for (int64_t j = index * COPIED_COLUMNS; j < MINIMUM((index + 1) * COPIED_COLUMNS, call->offer.n); j++) {
    const int64_t first = call->triangle == 'L' ? j : 0, end = call->triangle == 'U' ? j + 1 : m;
    memcpy((char *)call->c + (j * call->c_stride + first) * bytes, delivery->result + (j * m + first) * bytes,
           (size_t)((end - first) * bytes));
  }
  return STATUS_OK;
}

// `c` is written only once nothing can fail any more, and then only where BLAS would write it.
static Verdict offer_aside(const BlasCall *call, HostProduct *product) {
  const Offer *offer = &call->offer;
  const double bytes = (double)offer->m * (double)offer->n * TYPE_BYTES(offer->type);
  char *result = bytes <= MOST_SPARE_BYTES ? malloc((size_t)bytes) : NULL;
  if (!result) return DECLINED_NO_MEMORY;
  product->out = stack_of(call, result, 'N', offer->m);
  product->further_seconds = bytes / SPARE_BYTES_PER_SECOND;
  const Verdict verdict = host_offer(offer, product);
  if (verdict <= TAKEN_ON_GPU)
    (void)threads_run(deliver_columns, &(Delivery){call, result}, DIVIDE_UP(offer->n, COPIED_COLUMNS),
                      host_threads());
  free(result);
  return verdict;
}

bool blas_offer(const BlasCall *call) {
  const Offer *offer = &call->offer;
  const ElementType type = offer->type;
  if (!is_product(call)) return ledger_add(offer, DECLINED_ARGUMENTS);
  HostProduct product = {.a = stack_of(call, call->a, call->a_form, call->a_stride),
                         .b = stack_of(call, call->b, call->b_form, call->b_stride),
                         .out = stack_of(call, call->c, 'N', call->c_stride),
                         .a_flags = flags_of(call->a_form, type),
                         .b_flags = flags_of(call->b_form, type),
                         .alpha = call->alpha,
                         .beta = call->beta};
  if (!is_zero(call->beta, type)) product.c = product.out;
  return ledger_add(
      offer, product.c.data || call->triangle ? offer_aside(call, &product) : host_offer(offer, &product));
}
