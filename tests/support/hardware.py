"""Real GPUs as the planner sees them, for `_cgemm._plan`."""


def described(generation, multiprocessors, shared_kib, float64_slowdown, gib, gigahertz, gigabytes_a_second):
    return {
        "generation": generation,
        "multiprocessors": multiprocessors,
        "block_shared_bytes": (shared_kib - (generation >= 80)) << 10,
        "multiprocessor_shared_bytes": shared_kib << 10,
        "float64_slowdown": float64_slowdown,
        "lacks_tensor_cores": False,
        "memory_bytes": gib << 30,
        "clock_hertz": gigahertz * 1e9,
        "memory_bandwidth": gigabytes_a_second * 1e9,
    }


HARDWARE = {
    "t4": described(75, 40, 64, 32, 15, 1.59, 320),
    "a100": described(80, 108, 164, 2, 40, 1.41, 1555),
    "rtx4090": described(89, 128, 100, 64, 24, 2.52, 1008),
    "h100": described(90, 132, 228, 2, 79, 1.98, 3352),
    "rtx5090": described(120, 170, 100, 64, 32, 2.41, 1792),
}

# Their code is that of a generation above, and only their rates differ.
GTX1660 = described(75, 22, 64, 32, 6, 1.785, 192) | {"lacks_tensor_cores": True}
B300 = described(103, 148, 228, 64, 268, 2.03, 7670)
