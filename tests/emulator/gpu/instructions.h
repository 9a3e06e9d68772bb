// The instructions that need the emulator's help. The shadow headers call these from a kernel's threads.
#pragma once
#include "core/element_type.h"

typedef struct {
  int thread, threads, block, blocks;
  char *shared;
} Place;

// Of the thread that is running.
extern const Place *emulator_place;

// Ends the launch with this message.
void emulator_fault(const char *format, ...) __attribute__((format(printf, 1, 2)));

uint32_t emulator_shared_address(const void *pointer, int bytes, int alignment);
bool emulator_block_any(bool vote);
void emulator_warpgroup_synchronize(void);
void emulator_cluster_synchronize(void);
uint32_t emulator_ballot(bool vote);
uint32_t emulator_shuffle(uint32_t value, int lane);
void emulator_follow_previous_kernel(void);
void emulator_require_followed(void);
void emulator_set_registers(int count, bool claiming);

void emulator_async_copy(char *destination, const char *source, int bytes, int valid_bytes);
void emulator_async_copy_commit(void);
void emulator_async_copy_wait(int groups);

void emulator_barrier_initialize(uint64_t *barrier, int arrivals);
void emulator_barrier_wait(uint64_t *barrier, uint32_t parity);
// `rank` is a block of the cluster, or -1 for this one.
void emulator_barrier_arrive(uint64_t *barrier, int rank, int expected_bytes);
void emulator_barrier_arrive_after_copies(uint64_t *barrier);
void emulator_cluster_send(void *destination, const void *value, int bytes, uint64_t *barrier, int rank);
void emulator_turn(int warpgroup, bool waiting);

void emulator_mark_set(uint64_t *place, uint64_t mark);
void emulator_mark_await(const uint64_t *place, uint64_t mark);

void emulator_bulk_load(char *destination, const char *source, int bytes, uint64_t *barrier);
void emulator_tensor_load(char *destination, const void *map, const int *at, int rank, uint64_t *barrier,
                          bool shared, int ranks);
void emulator_tensor_store(const void *map, const int *at, int rank, const char *source);
void emulator_tensor_store_wait(int stores);

void emulator_matrices_load(uint32_t *words, const char *row, bool transposed);
void emulator_matrices_store(char *row, const uint32_t *words, bool transposed);
void emulator_warp_multiply(void *sums, const void *a, const void *b, ElementType a_type, ElementType b_type);

typedef struct {
  void *sums;
  uint64_t descriptors[2];
  ElementType types[2];
  bool depth_major[2], keep;
  int columns;
  const char *held;  // The registers of a, if it has no descriptor.
} WarpgroupMultiply;

void emulator_warpgroup_begin(void);
void emulator_warpgroup_multiply(const WarpgroupMultiply *multiply);
void emulator_warpgroup_commit(void);
void emulator_warpgroup_wait(int groups);
