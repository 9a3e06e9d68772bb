// The compiler's paths, for calls from XLA. The locator would take the GIL, which a thread that waits for
// XLA may hold.
#pragma once
#include "core/platform.h"
#include "cuda/locator.h"

// Set while this thread runs a custom call. The locator must then answer with paths_recall.
extern _Thread_local bool paths_must_be_recalled;

// Asks the locator all that it can be asked, unless that has been done, and keeps the answers.
Status paths_remember(void);

// A Locator.
Status paths_recall(char *path, size_t capacity, const char *what);
