// How failure travels: a code is returned, and its message waits in the failing thread.
#pragma once

typedef enum {
  STATUS_OK,
  STATUS_VALUE_ERROR,
  STATUS_TYPE_ERROR,
  STATUS_MEMORY_ERROR,
  STATUS_CUDA_ERROR,
  STATUS_RAISED,  // A callback failed and holds its own error, such as KeyboardInterrupt.
} Status;

// Records a message for users and returns `status`. The arguments may include status_message().
Status fail(Status status, const char *format, ...) __attribute__((format(printf, 2, 3), warn_unused_result));

// This thread's latest message.
const char *status_message(void);

#define TRY(call)                         \
  do {                                    \
    const Status tried = (call);          \
    if (tried != STATUS_OK) return tried; \
  } while (0)
