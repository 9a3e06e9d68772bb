// Settings under measurement, read from the environment when KNOBS is set.
#pragma once
#include <stdlib.h>

static inline int knob(const char *name, int usual) {
  static int enabled = -1;
  if (enabled < 0) enabled = getenv("KNOBS") != NULL;
  const char *text = enabled ? getenv(name) : NULL;
  return text ? (int)strtol(text, NULL, 10) : usual;
}
#define KNOB(name, usual) knob("KNOB_" name, usual)
