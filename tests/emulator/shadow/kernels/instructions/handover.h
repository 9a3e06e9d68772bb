// The host's version of kernels/instructions/handover.h.
#pragma once
#include "kernels/instructions/barrier.h"

#define mark_set emulator_mark_set
#define mark_await emulator_mark_await
#define marked_load emulator_bulk_load
