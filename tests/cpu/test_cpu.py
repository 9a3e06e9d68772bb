"""What is particular to the CPU: instruction sets, the thread pool, triangles, slices and scratch memory."""

import ctypes
import functools
import hashlib
import itertools
import os
import platform
import re
import resource
import shutil
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support import CPU, ROOT, assert_product, draw, operands, run_python
from support.quantized import FORMATS, draw_quantized

import cgemm

KERNELS = ["cpu_packed", "cpu_direct", "cpu_dot"]
gemm = functools.partial(cgemm.gemm, device="cpu")


def in_new_process(function, **environment):
    return run_python("-c", f"import {__name__} as tests; tests.{function.__name__}()", **environment)


def multiply_every_way():
    cpu = CPU()
    floats = [(t, t, None) for t in ("bfloat16", "float16", "float32", "float64", "complex64", "complex128")]
    integers = [(t, t, None) for t in ("bool", "int16", "int32", "int64")] + [("uint16", "int16", "int64")]
    bytes_ = [(a, b, "int32") for a in ("int8", "uint8", "bool") for b in ("int8", "uint8")]
    for a_type, b_type, out_dtype in floats + integers + bytes_:
        for (m, n, k), layout in [((29, 83, 45), "nn"), ((53, 70, 131), "tt"), ((7, 65, 801), "nt")]:
            a, b = operands(m, n, k, a_type, b_type, layout=layout)
            for kernel in KERNELS:
                cpu.check(a, b, out_dtype=out_dtype, kernel=kernel)
    for dtype, _, _ in floats[2:] + integers[2:4]:  # A vector has microkernels of its own.
        for (n, k), layout in [
            ((1, 3), "nt"),
            ((1, 203), "nt"),
            ((3, 21), "nn"),
            ((83, 1045), "nn"),
            ((83, 3), "nt"),
            *(((thin, 1099), "nn") for thin in (1, 2, 3, 4)),
            *(((4099, thin), "nt") for thin in range(2, 10)),
        ]:
            for kernel in KERNELS[1:]:
                cpu.check(*operands(1, n, k, dtype, layout=layout), kernel=kernel)
        cpu.check(*operands(1, 1, 2051, dtype, step=3), kernel="cpu_direct")
    a, b = operands(20, 37, 9, "float32", values="whole")
    np.testing.assert_array_equal(
        gemm(a, b, 2, 3, b[0], epilogue="relu"), np.maximum(2 * a @ b + 3 * b[0], 0)
    )
    decode_every_format()


def decode_every_format():
    for format, zeros in [*((format, None) for format in FORMATS), ("int4", "uint8"), ("int8", "float32")]:
        for rows, width in (1, 8), (1, 32), (2, 48), (5, 128), (1, 1000):
            w, elements = draw_quantized((9, 550), format, (1, width), zeros=zeros)
            x = draw((rows, 550), "float32")
            assert_product(gemm(x, w.T, kernel="cpu_decode"), x, elements.T.astype("float32"))
    codes = np.diag(np.arange(256, dtype="uint8")).view("float8_e4m3fn")  # With subnormals and NaN.
    w = cgemm.Quantized(codes, np.ones((256, 1), "float32"), format="float8_e4m3fn", block=(1, 256))
    found = gemm(np.ones(256, "float32"), w.T, kernel="cpu_decode")
    np.testing.assert_array_equal(found, np.diag(codes).astype("float32"))
    least = np.full(256, 2.0**-149, "float32")  # A large scale brings its products back into range.
    w = cgemm.Quantized(codes, np.full((256, 1), 2.0**100, "float32"), format="float8_e4m3fn", block=(1, 256))
    np.testing.assert_array_equal(gemm(least, w.T, kernel="cpu_decode"), found * 2.0**-49)
    halves, scales = np.full((2, 128), 0x11, "uint8"), np.full((2, 8), 127 + 100, "uint8")
    w = cgemm.Quantized(halves, scales, format="float4_e2m1fn", block=(1, 32))
    np.testing.assert_array_equal(gemm(least, w.T, kernel="cpu_decode"), [128 * 2.0**-49] * 2)


def print_complaint():
    with pytest.raises(ValueError, match="CGEMM_CPU_ISA is 'abacus'") as error:
        gemm(np.eye(2), np.eye(2))
    print(error.value)


@functools.cache
def instruction_sets():
    """The message about an unknown one lists those present."""
    return re.findall(r"'(\w+)'", in_new_process(print_complaint, CGEMM_CPU_ISA="abacus"))[1:]


@pytest.mark.parametrize(
    "name", ["portable", "avx2", "avx2_vnni", "avx512", "avx512_vnni", "avx512_bf16", "amx"]
)
def test_each_instruction_set(name):
    assert "portable" in instruction_sets()
    if name not in instruction_sets():
        pytest.skip(f"this processor has no {name}")
    in_new_process(multiply_every_way, CGEMM_CPU_ISA=name, CGEMM_NUM_THREADS=3)


@pytest.mark.skipif(
    not (shutil.which("aarch64-linux-gnu-gcc") and shutil.which("qemu-aarch64")),
    reason="needs aarch64-linux-gnu-gcc and qemu-aarch64",
)
def test_arm_under_an_emulator(tmp_path):
    names = "cores", "problem", "reduction", "status", "tensor_view", "threads"
    core = [ROOT / f"csrc/core/{name}.c" for name in names]
    sources = [ROOT / "tests/cpu/cpu_check.c", *core, *ROOT.glob("csrc/cpu/*.c")]
    flags = ["-std=gnu11", "-O1", "-ffp-contract=off", "-Wall", "-Wextra", "-Werror", "-static", "-pthread"]
    program = tmp_path / "cpu_check"
    subprocess.run(
        ["aarch64-linux-gnu-gcc", *flags, f"-I{ROOT}/csrc", *sources, "-lm", "-o", program], check=True
    )
    report = subprocess.run(
        ["qemu-aarch64", program, "500"],
        env={"CGEMM_NUM_THREADS": "3", "PATH": os.environ["PATH"]},
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    assert (report.returncode, report.stdout) == (0, "portable: 500 products, 0 failures\n")


def print_fingerprints():
    """One shape for each way of sharing work out: tiles, slices, vectors, batches and triangles."""
    shapes = [(301, 523, 410), (30, 50, 20_001), (1, 1030, 1500), (1501, 1, 1030), (1, 1, 300_001)]
    pairs = [operands(*shape, dtype) for shape in shapes for dtype in ("float32", "complex128")]
    pairs += [operands(5, 7, 9, "float64", batch=(3001,)), operands(200, 300, 500, "float16", layout="tn")]
    pairs += [(x, x.T) for x in (draw((403, 500), "float32"), draw((101, 9000), "complex64"))]
    for a, b in pairs:
        epilogue = None if a.dtype.kind == "c" else "gelu"
        print(hashlib.sha256(gemm(a, b).tobytes() + gemm(a, b, 0.1, epilogue=epilogue).tobytes()).hexdigest())


def test_every_thread_count_gives_the_same_bits():
    first, *others = (in_new_process(print_fingerprints, CGEMM_NUM_THREADS=n) for n in (1, 2, 7, 32))
    assert others == [first] * 3


def multiply_rounding_upwards():
    a, b = operands(600, 600, 600, "float32")
    nearest = gemm(a, b)  # The helpers start, rounding to nearest.
    assert (
        ctypes.CDLL("libm.so.6").fesetround({"x86_64": 0x800, "aarch64": 0x400000}[platform.machine()]) == 0
    )
    upwards = gemm(a, b)
    assert upwards.tobytes() != nearest.tobytes()
    print(hashlib.sha256(upwards.tobytes()).hexdigest())


def test_helpers_round_as_the_caller_does():
    alone, helped = (in_new_process(multiply_rounding_upwards, CGEMM_NUM_THREADS=n) for n in (1, 4))
    assert alone == helped


def helper_states():
    """Each helper's state and the CPU time that it has used."""
    lines = [(task / "stat").read_text().split() for task in Path("/proc/self/task").iterdir()]
    return [(line[2], line[13], line[14]) for line in lines if line[1] == "(cgemm)"]


def wait_until_helpers_sleep(count):
    deadline = time.monotonic() + 20
    while [state[0] for state in helper_states()] != ["S"] * count:
        assert time.monotonic() < deadline, helper_states()
        time.sleep(0.01)


def start_and_leave_the_pool():
    gemm(np.ones((8, 8)), np.ones((8, 8)))
    assert helper_states() == []
    gemm(np.ones((400, 400)), np.ones((400, 400)))
    wait_until_helpers_sleep(2)
    before = helper_states()
    time.sleep(0.2)
    assert helper_states() == before


@pytest.mark.parametrize(("ours", "openmp"), [("3", "5"), ("", "3,2"), ("none", "3")])
def test_the_pool_starts_when_needed_and_sleeps_when_idle(ours, openmp):
    in_new_process(start_and_leave_the_pool, CGEMM_NUM_THREADS=ours, OMP_NUM_THREADS=openmp)


def print_huge_mappings():
    a, b = operands(300, 300, 300, "float32", layout="tt")
    for calls in 0, 1, 200, 200:
        for _ in range(calls):
            cgemm.gemm(a, b, device="cpu")
        print(len(re.findall(r"VmFlags:.* hg", Path("/proc/self/smaps").read_text())))


@pytest.mark.skipif(not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="needs huge pages")
def test_scratch_moves_to_huge_pages_once_it_is_well_used():
    first, *later = map(int, in_new_process(print_huge_mappings, CGEMM_NUM_THREADS=1).split())
    assert [count - first for count in later] == [0, 1, 1]


def resize_the_pool():
    import threadpoolctl

    def size():
        (pool,) = (pool for pool in threadpoolctl.threadpool_info() if pool["internal_api"] == "cgemm")
        return pool["num_threads"]

    x = np.ones((400, 400))
    with threadpoolctl.threadpool_limits(1, "blas"):
        cgemm.gemm(x, x.copy(), device="cpu")
        assert (size(), helper_states()) == (1, [])
    assert size() == 3
    with threadpoolctl.threadpool_limits(5):
        cgemm.gemm(x, x.copy(), device="cpu")
        wait_until_helpers_sleep(4)
        if (child := os.fork()) == 0:
            os._exit(size())
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 5


@pytest.mark.parametrize("first", ["threadpoolctl", "cgemm"])
def test_threadpoolctl_resizes_the_pool(first):
    pytest.importorskip("threadpoolctl")
    run_python("-c", f"import {first}, {__name__} as tests; tests.resize_the_pool()", CGEMM_NUM_THREADS=3)


def fork_while_multiplying():
    a, b = operands(200, 200, 200, "float32", values="whole")
    expected, done = gemm(a, b), threading.Event()

    def keep_the_pool_busy():
        while not done.is_set():
            gemm(a, b)

    threading.Thread(target=keep_the_pool_busy, daemon=True).start()
    for _ in range(5):
        if (child := os.fork()) == 0:
            try:
                right = np.array_equal(gemm(a, b), expected)
                wait_until_helpers_sleep(2)
                os._exit(0 if right else 1)
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0
    done.set()


def test_a_child_forked_in_mid_product_gets_its_own_helpers():
    in_new_process(fork_while_multiplying, CGEMM_NUM_THREADS=3, timeout=120)


def multiply_from_many_threads():
    def repeat(seed):
        a, b = operands(90 + 7 * seed, 130, 100 + 900 * (seed % 2), "float32", values="whole", seed=seed)
        results = {gemm(a, b).tobytes() for _ in range(100)}
        assert results == {(a @ b + 0.0).tobytes()}

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(repeat, range(6)))


def test_callers_share_the_pool():
    in_new_process(multiply_from_many_threads, CGEMM_NUM_THREADS=4, timeout=120)


def interrupt_and_go_on():
    a = np.broadcast_to(np.float32(1), (2048, 1 << 25))
    sent = []

    def press_control_c():
        sent.append(time.monotonic())
        os.kill(os.getpid(), signal.SIGINT)

    threading.Timer(0.2, press_control_c).start()
    with pytest.raises(KeyboardInterrupt):
        gemm(a, a[1:].T)
    assert time.monotonic() - sent[0] < 2
    CPU().check(*operands(300, 310, 320, "float32"))


def test_control_c_stops_a_long_product():
    in_new_process(interrupt_and_go_on, CGEMM_NUM_THREADS=3)


def run_out_of_memory():
    packed, sliced = operands(200, 200, 200, "float16"), operands(64, 64, 1 << 16, "float32")
    usual = resource.getrlimit(resource.RLIMIT_AS)
    for (a, b), wanted in [(packed, "scratch memory"), (sliced, "partial sums")]:
        out = np.empty((len(a), len(a)), a.dtype)
        pages = int(Path("/proc/self/statm").read_text().split()[0])
        resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + (1 << 18), usual[1]))
        with pytest.raises(MemoryError, match=wanted):
            gemm(a, b, out=out)
        resource.setrlimit(resource.RLIMIT_AS, usual)
        assert_product(gemm(a, b, out=out), a, b)


def test_a_failed_allocation_leaves_the_next_call_working():
    # With this threshold, a large block always needs new address space.
    in_new_process(run_out_of_memory, CGEMM_NUM_THREADS=1, MALLOC_MMAP_THRESHOLD_=1 << 16)


def test_a_progress_callback_may_multiply():
    a, b = (np.broadcast_to(np.float32(1), shape) for shape in [(100, 2**40), (2**40, 100)])
    x, y = operands(200, 200, 200, "float16")

    def multiply_and_stop(done, total):
        if done:
            assert_product(gemm(x, y), x, y)
            raise InterruptedError

    with pytest.raises(InterruptedError):
        gemm(a, b, progress=multiply_and_stop)


@pytest.mark.parametrize("dtype", ["float32", "complex64", "int8"])
@pytest.mark.parametrize(("m", "k"), [(13, 40), (49, 30), (41, 3000), (97, 500), (530, 70), (150, 5000)])
@pytest.mark.parametrize("order", "CF")
def test_a_triangle_is_mirrored_before_the_epilogue(cpu, dtype, m, k, order):
    x, c = np.asarray(draw((m, k), dtype), order=order), draw((m, m), dtype, seed=1)
    for kernel in KERNELS:
        gram = cpu.gemm(x, x.T, kernel=kernel)
        np.testing.assert_array_equal(gram, gram.T)
        cpu.check(x, x.T, 2, 3, (out := c.copy()), out=out, kernel=kernel)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("values", ["normal", "uniform"])
def test_float32_keeps_its_accuracy_at_the_greatest_depth(cpu, kernel, values):
    cpu.check(
        *operands(2, 130 if kernel == "cpu_direct" else 20, 2**16, "float32", values=values),
        kernel=kernel,
        bound="typical",
    )


@pytest.mark.parametrize("dtype", ["float16", "int8", "complex64"])
@pytest.mark.parametrize("c_shape", [(700, 3, 5), (5,), (3, 5), (700, 1, 1)])
def test_small_matrices_are_stacked_only_where_strides_allow(cpu, dtype, c_shape):
    for placement in [{}, {"pad": 1}, {"layout": "tt"}]:
        a, b = operands(3, 5, 4, dtype, batch=(700,), **placement)
        cpu.check(a, b, 2, 3, draw(c_shape, dtype))


@pytest.mark.parametrize("kernel", KERNELS[1:])
@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (1, 1, 9), (1, 5, 20), (3, 1, 4), (3, 5, 1), (2, 6, 7)], ids=str
)
def test_vectors_are_stacked_too(cpu, kernel, shape):
    for placement in [{}, {"pad": 1}, {"layout": "nt"}, {"flip": (0,)}]:
        a, b = operands(*shape, "float16", batch=(2500,), **placement)
        cpu.check(a, b, 2, 3, draw((2500, 1, 1), "float16"), kernel=kernel)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_edge_of_a_transpose_and_of_a_fragment(dtype):
    for n, k in itertools.product([*range(1, 20), 33, 70, 90], repeat=2):
        a, b = operands(1 + (n + k) % 14, n, k, dtype, layout="nt", values="whole", pad=n % 2)
        for kernel in KERNELS[1:]:
            np.testing.assert_array_equal(gemm(a, b, kernel=kernel), a @ b)


def test_a_remembered_plan_serves_only_its_own_product():
    x, y, c = (draw((60, 60), "float64", values="whole", seed=seed) for seed in range(3))
    for _ in range(2):
        np.testing.assert_array_equal(gemm(x, x.T), x @ x.T)
        np.testing.assert_array_equal(gemm(x, y.T), x @ y.T)
        np.testing.assert_array_equal(gemm(x, y, c=c, out=np.empty_like(c)), x @ y + c)
        np.testing.assert_array_equal(gemm(x, y, c=(out := c.copy()), out=out), x @ y + c)
        np.testing.assert_array_equal(gemm(x, y.astype(">f8")), x @ y)
        assert [cgemm.explain(x, y, device="cpu", kernel=name).kernel for name in KERNELS] == KERNELS


def test_the_extremes_of_narrow_integers(cpu):
    for a_type, b_type in [("int8", "int8"), ("uint8", "uint8"), ("int8", "uint8"), ("int16", "int16")]:
        a = np.resize([np.iinfo(a_type).min, np.iinfo(a_type).max], (20, 1)).repeat(999, 1).astype(a_type)
        b = np.resize([np.iinfo(b_type).min, np.iinfo(b_type).max], (1, 70)).repeat(999, 0).astype(b_type)
        for out_dtype in ("int16", "int32", "int64"):
            cpu.check(a, b, out_dtype=out_dtype, kernel="cpu_packed")


def test_workspace_does_not_grow_with_the_matrices():
    def workspace(m, n, k):
        a, b = (np.broadcast_to(np.float16(1), shape) for shape in [(m, k), (k, n)])
        return cgemm.explain(a, b, device="cpu").workspace_bytes

    assert workspace(10**6, 10**6 + 1, 10**6) == workspace(10**4, 10**4 + 1, 10**4)
    assert workspace(300, 301, 10**12) <= workspace(10**4, 10**4 + 1, 10**4) + 16 * 2**20
    assert cgemm.explain(np.eye(8), np.ones((8, 8)), device="cpu").workspace_bytes == 0
