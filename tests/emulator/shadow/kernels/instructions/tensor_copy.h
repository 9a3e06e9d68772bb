// The host's version of kernels/instructions/tensor_copy.h.
#pragma once
#include "kernels/instructions/barrier.h"
#include "kernels/parameters.h"

#define tensor_map_prefetch(map) ((void)(map))
#define tensor_load emulator_tensor_load
#define tensor_load_streamed(...) emulator_tensor_load(__VA_ARGS__, false, 0)
#define tensor_prefetch(map, at, rank) ((void)(map), (void)(at))
#define shared_writes_publish() ((void)0)
#define tensor_store(map, at, rank, source, streamed) emulator_tensor_store(map, at, rank, source)
#define TENSOR_STORE_WAIT emulator_tensor_store_wait
