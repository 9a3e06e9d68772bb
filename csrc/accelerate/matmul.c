// The bounds here are where cgemm, on one thread, was measured to start beating NumPy's loops.
#include "accelerate/matmul.h"

#include "accelerate/host.h"

static const double FEWEST_MULTIPLY_ADDS = 8192;  // Fewer do not pay for entering the engine.

// What is declined of these types is offered again, and counted, when NumPy hands it to BLAS.
static bool is_for_blas(ElementType type) {
  return type >= TYPE_FLOAT32;
}

// NumPy ends a sum of bools at its first true term. This is the mean length of a few sums.
static double bool_depth(const Offer *offer, const Stack *a, const Stack *b) {
  const int64_t samples = MINIMUM(32, DIVIDE_UP(offer->batch * offer->m * offer->n, 64));
  int64_t terms = 0;
  for (int64_t sample = 1; sample <= samples; sample++) {
    const int64_t matrix = sample * 7907 % offer->batch;  // Primes scatter the samples.
    const char *row = a->data + matrix * a->strides[0] + sample * 104729 % offer->m * a->strides[1];
    const char *column = b->data + matrix * b->strides[0] + sample * 1299709 % offer->n * b->strides[2];
    int64_t k = 0;
    while (k < offer->k && !(row[k * a->strides[2]] && column[k * b->strides[1]])) k++;
    terms += k;
  }
  return (double)terms / (double)samples;
}

static bool has_contiguous_rows(const Stack *stack, int64_t rows, int64_t columns, ElementType type) {
  (void)rows;
  return columns == 1 || stack->strides[2] == TYPE_BYTES(type);
}

// Only such a stack is converted whole. Any other costs a tenth of a microsecond for each matrix.
static bool is_compact(const Stack *stack, int64_t rows, int64_t columns, ElementType type) {
  const int64_t row_bytes = columns * TYPE_BYTES(type);
  return has_contiguous_rows(stack, rows, columns, type) && (rows == 1 || stack->strides[1] == row_bytes) &&
         stack->strides[0] == rows * row_bytes;
}

static bool holds_for_all(bool (*test)(const Stack *, int64_t, int64_t, ElementType), const Offer *offer,
                          const HostProduct *product) {
  return test(&product->a, offer->m, offer->k, offer->type) &&
         test(&product->b, offer->k, offer->n, offer->type) &&
         test(&product->out, offer->m, offer->n, offer->type);
}

static bool has_contiguous_lines(const Stack *stack, int64_t rows, int64_t columns, ElementType type) {
  return (rows > 1 && stack->strides[1] == TYPE_BYTES(type)) ||
         (columns > 1 && stack->strides[2] == TYPE_BYTES(type));
}

// A thin product uses each element of its largest matrix too seldom to repay gathering them one by one.
static bool gathers_in_vain(const Offer *offer, const HostProduct *product) {
  const int64_t m = offer->m, n = offer->n, k = offer->k;
  return (m < 4 && !has_contiguous_lines(&product->b, k, n, offer->type)) ||
         (n < 4 && !has_contiguous_lines(&product->a, m, k, offer->type)) ||
         (k < 4 && !has_contiguous_lines(&product->out, m, n, offer->type));
}

static bool beats_early_exits(const Offer *offer, const HostProduct *product) {
  const int64_t gain = (MINIMUM(MINIMUM(offer->m, offer->n), 40) - 8) / 2;  // On each term.
  if (gain < 2) return false;
  const double share = bool_depth(offer, &product->a, &product->b) / (double)offer->k;
  return share * (double)gain >= 1 && share * offer_multiply_adds(offer) >= FEWEST_MULTIPLY_ADDS;
}

static bool beats_plain_loops(const Offer *offer, const HostProduct *product) {
  const double each = offer_multiply_adds(offer) / (double)offer->batch;
  const bool compact = holds_for_all(is_compact, offer, product);
  if (offer->type == TYPE_FLOAT16) return each >= (compact ? 4 : 128);
  if (each < (compact ? 64 : 2048) || gathers_in_vain(offer, product)) return false;
  if (offer->type == TYPE_BOOL) return beats_early_exits(offer, product);
  const Sides sides = offer_sides(offer);
  if (TYPE_BYTES(offer->type) >= 4) return sides.least >= 4 || sides.middle >= 8;
  // Narrower integers are widened first, which a thin product does not repay.
  return sides.least >= 8 || sides.middle >= 128;
}

// NumPy calls BLAS for each matrix, on one thread if it is small. It has a slow loop for outer products.
static bool beats_blas(const Offer *offer, const HostProduct *product) {
  const Sides sides = offer_sides(offer);
  if (sides.middle == 1 || !holds_for_all(has_contiguous_rows, offer, product)) return false;
  if (offer->k == 1) return sides.middle >= 8;
  if (sides.greatest <= 8) return offer->batch >= 128;
  return sides.greatest <= 64 && offer_multiply_adds(offer) >= 1 << 22 && host_threads() >= 4;
}

// Not inlined, so that a small call sets nothing up.
OUT_OF_LINE bool weigh(const Offer *offer, char **arrays, const intptr_t *strides) {
  const HostProduct product = {.a = {arrays[0], {strides[0], strides[3], strides[4]}},
                               .b = {arrays[1], {strides[1], strides[5], strides[6]}},
                               .out = {arrays[2], {strides[2], strides[7], strides[8]}},
                               .wins_on_cpu = true};
  if (is_for_blas(offer->type)) {
    if (!(settings.is_forced ? offer->batch > 1 || offer->k == 1 : beats_blas(offer, &product))) return false;
  } else if (!settings.is_forced && !beats_plain_loops(offer, &product)) {
    return ledger_add(offer, DECLINED_NO_FASTER);
  }
  return ledger_add(offer, host_offer(offer, &product));
}

bool matmul_offer(ElementType type, char **arrays, const intptr_t *sizes, const intptr_t *strides) {
  const Offer offer = {ROUTINE_MATMUL, type, .batch = sizes[0], .m = sizes[1], .k = sizes[2], .n = sizes[3]};
  if (offer_multiply_adds(&offer) >= (settings.is_forced ? 1 : FEWEST_MULTIPLY_ADDS))
    return weigh(&offer, arrays, strides);
  if (!is_for_blas(type)) ledger_add_small(&offer);
  return false;
}
