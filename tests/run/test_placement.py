"""Where host products run, and what users are told when the GPU cannot be used."""

import os
import sys
import threading
import time
import warnings
from importlib.metadata import distributions
from pathlib import Path

import emulator
import numpy as np
import pytest
from support import operands, run_python
from support.machines import call_emulated, call_in_process, on_both_gpus

import cgemm
from cgemm._machine import info, locate

FULL_SIZE = {"EMULATOR_MULTIPROCESSORS": 132}


def device_for(m, n, k, dtype=np.float32, **options):
    return cgemm.explain(np.empty((m, k), dtype), np.empty((k, n), dtype), **options).device


def multiply_small():
    for size in (4, 32, 128):
        a, b = operands(size, size, size, np.float32, values="whole")
        np.testing.assert_array_equal(cgemm.gemm(a, b), a @ b)
    cgemm.release_memory()
    assert "libcuda" not in Path("/proc/self/maps").read_text()
    assert "cuda.pathfinder" not in sys.modules


@on_both_gpus
def test_a_small_product_never_starts_cuda(call):
    call(multiply_small)


def choose():
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])  # So that one product pays for the start.
    assert device_for(8192, 8192, 8192) == "cuda:0"
    assert device_for(8192, 8192, 8192, memory_limit=100) == "cpu"
    assert device_for(8192, 8192, 8192, device="cpu") == "cpu"
    assert device_for(4, 4, 4, device="cuda") == "cuda:0"
    for device, size in (("cpu", 8192), ("cuda:0", 4)):
        x = np.empty((size, size), np.float32)
        assert device_for(size, size, size, kernel=cgemm.explain(x, x, device=device).kernel) == device


@on_both_gpus
def test_large_products_go_to_the_gpu_unless_told_otherwise(call):
    call(choose, **FULL_SIZE)


def pay_for_the_start():
    """Prints the number of the product that moves."""
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    a, b = np.ones((2, 1200, 1200), np.float32)
    assert {cgemm.explain(a, b).device for _ in range(500)} == {"cpu"}
    for _ in range(3):
        cgemm.gemm(a, b, device="cpu")
    count = 0
    while count < 100 and cgemm.explain(a, b).device == "cpu":
        assert "libcuda" not in Path("/proc/self/maps").read_text()
        cgemm.gemm(a, b)
        count += 1
    assert emulator.usage()["launches"] == 0
    cgemm.gemm(a, b)
    assert emulator.usage()["launches"] > 0
    print(count)


def test_products_move_once_they_have_paid_for_the_start_and_always_at_the_same_call():
    (count,) = {int(call_emulated(pay_for_the_start, **FULL_SIZE, EMULATOR_SKIP_KERNELS=1)) for _ in range(2)}
    assert 1 < count < 100


def use_the_gpu_anyway():
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    assert device_for(1200, 1200, 1200) == "cpu"
    cgemm.to_device(np.zeros(1))
    assert device_for(1200, 1200, 1200) == "cuda:0"


@on_both_gpus
def test_a_gpu_that_is_in_use_has_no_start_to_pay_for(call):
    call(use_the_gpu_anyway, **FULL_SIZE)


def choose_with_few_cpus():
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    for shape in (8192, 1, 8192), (1, 8192, 8192), (1, 1, 2**26), (10**6, 1, 3), (10**6, 3, 3):
        assert device_for(*shape) == "cpu", shape
    stack = np.empty((100_000, 4, 4), np.float32)
    assert cgemm.explain(stack, np.empty_like(stack)).device == "cpu"


def test_what_costs_more_to_copy_than_to_multiply_stays_on_the_cpu():
    call_emulated(choose_with_few_cpus, **FULL_SIZE)


def choose_on_a_small_card():
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # So that any machine is a fair rival.
    assert device_for(8192, 8192, 8192, np.float16) == "cuda:0"
    assert device_for(8192, 8192, 8192, np.float64, precision="native") == "cpu"


def test_a_small_cards_float64_loses_to_the_cpu():
    call_emulated(choose_on_a_small_card, EMULATOR_GPU="t4", EMULATOR_MULTIPROCESSORS=1)


def fall_back(reason, expected_warnings):
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # So that a few products pay for the start.
    a, b = operands(2048, 2048, 2048, np.float64, values="whole")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(5):
            np.testing.assert_array_equal(cgemm.gemm(a, b)[:8], a[:8] @ b)
    assert [(w.category, reason in str(w.message)) for w in caught] == [
        (RuntimeWarning, True)
    ] * expected_warnings
    with pytest.raises(cgemm.CudaError, match=reason):
        cgemm.gemm(a, b, device="cuda")


def test_no_gpu_means_the_cpu_silently():
    call_in_process(fall_back, "NVIDIA driver", 0, CUDA_VISIBLE_DEVICES="")
    call_emulated(fall_back, "finds no GPU", 0, EMULATOR_DEVICES=0)


UNUSABLE = {
    "too old": {"EMULATOR_DRIVER_VERSION": 11080},
    "Turing": {"EMULATOR_ARCHITECTURE": 70},
    "no usable NVRTC": {"EMULATOR_NVRTC": "/nonexistent/libnvrtc.so"},
    "needs 12.6 or later": {"EMULATOR_NVRTC_MINOR": 5},
}


@pytest.mark.parametrize("reason", UNUSABLE)
def test_an_unusable_gpu_gives_one_warning_that_says_why(reason):
    call_emulated(fall_back, reason, 1, **UNUSABLE[reason], **FULL_SIZE)


def fall_back_after_a_fault():
    cgemm.to_device(np.zeros(1))
    emulator.fail("cuStreamSynchronize", times=10**6, error=700)  # As after another library's bad address.
    fall_back("restart", 1)


def test_a_gpu_that_breaks_later_gives_one_warning_too():
    call_emulated(fall_back_after_a_fault, **FULL_SIZE)


@pytest.mark.parametrize("reason", UNUSABLE)
def test_info_says_why_too(reason):
    report = run_python("-m", "cgemm", "info", **emulator.environment(sanitize=False) | UNUSABLE[reason])
    assert reason in report
    assert "or the GPU" not in report


@pytest.mark.parametrize(
    ("model", "forced", "planned"), [("h100", "80", True), ("h100", "sm_75", True), ("a100", "90", False)]
)
def test_the_generation_can_be_forced_down_but_not_up(model, forced, planned):
    report = run_python(
        "-m", "cgemm", "info", **emulator.environment(model, sanitize=False), CGEMM_GPU_ARCH=forced
    )
    assert f"emulated {model}" in report
    assert "or the GPU" in report
    assert (f"planned as sm_{forced[-2:]}" in report) == planned


def test_an_older_driver_gets_the_nvrtc_that_it_can_run():
    if not any(distributions(name="nvidia-cuda-nvrtc-cu12")):
        pytest.skip("the CUDA 12 wheel of NVRTC is not installed")
    driver = {"LD_LIBRARY_PATH": emulator.environment(sanitize=False)["LD_LIBRARY_PATH"]}
    report = run_python("-m", "cgemm", "info", **driver, EMULATOR_DRIVER_VERSION=12040)
    assert "compiler: NVRTC 12." in report
    assert "libnvrtc.so.12" in report


@pytest.mark.parametrize(("architecture", "suffix"), [(88, ""), (110, ""), (120, "-cu12")])
def test_the_advice_names_a_wheel_that_has_the_gpu(architecture, suffix):
    variables = emulator.environment(sanitize=False) | {"EMULATOR_ARCHITECTURE": architecture}
    assert f"`pip install -U nvidia-cuda-nvrtc{suffix}`" in run_python("-m", "cgemm", "info", **variables)


def report_preferring(path):
    locate.preferred_nvrtc = lambda: path
    info.main()


@pytest.mark.parametrize(("architecture", "major"), [(90, 12), (88, 13), (110, 13)])
def test_an_unfit_nvrtc_is_passed_over_for_a_wheels(architecture, major):
    if not any(distributions(name="nvidia-cuda-nvrtc" + "-cu12" * (major == 12))):
        pytest.skip(f"the CUDA {major} wheel of NVRTC is not installed")
    emulated = emulator.environment(sanitize=False)
    report = call_in_process(
        report_preferring,
        emulated["EMULATOR_NVRTC"],
        LD_LIBRARY_PATH=emulated["LD_LIBRARY_PATH"],
        EMULATOR_NVRTC_MINOR=4,
        EMULATOR_ARCHITECTURE=architecture,
    )
    assert f"libnvrtc.so.{major}\n" in report


def launch_during_capture():
    x = cgemm.to_device(np.ones((8, 8), np.float32))
    os.environ["EMULATOR_CAPTURING"] = "1"
    product = cgemm.gemm(x, x, stream=2)
    del os.environ["EMULATOR_CAPTURING"]
    assert (product.numpy() == 8).all()


def test_a_graph_gets_an_ordinary_launch_from_an_older_driver():
    call_emulated(launch_during_capture, EMULATOR_DRIVER_VERSION=12020)


def print_float16_kernel():
    x = np.empty((4096, 4096), np.float16)
    print(cgemm.explain(x, x.copy(), device="cuda").kernel)


@pytest.mark.parametrize(
    ("name", "unit"),
    [
        ("NVIDIA GeForce GTX 1660 SUPER", "scalar"),
        ("NVIDIA GeForce MX450", "scalar"),
        ("Quadro T1000", "scalar"),
        ("NVIDIA T400 4GB", "scalar"),
        ("Tesla T4", "half"),
        ("NVIDIA TITAN RTX", "half"),
        ("NVIDIA GeForce RTX 2080 Ti", "half"),
    ],
)
def test_turing_cards_without_tensor_cores_are_known_by_name(name, unit):
    assert f"portable_{unit}" in call_emulated(print_float16_kernel, EMULATOR_GPU="t4", EMULATOR_NAME=name)


def refuse_the_generation():
    with pytest.raises(ValueError, match="CGEMM_GPU_ARCH is 'ampere'"):
        cgemm.to_device(np.zeros(1))


def test_an_unknown_generation_is_refused():
    call_emulated(refuse_the_generation, CGEMM_GPU_ARCH="ampere")


def multiply_on_the_gpu():
    a, b = operands(70, 90, 80, np.float32, values="whole")
    np.testing.assert_array_equal(cgemm.gemm(a, b, device="cuda"), a @ b)


def in_a_child(function):
    if (child := os.fork()) == 0:
        function()  # An exception ends the child with status 1.
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


def fork_before_and_after():
    cgemm.gemm(*operands(128, 128, 128, np.float32))
    in_a_child(multiply_on_the_gpu)
    multiply_on_the_gpu()
    inherited = [cgemm.to_device(np.ones(9))]

    def after():
        fall_back("forked", 1)
        with pytest.raises(cgemm.CudaError, match="spawn"):
            inherited[0].numpy()
        inherited.clear()
        cgemm.release_memory()

    in_a_child(after)
    multiply_on_the_gpu()
    assert inherited[0].numpy().sum() == 9


@on_both_gpus
def test_a_forked_child_uses_the_gpu_or_says_why_it_cannot(call):
    call(fork_before_and_after)


def exit_with_work_in_flight():
    a = np.lib.stride_tricks.sliding_window_view(np.zeros(1 << 26, np.float32), 1 << 25)[:2048]
    running = threading.Event()
    options = {
        "device": "cuda",
        "memory_limit": 1 << 26,
        "progress": lambda done, total: done and running.set(),
    }
    threading.Thread(target=cgemm.gemm, args=(a, a[1:].T), kwargs=options, daemon=True).start()
    assert running.wait(60)

    class Lingering:
        """Keeps the interpreter finalising until the product next asks for the GIL."""

        def __del__(self, sleep=time.sleep):
            sleep(0.3)

    sys.lingering, sys.kept = Lingering(), cgemm.to_device(np.ones(9))
    print("leaving")


@on_both_gpus
def test_the_interpreter_may_exit_with_work_in_flight(call):
    assert call(exit_with_work_in_flight, EMULATOR_SKIP_KERNELS=1, CGEMM_NUM_THREADS=8) == "leaving\n"
