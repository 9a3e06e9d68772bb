#include "cuda/launch.h"

#include "cuda/stream.h"
#include "cuda/tensor_map.h"

Status steps_load(CUfunction *functions, bool *complete, const Device *device, const Step *steps, int count,
                  Urgency urgency) {
  Specialization kernels[PLAN_MOST_STEPS];
  for (int i = 0; i < count; i++) {
    // Launches of one kernel may ask for different amounts.
    const int shared_bytes = steps[i].shared_bytes ? device->hardware.block_shared_bytes : 0;
    kernels[i] = (Specialization){steps[i].name, steps[i].definitions, shared_bytes, steps[i].general, NULL};
  }
  TRY(compiler_load(device, kernels, count, urgency));
  *complete = true;
  for (int i = 0; i < count; i++) functions[i] = kernels[i].function, *complete &= functions[i] != NULL;
  return STATUS_OK;
}

// From Hopper on, every kernel waits for the one before it by itself, after its prologue. A graph can
// describe that only from CUDA 12.3.
static Status may_start_early(bool *may, const Device *device, CUstream stream) {
  bool capturing = false;
  *may = device->hardware.generation >= 90;
  if (*may && driver.version < 12030) TRY(stream_is_capturing(&capturing, stream));
  if (capturing) *may = false;
  return STATUS_OK;
}

static Status launch(CUstream stream, Step *step, CUfunction function, bool starts_early) {
  if (step->blocks > INT32_MAX)
    return fail(STATUS_VALUE_ERROR, "the result has too many elements for one GPU launch");
  for (int i = 0; i < MAP_COUNT; i++)
    if (step->maps[i].rank)
      TRY(tensor_map_encode(&STEP_PARAMETERS(step, HopperParameters)->maps[i], &step->maps[i]));

  CUlaunchAttribute attributes[2];
  unsigned count = 0;
  if (starts_early && !step->starts_late)
    attributes[count++] = (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                              .value.programmaticStreamSerializationAllowed = 1};
  if (step->cluster > 1)
    attributes[count++] = (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                              .value.clusterDim = {step->cluster, 1, 1}};
  const CUlaunchConfig configuration = {(unsigned)step->blocks, 1,      1,          step->threads, 1, 1,
                                        step->shared_bytes,     stream, attributes, count};
  void *parameters[] = {&step->parameters};
  return driver_check(driver.launch_kernel(&configuration, function, parameters, NULL), "launching a kernel");
}

Status steps_launch(const Device *device, CUstream stream, Step *steps, const CUfunction *functions,
                    int count) {
  bool starts_early;
  TRY(may_start_early(&starts_early, device, stream));
  for (int i = 0; i < count; i++) TRY(launch(stream, &steps[i], functions[i], starts_early));
  return STATUS_OK;
}
