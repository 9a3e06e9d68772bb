// A band of a product that ends in a reduction. Each block of sums is folded while it is in cache.
#pragma once
#include "core/monitor.h"
#include "cpu/plan.h"

Status cpu_reduce(const Problem *band, const CpuPlan *plan, const Monitor *monitor);

// The memory that it takes for its Partials.
int64_t cpu_tally_bytes(const Problem *band, const CpuPlan *plan);
