// The scheduler: tiles to threads.
#pragma once
#include "core/monitor.h"
#include "cpu/plan.h"

// `problem` is already transposed, if the plan says so.
Status schedule_and_run(const Problem *problem, const CpuPlan *plan, const Monitor *monitor);
