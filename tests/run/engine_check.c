// Multiplies through the engine's header alone, with no interpreter, and checks against plain loops.
// Usage: engine_check case cpu|gpu cache_folder. The GPU is the emulator's.
#include <stdio.h>
#include <stdlib.h>

#include "run/run.h"

#define REQUIRE(condition) \
  if (!(condition)) return fail(STATUS_VALUE_ERROR, "line %d: %s is false", __LINE__, #condition)

// Small whole numbers make every sum exact. The result has a's shape, so that it can overlap a.
enum { M = 200, N = 136, K = N, ALPHA = 2, BETA = -3 };
static float a_values[M][K], b_values[K][N], c_values[N], out_values[M][N], expected[M][N];
static const char *cache_folder;

typedef struct {
  Array a, b, c, out;
  RunOptions options;
} Arguments;

static Status locate(char *path, size_t capacity, const char *what) {
  const char *found = strcmp(what, "cache_folder") == 0 ? cache_folder : getenv("EMULATOR_NVRTC");
  REQUIRE(found && (size_t)snprintf(path, capacity, "%s", found) < capacity);
  return STATUS_OK;
}

static void make_values(void) {
  uint32_t state = 1;
  float *const arrays[] = {*a_values, *b_values, c_values};
  const int counts[] = {M * K, K * N, N};
  for (int array = 0; array < COUNT_OF(arrays); array++)
    for (int i = 0; i < counts[array]; i++)
      arrays[array][i] = (float)((state = state * 1664525 + 1013904223) >> 28) - 8;
  for (int i = 0; i < M; i++)
    for (int j = 0; j < N; j++) {
      float sum = 0;
      for (int k = 0; k < K; k++) sum += a_values[i][k] * b_values[k][j];
      expected[i][j] = ALPHA * sum + BETA * c_values[j];
      out_values[i][j] = NAN;
    }
}

static Array host_matrix(const char *name, void *data, int64_t rows, int64_t columns) {
  return (Array){.name = name,
                 .device = ON_HOST,
                 .view = {.data = data,
                          .type = TYPE_FLOAT32,
                          .rank = 2,
                          .sizes = {rows, columns},
                          .strides = {columns * (int64_t)sizeof(float), sizeof(float)}}};
}

// The job points into the arguments, whose views the engine may change.
static void describe(Job *job, Arguments *arguments) {
  job_start(job);
  job->options = arguments->options;
  job->alpha = (Factor){.value = scalar_integer(ALPHA), .type = TYPE_INT64};
  job->beta = (Factor){.value = scalar_integer(BETA), .type = TYPE_INT64};
  job_add(job, ROLE_A, &arguments->a);
  job_add(job, ROLE_B, &arguments->b);
  job_add(job, ROLE_C, &arguments->c);
  job_add(job, ROLE_OUT, &arguments->out);
  job->product.types = types_choose(&(GivenTypes){.a = TYPE_FLOAT32,
                                                  .b = TYPE_FLOAT32,
                                                  .c = TYPE_FLOAT32,
                                                  .out = TYPE_FLOAT32,
                                                  .out_dtype = TYPE_NONE,
                                                  .scalars = KIND_INTEGER,
                                                  .value = TYPE_NONE,
                                                  .integer = TYPE_NONE});
}

static Status multiply(Arguments arguments) {
  Job job;
  describe(&job, &arguments);
  return run_gemm(&job);
}

// The memory that the product would take, where it was asked to run.
static Status workspace_of(int64_t *bytes, Arguments arguments) {
  static Explanation explanation;
  Job job;
  int device = ON_ANY_GPU;
  describe(&job, &arguments);
  TRY(job_locate(&job));
  TRY(job_check(&job));
  TRY(run_explain(&explanation, &device, &job, NULL));
  REQUIRE(device == (arguments.options.where == RUN_ON_CPU ? ON_HOST : 0));
  *bytes = explanation.workspace_bytes;
  return STATUS_OK;
}

static Status check(float result[M][N]) {
  for (int i = 0; i < M; i++)
    for (int j = 0; j < N; j++)
      if (result[i][j] != expected[i][j])
        return fail(STATUS_VALUE_ERROR, "(%d, %d) is %g, not %g", i, j, result[i][j], expected[i][j]);
  return STATUS_OK;
}

static Status host_arrays(Arguments arguments) {
  int64_t bytes = 0;
  TRY(workspace_of(&bytes, arguments));
  TRY(multiply(arguments));
  return check(out_values);
}

static Status streamed(Arguments arguments) {
  int64_t bytes = 0;
  arguments.options.memory_limit = (sizeof a_values + sizeof b_values + sizeof out_values) * 2 / 3;
  TRY(workspace_of(&bytes, arguments));
  REQUIRE(bytes > 0 && bytes <= arguments.options.memory_limit);
  TRY(multiply(arguments));
  return check(out_values);
}

// Row 0 of the result lands on the last row of a, which a product in place would not have read yet.
static void overlap_a(Arguments *arguments) {
  arguments->out = arguments->a, arguments->out.name = "out";
  arguments->out.view.data += (M - 1) * arguments->out.view.strides[0];
  arguments->out.view.strides[0] *= -1;
}

static Status download_and_check(const Array *out, const Queue *queue) {
  const Array result = host_matrix("the result", out_values, M, N);
  TRY(run_copy(&result.view, &out->view, queue ? COPY_DOWNLOAD : COPY_ON_HOST, queue, NULL));
  return check(out_values);
}

static Status overlapping(Arguments arguments) {
  overlap_a(&arguments);
  TRY(multiply(arguments));
  return download_and_check(&arguments.out, NULL);
}

static Status multiply_in_queue(Arguments arguments, Queue *queue, bool overlaps) {
  Array *const arrays[] = {&arguments.a, &arguments.b, &arguments.c, &arguments.out};
  TRY(queue_begin(queue));
  for (int i = 0; i < COUNT_OF(arrays); i++) {
    const TensorView host = arrays[i]->view;
    TRY(queue_borrow(&arrays[i]->view.data, queue, host.sizes[0] * host.strides[0]));
    TRY(run_copy(&arrays[i]->view, &host, COPY_UPLOAD, queue, NULL));
    arrays[i]->device = 0, arrays[i]->stream = queue->stream;
  }
  if (overlaps) overlap_a(&arguments);
  arguments.options.where = RUN_ANYWHERE;  // The arrays decide.
  TRY(multiply(arguments));
  return download_and_check(&arguments.out, queue);
}

static Status with_gpu_arrays(Arguments arguments, bool overlaps) {
  Queue queue;
  TRY(queue_open(&queue, 0, CU_STREAM_LEGACY, false));
  return queue_close(&queue, multiply_in_queue(arguments, &queue, overlaps));
}

static Status refused(Arguments arguments) {
  Arguments wrong = arguments;
  wrong.b.view.sizes[0]--;
  REQUIRE(multiply(wrong) == STATUS_VALUE_ERROR);
  REQUIRE(strstr(status_message(), "(135, 136)"));
  for (int i = 0; i < M; i++)
    for (int j = 0; j < N; j++) REQUIRE(isnan(out_values[i][j]));
  return host_arrays(arguments);
}

static Status run_case(const char *name, Arguments arguments) {
  if (strcmp(name, "host_arrays") == 0) return host_arrays(arguments);
  if (strcmp(name, "streamed") == 0) return streamed(arguments);
  if (strcmp(name, "overlapping") == 0) return overlapping(arguments);
  if (strcmp(name, "gpu_arrays") == 0) return with_gpu_arrays(arguments, false);
  if (strcmp(name, "overlapping_gpu_arrays") == 0) return with_gpu_arrays(arguments, true);
  if (strcmp(name, "refused") == 0) return refused(arguments);
  return fail(STATUS_VALUE_ERROR, "there is no case %s", name);
}

int main(int count, char **words) {
  if (count != 4) return 2;
  locator = locate, cache_folder = words[3];
  make_values();
  Arguments arguments = {host_matrix("a", a_values, M, K), host_matrix("b", b_values, K, N),
                         host_matrix("c", c_values, 1, N), host_matrix("out", out_values, M, N),
                         RUN_DEFAULTS};
  arguments.options.where = strcmp(words[2], "cpu") == 0 ? RUN_ON_CPU : 0;
  const Status status = run_case(words[1], arguments);
  if (status == STATUS_OK && run_release_memory() == STATUS_OK) return 0;
  (void)fprintf(stderr, "%s\n", status_message());
  return 1;
}
