// A plan's steps on a GPU: finding their kernels, and launching them. The device's context must be current.
#pragma once
#include "cuda/compiler.h"
#include "cuda/plan/plan.h"

// The steps have their definitions. Unless `complete`, some functions are NULL.
Status steps_load(CUfunction *functions, bool *complete, const Device *device, const Step *steps, int count,
                  Urgency urgency);

Status steps_launch(const Device *device, CUstream stream, Step *steps, const CUfunction *functions,
                    int count);
