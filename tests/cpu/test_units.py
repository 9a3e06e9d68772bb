"""The units that multiply whole blocks: the processor's own, and AMX in plain C."""

import hashlib
import os
import platform
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import CPU, ROOT, assert_product, draw, operands
from support.machines import call_in_process

import cgemm

FLAGS = set(Path("/proc/cpuinfo").read_text().split())


@pytest.fixture(scope="module")
def check_in_plain_c(tmp_path_factory):
    if platform.machine() != "x86_64" or "avx512_vnni" not in FLAGS:
        pytest.skip("the loops around the tiles need AVX-512")
    program = tmp_path_factory.mktemp("units") / "cpu_check"
    names = "cores", "problem", "reduction", "status", "tensor_view", "threads"
    core = [ROOT / f"csrc/core/{name}.c" for name in names]
    sources = [ROOT / "tests/cpu/cpu_check.c", *core, *ROOT.glob("csrc/cpu/**/*.c")]
    flags = ["-std=gnu11", "-O1", "-ffp-contract=off", "-Wall", "-Wextra", "-Werror", "-pthread"]
    folders = [f"-I{ROOT}/tests/cpu/shadow", f"-I{ROOT}/csrc"]
    subprocess.run(["gcc", *flags, *folders, *sources, "-lm", "-ldl", "-o", program], check=True)
    variables = {"CGEMM_NUM_THREADS": "3", "PATH": os.environ["PATH"]}
    return lambda count, **more: subprocess.check_output(
        [program, str(count)], env=variables | more, text=True
    )


def test_amx_in_plain_c_and_without_permission(check_in_plain_c):
    assert check_in_plain_c(2000) == "amx: 2000 products, 0 failures\ntiles multiplied\n"
    assert check_in_plain_c(300, REFUSE_TILES="1") == "amx: 300 products, 0 failures\n"


@pytest.mark.parametrize("layout", ["nn", "nt", "tn"])
@pytest.mark.parametrize("shape", [(1, 17, 32), (33, 47, 65), (70, 40, 2500), (130, 200, 1100)], ids=str)
@pytest.mark.parametrize(
    ("dtype", "out_dtype"), [("bfloat16", "float32"), ("int8", "int32"), ("int32", None), ("uint64", None)]
)
def test_edges_and_depths(cpu, dtype, out_dtype, shape, layout):
    cpu.check(*operands(*shape, dtype, layout=layout), out_dtype=out_dtype, kernel="cpu_packed")


@pytest.mark.skipif("amx_int8" not in FLAGS, reason="only AMX slices them")
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_a_few_rows_of_wide_integers_are_not_sliced(dtype):
    assert cgemm.explain(*operands(3, 400, 1000, dtype), device="cpu").kernel == "cpu_direct"


def tiny_operands(a_scale, b_scale):
    """Whole numbers, of which every third line is scaled by a power of two, so that sums are exact."""
    a, b = operands(100, 90, 700, "float64", values="whole")
    a[::3] *= 2.0**a_scale
    b[:, ::3] *= 2.0**b_scale
    return a.astype("bfloat16"), b.astype("bfloat16")


@pytest.mark.parametrize("scales", [(-132, 0), (0, -132), (-132, 100), (-70, -70), (-63, -63), (-100, -45)])
def test_subnormal_inputs_and_sums_are_not_flushed(cpu, scales):
    a, b = tiny_operands(*scales)
    exact = a.astype(np.float64) @ b.astype(np.float64)
    assert np.count_nonzero(exact[::3, ::3]) > 900
    for x, y, expected in (a, b, exact), (b.T, a.T, exact.T):
        np.testing.assert_array_equal(cpu.gemm(x, y, out_dtype="float32", kernel="cpu_packed"), expected)


def test_a_subnormal_times_infinity_is_infinity(cpu):
    a, b = np.full((40, 64), 2.0**-130, "bfloat16"), np.ones((64, 40), "bfloat16")
    b[5] = np.inf
    assert np.isposinf(cpu.gemm(a, b, out_dtype="float32", kernel="cpu_packed")).all()


def test_long_sums_keep_their_accuracy():
    a, b = operands(40, 80, 2**16, "bfloat16", values="uniform")
    assert_product(CPU().gemm(a, b, out_dtype="float32", kernel="cpu_packed"), a, b, bound="typical")


def print_fingerprint():
    a, b = draw((500, 600), "bfloat16"), draw((600, 700), "bfloat16", seed=1)
    a[::37, 3], b[9, ::41] = 2.0**-130, 2.0**-100
    print(hashlib.sha256(cgemm.gemm(a, b, out_dtype="float32", device="cpu").tobytes()).hexdigest())


def test_the_guard_does_not_depend_on_the_tiles():
    assert len({call_in_process(print_fingerprint, CGEMM_NUM_THREADS=count) for count in (1, 7, 32)}) == 1
