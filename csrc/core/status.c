#include "core/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char message[4096];

Status fail(Status status, const char *format, ...) {
  char text[sizeof message];  // The arguments may point into the old message.
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  memcpy(message, text, strlen(text) + 1);
  return status;
}

const char *status_message(void) {
  return message;
}
