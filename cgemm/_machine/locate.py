"""The paths that the kernel compiler needs. It asks for each on first use, so each imports what it needs."""

import os
from pathlib import Path


def preferred_nvrtc() -> str:
    """The NVRTC that the process has already loaded, else the newest one installed."""
    from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

    try:
        return str(load_nvidia_dynamic_lib("nvrtc").abs_path)
    except DynamicLibNotFoundError as error:  # Its message lists every folder searched.
        raise FileNotFoundError("cuda-pathfinder found none") from error


def nvrtc_12() -> str:
    """The CUDA 12 wheel's NVRTC, whose kernels run on drivers of both generations."""
    from importlib.metadata import distribution

    return str(distribution("nvidia-cuda-nvrtc-cu12").locate_file("nvidia/cuda_nvrtc/lib/libnvrtc.so.12"))


def nvrtc_13() -> str:
    """The CUDA 13 wheel's NVRTC, for a GPU that an NVRTC 12 in the process cannot compile for."""
    from importlib.metadata import distribution

    return str(distribution("nvidia-cuda-nvrtc").locate_file("nvidia/cu13/lib/libnvrtc.so.13"))


def cache_folder() -> str:
    """Where compiled kernels are kept. If this raises, they are compiled and not kept."""
    if chosen := os.environ.get("CGEMM_CACHE_DIR"):
        path = Path(chosen).expanduser()
    else:
        from platformdirs import user_cache_path

        path = user_cache_path("cgemm")
    path.mkdir(parents=True, exist_ok=True)
    return str(path)
