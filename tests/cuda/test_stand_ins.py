"""A stand-in gives the best kernel's bits, and is there for every plain product of the common types.

On a real GPU every other test's products are compared with their stand-ins' too: see support/backends.py.
"""

import itertools
from pathlib import Path
from random import Random

import _cgemm
import numpy as np
import pytest
from support import draw, place
from support.candidates import methods, tiles_and_methods
from support.hardware import HARDWARE
from support.machines import call_emulated, call_in_process, on_both_gpus
from support.stand_ins import count, only_stand_ins

import cgemm
from cgemm._bench.plans import placeholder

COMMON_TYPES = ["bfloat16", "float16", "float32", "float64"]
KINDS = [*COMMON_TYPES, "float32:native", "float32:tf32", "float64:native", "complex64", "complex128"]
KINDS += ["float8_e4m3fn", "int8", "int32", "bool"]
SIZES = {
    "tiled": [(70, 200)] * 3,
    "long": [(1, 40), (1, 40), (700, 2500)],
    "short": [(30, 150)] * 2 + [(1, 8)],
}
SIZES |= {"gram": [(130, 200)] * 3, "large": [(500, 1500)] * 3}
EMULATED = [("float32", "gram"), ("bfloat16", "long"), ("float64:native", "short"), ("int8", "tiled")]


def compare_candidates(gpu, traits, a, b, *scaling, **options):
    gpu.proves_stand_ins, seen = True, set()
    for kernel in gpu.explain(a, b, *scaling, **options).candidates:
        if traits(kernel) - seen:
            seen |= traits(kernel)
            before = count("stand_ins")
            gpu.gemm(a, b, *scaling, kernel=kernel, **options)
            assert count("stand_ins") > before, f"{kernel} has no stand-in"


@pytest.mark.parametrize(
    ("kind", "sizes"),
    [
        pytest.param(*case, marks=[pytest.mark.small] * (case in EMULATED))
        for case in itertools.product(KINDS, SIZES)
    ],
)
def test_bits_do_not_depend_on_what_is_compiled(gpu, kind, sizes, request):
    dtype, _, precision = kind.partition(":")
    for seed in range(request.config.getoption("cases") or 1):
        random = Random(f"{kind} {sizes} {seed}")
        m, n, k = (random.randint(*limits) for limits in SIZES[sizes])
        a, b, c = (
            place(draw(shape, dtype, "normal", random.getrandbits(32)), random.choice("nt"))
            for shape in ((m, k), (k, n), (m, n))
        )
        scaling = random.choice([(), (3,), (1, 1, c[0]), (-3, 5, c)])
        b, scaling = (a.T, scaling[:1]) if sizes == "gram" else (b, scaling)
        traits = tiles_and_methods if sizes == "large" or request.config.getoption("thorough") else methods
        compare_candidates(gpu, traits, a, b, *scaling, precision=precision or None)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_nor_do_they_where_a_guard_refuses(gpu, dtype):
    a, b = draw((150, 200), dtype, "normal", 1), draw((200, 170), dtype, "normal", 2)
    a[[3, 77], 5], b[5] = 1e15, 0  # Those rows' sums are far below their largest terms.
    a[100, 8:] = 0
    compare_candidates(gpu, tiles_and_methods, a, b)


@pytest.mark.parametrize("dtype", ["bfloat16", pytest.param("float32", marks=pytest.mark.small), "float64"])
@pytest.mark.parametrize("k", [2, 32])
def test_nor_does_the_sign_of_a_sum_that_underflows(gpu, dtype, k):
    tiny = np.full((40, k), 1e-200 if dtype == "float64" else 1e-30).astype(dtype)
    compare_candidates(gpu, methods, tiny, -tiny.T)


def random_operand(random, shape, dtype):
    """Planning reads no element, so the pages are never touched."""
    transposed, step, pad = random.random() < 0.5, random.choice([1, 1, 1, 2]), random.choice([0, 0, 1, 8])
    *batch, rows, columns = (*shape[:-2], *shape[:-3:-1]) if transposed else shape
    array = np.empty((*batch, rows, columns * step + pad), dtype)[..., pad::step]
    return array.mT if transposed else array


def random_product(random, dtype):
    batch = random.choice([(), (), (), (12,), (2, 3)])
    m, n, k = (round(2 ** random.uniform(0, 10 if batch else 13)) * random.choice([1, 1, 2]) for _ in "mnk")
    a = random_operand(random, (*batch, m, k), dtype)
    b = a.mT if random.random() < 0.1 else random_operand(random, (*random.choice([batch, ()]), k, n), dtype)
    c = np.empty(random.choice([b.shape[-1:], (m, b.shape[-1])]), dtype)
    return a, b, *random.choice([(), (2,), (1, 1, c), (0.5, 2, c)])


@pytest.mark.parametrize("gpu_model", [name for name in HARDWARE if 80 <= HARDWARE[name]["generation"] <= 90])
@pytest.mark.parametrize("dtype", COMMON_TYPES)
def test_plain_products_need_only_installed_kernels(gpu_model, dtype):
    folder = Path(_cgemm.__file__).with_name("_cgemm_kernels")
    installed = b"".join(path.read_bytes() for path in folder.glob("*.kernel"))
    random, needed = Random(dtype), {}
    with only_stand_ins():
        for _ in range(3000):
            arguments = random_product(random, dtype)
            plan = _cgemm._plan(HARDWARE[gpu_model], *arguments)
            if plan["steps"][-1]["name"] != "general_finish":  # It would take too much of the GPU.
                assert arguments[0].shape[-2] * arguments[1].shape[-1] > 2**25
                continue
            for step in plan["steps"]:
                needed[step["name"], step["definitions"]] = plan["kernel"], *map(np.shape, arguments)
    assert not [(name, *use) for (name, text), use in needed.items() if text.encode() not in installed]


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("ending", [cgemm.logsumexp, lambda d: cgemm.topk(d, 2)], ids=["sum", "selection"])
def test_a_reduction_needs_three_kernels_of_its_own(dtype, ending):
    folder = Path(_cgemm.__file__).with_name("_cgemm_kernels")
    installed = b"".join(path.read_bytes() for path in folder.glob("*.kernel"))
    random, needed = Random(dtype), set()
    with only_stand_ins():
        for _ in range(300):
            m, n, k = (round(2 ** random.uniform(1, top)) for top in (16, 18, 9))
            a, b = random_operand(random, (m, k), dtype), random_operand(random, (k, n), dtype)
            plan = _cgemm._plan(HARDWARE["h100"], a, b, -2, c=np.empty(n, "float32"), epilogue=ending)
            needed |= {(step["name"], step["definitions"]) for step in plan["steps"]}
    own = [name for name, text in needed if f"{text}\n#include".encode() not in installed]
    assert sorted(own) == ["digest", "fold", "gather"]


@pytest.mark.parametrize(("m", "n"), [(128, 25_000_000), (128, 34_000_000), (100_000, 100_000)])
def test_the_longest_spans_have_stand_ins(m, n):
    """Where a panel holds just under two rows, a stand-in takes the most pieces."""
    a, b = (placeholder(shape, "float32") for shape in [(m, 3), (3, n)])
    with only_stand_ins():
        plan = _cgemm._plan(HARDWARE["h100"], a, b, epilogue=lambda d: np.exp(d).sum(1))
    assert plan["candidates"][0][0].startswith("shallow")
    assert "digest" in [step["name"] for step in plan["steps"]]


def multiply_many_shapes(dtype, largest, epilogue, most_pauses):
    random, pauses = Random(0), 0
    pool = cgemm.to_device(draw((largest, largest), dtype, "normal", 0))
    for _ in range(300):
        m, n, k = (round(largest ** random.random()) for _ in "mnk")
        before = count("waited")
        a, b = pool[:m, :k], random.choice([pool, pool.T])[-k:, -n:]
        cgemm.gemm(a, b, epilogue=(lambda d: np.tanh(d) * d + 1) if epilogue else None)
        pauses += count("waited") > before
    assert pauses <= most_pauses, pauses
    assert count("stand_ins") > 0


@pytest.mark.gpu
@pytest.mark.parametrize(("dtype", "epilogue"), list(itertools.product(COMMON_TYPES, [False, True])))
def test_only_a_new_epilogue_pauses_and_only_once(dtype, epilogue, tmp_path):
    variables = {"CGEMM_BACKGROUND_COMPILE": 1, "CGEMM_CACHE_DIR": tmp_path}
    call_in_process(multiply_many_shapes, dtype, 4096, epilogue, int(epilogue), **variables)


def reduce_many_shapes(dtype):
    random, pauses = Random(0), 0
    pool = cgemm.to_device(draw((1 << 16, 256), dtype, "normal", 0))
    for _ in range(60):
        m, n, k = (round(2 ** random.uniform(top - 6, top)) for top in (14, 16, 8))
        before = count("waited")
        cgemm.gemm(pool[:m, :k], pool[-n:, -k:].T, epilogue=lambda d: (np.tanh(d).sum(1), d.argmin(1)))
        pauses += count("waited") > before
    assert pauses <= 2, pauses


@pytest.mark.gpu
def test_a_new_reduction_pauses_at_most_twice(tmp_path):
    call_in_process(reduce_many_shapes, "float32", CGEMM_BACKGROUND_COMPILE=1, CGEMM_CACHE_DIR=tmp_path)


def test_another_gpu_pauses_once_for_each_general_kernel(tmp_path):
    """They are the packing kernel, the direct one, and three of the portable loop."""
    variables = {"CGEMM_BACKGROUND_COMPILE": 1, "CGEMM_CACHE_DIR": tmp_path, "EMULATOR_SKIP_KERNELS": 1}
    call_emulated(multiply_many_shapes, "float16", 512, True, 5, **variables, EMULATOR_GPU="t4")


def stream_twice():
    a, b = draw((300, 400), "float32", "normal", 1), draw((400, 350), "float32", "normal", 2)
    for limit in (None, 1 << 20):
        with only_stand_ins():
            early = cgemm.gemm(a, b, device="cuda", memory_limit=limit)
        assert early.tobytes() == cgemm.gemm(a, b, device="cuda", memory_limit=limit).tobytes()
    assert count("stand_ins") > 0


@on_both_gpus
def test_host_arrays_have_stand_ins_too(call):
    call(stream_twice)
