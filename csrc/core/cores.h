// The processor cores that this process may use. Nothing here is remembered.
#pragma once
#include <pthread.h>

// How many it can keep busy: those that it may run on, within its control groups' quota of time.
int cores_count(void);

// Lets new threads, which inherit their creator's affinity, run on all of them.
void cores_open_to(const pthread_t *threads, int count);
