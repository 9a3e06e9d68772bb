#include "accelerate/host.h"

#include <fenv.h>

#include "core/convert.h"
#include "core/threads.h"

Settings settings;

int host_threads(void) {
  int (*const count)(void) = settings.count_threads;
  const int limit = count ? count() : 0;
  return limit > 0 ? MINIMUM(limit, threads_available()) : threads_available();
}

static void add_stack(Job *job, int role, Array *array, const Offer *offer, const Stack *stack) {
  const int64_t extents[] = {[AXIS_K] = offer->k, [AXIS_N] = offer->n, [AXIS_M] = offer->m};
  const int64_t sizes[] = {offer->batch, extents[role_axes(role).rows], extents[role_axes(role).columns]};
  memset(array, 0, offsetof(Array, view.sizes));
  array->name = "an operand", array->device = ON_HOST;
  array->view.data = stack->data, array->view.type = offer->type, array->view.rank = COUNT_OF(sizes);
  memcpy(array->view.sizes, sizes, sizeof sizes);
  memcpy(array->view.strides, stack->strides, sizeof sizes);
  job_add(job, role, array);
}

static void read_factor(Factor *factor, const void *number, ElementType type) {
  if (number) *factor = (Factor){.value = scalar_load(number, type, ELEMENT_MISALIGNED, type), .type = type};
}

static void describe(Job *job, Array arrays[], const Offer *offer, const HostProduct *product) {
  const ElementType type = offer->type;
  job_start(job);
  add_stack(job, ROLE_A, &arrays[ROLE_A], offer, &product->a);
  add_stack(job, ROLE_B, &arrays[ROLE_B], offer, &product->b);
  if (product->c.data) add_stack(job, ROLE_C, &arrays[ROLE_C], offer, &product->c);
  add_stack(job, ROLE_OUT, &arrays[ROLE_OUT], offer, &product->out);
  arrays[ROLE_A].view.flags = product->a_flags, arrays[ROLE_B].view.flags = product->b_flags;
  read_factor(&job->alpha, product->alpha, type);
  read_factor(&job->beta, product->beta, type);
  job->product.types = types_choose(&(GivenTypes){.a = type,
                                                  .b = type,
                                                  .c = TYPE_NONE,
                                                  .out = type,
                                                  .out_dtype = TYPE_NONE,
                                                  .value = TYPE_NONE,
                                                  .integer = TYPE_NONE});
}

static Verdict after_failure(Status status) {
  if (status == STATUS_RAISED) settings.postpone_exception();
  return status == STATUS_CUDA_ERROR && driver_finds_no_gpu() ? DECLINED_WITHOUT_GPU : DECLINED_FAILED;
}

static Verdict run_at(Job *job, int where) {
  job->options.where = where;
  const Status status = run_gemm(job);
  return status != STATUS_OK ? after_failure(status) : where == RUN_ON_CPU ? TAKEN_ON_CPU : TAKEN_ON_GPU;
}

static Verdict offer_to_gpu(Job *job, double further_seconds) {
  if (settings.where == RUN_ON_CPU) return DECLINED_WITHOUT_GPU;
  // Such a thread's program is parallel already, and may hold the GIL while it waits for the thread.
  if (!settings.is_pythons_thread()) return DECLINED_FOREIGN_THREAD;
  static const Verdict verdicts[] = {[GPU_WINS] = TAKEN_ON_GPU,
                                     [GPU_LOSES] = DECLINED_NO_FASTER,
                                     [GPU_NOT_WORTH_STARTING] = DECLINED_TOO_EARLY};
  Contest contest = GPU_LOSES;
  const Status status = run_if_gpu_wins(&contest, job, further_seconds);
  return status == STATUS_OK ? verdicts[contest] : after_failure(status);
}

// Not inlined, so that the stack is checked before it holds a Job.
OUT_OF_LINE Verdict offer_to_engine(const Offer *offer, const HostProduct *product) {
  fexcept_t flags;  // NumPy would turn those that cgemm raises into warnings.
  (void)fegetexceptflag(&flags, FE_ALL_EXCEPT);
  threads_limit(host_threads());
  Job job;
  Array arrays[ROLE_C + 1];
  describe(&job, arrays, offer, product);
  Verdict verdict =
      settings.is_forced ? run_at(&job, settings.where) : offer_to_gpu(&job, product->further_seconds);
  if (verdict > TAKEN_ON_GPU && product->wins_on_cpu) verdict = run_at(&job, RUN_ON_CPU);
  threads_limit(0);
  (void)fesetexceptflag(&flags, FE_ALL_EXCEPT);
  return verdict;
}

Verdict host_offer(const Offer *offer, const HostProduct *product) {
  return settings.stack_has_room() ? offer_to_engine(offer, product) : DECLINED_NO_STACK;
}
