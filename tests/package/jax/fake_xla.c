// Calls a handler as XLA's GPU runtime does: on a thread of its own, with a context, a stream and a pool.
#include <cuda.h>
#include <pthread.h>
#include <stdio.h>

#include "xla/interface.h"

enum { MOST_BUFFERS = 24, MISALIGNMENT = 16 };

// test_xla_interface.py has the same members.
typedef struct {
  XlaHandler *handler;
  XlaString description;
  int64_t device, pool_bytes, operand_count, result_count;
  int64_t *buffers;  // For each: its address, its rank and its sizes.
  int64_t allocations, held_bytes, errors, error_code;
  char message[2048];
} Launch;

struct XlaContext {
  Launch *launch;
  CUstream stream;
};

static Launch *running;

static XlaError *create_error(XlaCreateError *arguments) {
  running->errors++, running->error_code = arguments->code;
  (void)snprintf(running->message, sizeof running->message, "%s", arguments->message);
  return (XlaError *)running;
}

static void destroy_error(XlaDestroyError *arguments) {
  ((Launch *)arguments->error)->errors--;
}

static XlaError *refuse(const char *message) {
  return create_error(&(XlaCreateError){.message = message, .code = XLA_INTERNAL});
}

static XlaError *get_stream(XlaGetStream *arguments) {
  arguments->stream = arguments->context->stream;
  return NULL;
}

static XlaError *allocate(XlaAllocate *arguments) {
  Launch *launch = arguments->context->launch;
  CUdeviceptr address = 0;
  if (arguments->alignment > MISALIGNMENT) return refuse("too much alignment");
  if (launch->held_bytes + (int64_t)arguments->bytes > launch->pool_bytes) return refuse("the pool is full");
  if (cuMemAlloc(&address, arguments->bytes + MISALIGNMENT)) return refuse("the GPU is full");
  launch->allocations++, launch->held_bytes += (int64_t)arguments->bytes;
  arguments->data = (char *)address + MISALIGNMENT;
  return NULL;
}

static XlaError *deallocate(XlaDeallocate *arguments) {
  if (cuMemFree((CUdeviceptr)arguments->data - MISALIGNMENT)) return refuse("no such memory");
  arguments->context->launch->held_bytes -= (int64_t)arguments->bytes;
  return NULL;
}

static void call_handler(XlaContext *context) {
  static const XlaFunctions functions = {.create_error = create_error,
                                         .destroy_error = destroy_error,
                                         .get_stream = get_stream,
                                         .allocate = allocate,
                                         .deallocate = deallocate};
  Launch *launch = context->launch;
  XlaBuffer buffers[MOST_BUFFERS], *pointers[MOST_BUFFERS];
  int64_t *next = launch->buffers;
  for (int i = 0; i < launch->operand_count + launch->result_count; i++, next += 2 + next[1]) {
    buffers[i] = (XlaBuffer){.data = (void *)next[0], .rank = next[1], .sizes = next + 2};
    pointers[i] = &buffers[i];
  }
  (void)launch->handler(&(XlaFrame){
      .functions = &functions,
      .context = context,
      .stage = XLA_STAGE_EXECUTE,
      .operands = {.count = launch->operand_count, .buffers = pointers},
      .results = {.count = launch->result_count, .buffers = pointers + launch->operand_count},
      .attributes = {
          .count = 1, .kinds = (int[]){XLA_ATTRIBUTE_STRING}, .values = (void *[]){&launch->description}}});
}

static void *execute(void *launch) {
  XlaContext context = {launch, NULL};
  CUcontext given = NULL, left = NULL;
  if (cuDevicePrimaryCtxRetain(&given, (CUdevice)context.launch->device) || cuCtxSetCurrent(given) ||
      cuStreamCreate(&context.stream, CU_STREAM_NON_BLOCKING))
    return refuse("the GPU did not start");
  call_handler(&context);
  if (cuCtxGetCurrent(&left) || left != given) return refuse("the context has changed");
  if (cuStreamSynchronize(context.stream) || cuStreamDestroy(context.stream))
    return refuse("the work failed");
  return NULL;
}

// NOLINTNEXTLINE(misc-use-internal-linkage): the test finds it by name.
int fake_xla_run(Launch *launch) {
  pthread_t thread;
  running = launch;
  return pthread_create(&thread, NULL, execute, launch) || pthread_join(thread, NULL);
}
