"""The precision that an epilogue computes in, and the type that it gives the result."""

import _cgemm
import numpy as np
import pytest
from support import ALL_TYPES, operands
from support.hardware import HARDWARE

import cgemm
from cgemm._bench.fusions import FUSIONS

ONE = np.ones((1, 1), "float32")
LATER, EARLIER = np.array([1.7e9 + 5]), np.array([1.7e9])


def difference(d, p, q):
    return d * (p - q)


KEEP_PRECISION = {
    "float64": (difference, LATER, EARLIER),
    "complex128": (lambda d, p, q: d * abs(p - q) + (p - q).imag, LATER * 1j, EARLIER * 1j),
    "Python numbers": (difference, 1.7e9 + 5, 1.7e9),
    "NumPy scalars": (difference, LATER[0], EARLIER[0]),
    "int64": (lambda d, p, q: d + p - q, LATER.astype("int64"), EARLIER.astype("int64")),
    "int32": (lambda d, p, q: p / d - q, LATER.astype("int32"), EARLIER.astype("int32")),
    "constants": (lambda d: d + LATER[0] - np.array(1.7e9),),
    "cast up": (lambda d: np.log(np.exp((d * 100).astype("f8"))),),
    "cast down": (lambda d, p, q: d + (p.astype("f4") - q), LATER, EARLIER),
    "cast to an integer": (lambda d, p: d * (p.astype("int64") % 10), LATER),
    "where": (lambda d, p, q: np.where(d > 0, p, d) - q, LATER, EARLIER),
    "select": (lambda d, q: np.select([d < 0, d > 0], [q, 1.7e9 + 5], d) - q, EARLIER),
    "clip": (lambda d, q: np.clip(d, 1.7e9 + 5, q * 2) - q, EARLIER),
    "full_like": (lambda d, q: d * (np.full_like(q, 1.7e9 + 5) - q), EARLIER),
    "full_like with a type": (lambda d: np.full_like(d, 1.7e9 + 5, "f8") - 1.7e9,),
    "comparison": (lambda d, p: d * (d < p), np.array([1 + 2.0**-40])),
    "isinf": (lambda d, p: d + np.isinf(p), np.array([1e300])),
    "nan_to_num": (lambda d, p: d * (np.nan_to_num(p) / 1e308), np.array([np.inf])),
}


@pytest.mark.small
@pytest.mark.parametrize("case", KEEP_PRECISION)
def test_floats_are_as_wide_as_in_numpy(backend, case):
    epilogue, *arguments = KEEP_PRECISION[case]
    found = backend.gemm(ONE, ONE, epilogue=epilogue, epilogue_args=tuple(arguments))
    np.testing.assert_array_equal(found, epilogue(ONE, *arguments).astype("float32"), strict=True)


@pytest.mark.parametrize(
    ("epilogue", "options"),
    [
        (difference, {"epilogue_args": (LATER, EARLIER)}),
        (lambda d, q: d + 1700000004.0 - q, {"epilogue_args": (EARLIER,)}),
        (lambda d, q: d - q, {"alpha": 1.7e9 + 5, "epilogue_args": (EARLIER,)}),
        (lambda d: d + 1700000004.0 - EARLIER[0], {}),
        (lambda d: d - 1.7e9, {"c": LATER - 1}),
        (None, {"alpha": -1.7e9, "c": LATER}),
        (None, {"alpha": -1.7e9, "c": LATER.astype("int32")}),
    ],
)
def test_8_bit_sums_meet_wide_values_in_float64(backend, epilogue, options):
    x = ONE.astype("int8")
    assert backend.gemm(x, x, epilogue=epilogue, out_dtype="float16", **options).item() == 5


@pytest.mark.parametrize(
    "options",
    [
        {"c": LATER - 1, "epilogue": lambda d: d - 1.7e9},
        {"alpha": -1.7e9, "c": LATER, "epilogue": "relu"},
        {"alpha": LATER[0], "epilogue": lambda d: d - 1.7e9},
        {"alpha": LATER.reshape(()), "c": -1.7e9},
        {"alpha": -1.7e9, "beta": LATER[0], "c": ONE},
    ],
)
def test_a_narrow_result_does_not_narrow_c_alpha_or_beta(backend, options):
    assert backend.gemm(ONE, ONE, out_dtype="float32", **options).item() == 5


@pytest.mark.parametrize(
    ("total", "options", "expected"),
    [
        (2.0**100, {"alpha": 2.0**-160}, 2.0**-60),
        (2.0**-100, {"alpha": 2.0**160}, 2.0**60),
        (0, {"beta": 2.0**-160, "c": ONE * 2**100}, 2.0**-60),
        (0, {"beta": 2.0**-100, "c": 2.0**160}, 2.0**60),
        (2.0**100, {"epilogue": lambda d: d * 2.0**-160}, 2.0**-60),
        (0, {"epilogue": lambda d, x: np.log2(np.maximum(d, x)), "epilogue_args": (2.0**-900,)}, -900),
    ],
)
def test_numbers_outside_float32s_range(backend, total, options, expected):
    np.testing.assert_array_equal(backend.gemm(ONE * total, ONE, **options), ONE * expected, strict=True)


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("bfloat16", FUSIONS["bias_gelu"].options(None, ONE.astype("bfloat16"))),
        ("float32", FUSIONS["distances"].options(ONE, ONE)),
        ("int8", FUSIONS["scales"].options(ONE, ONE) | {"out_dtype": "bfloat16"}),
        ("int8", {"epilogue": lambda d: np.maximum(d, 0) / 3 * 0.1, "out_dtype": "int8"}),
        ("float32", {"epilogue": lambda d, x, i: d * x + i * np.float32(2), "epilogue_args": (0.1, 3)}),
        ("float32", {"alpha": np.float64(0.1)}),
    ],
)
def test_nothing_else_is_widened(dtype, options):
    x = np.ones((64, 64), dtype)
    lines = _cgemm._plan(HARDWARE["h100"], x, x, **options)["steps"][-1]["definitions"].splitlines()
    macros = dict(line.split(" ", 2)[1:] for line in lines if line.count(" ") > 1)
    types = [x.split(",")[2] for x in macros.get("PROGRAM(X)", "").split()]
    assert "float64" not in [ALL_TYPES[int(x)] for x in (macros["EPILOGUE_TYPE"], *types)]


def test_integer_distances(backend):
    u = np.random.default_rng(0).integers(0, 256, (9, 40), "uint8")
    norms = (u.astype("int64") ** 2).sum(1)
    found = backend.gemm(
        u, u.T, -2, epilogue=lambda d, p, q: d + p + q, epilogue_args=(norms[:, None], norms)
    )
    np.testing.assert_array_equal(found, ((u[:, None].astype("int64") - u) ** 2).sum(2), strict=True)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int32", "uint64"])
@pytest.mark.parametrize("argument", ["int8", "uint16", "int64", "uint64"])
def test_an_integer_result_has_numpys_type(dtype, argument):
    a, x = np.ones((2, 1), dtype), np.array([3, 4], argument)
    for epilogue in [
        lambda d, x: d + x,
        lambda d, x: d * 2,
        lambda d, x: d * d,
        lambda d, x: x,
        lambda d, x: d + np.int16(1),
        lambda d, x: d.astype("int16"),
        lambda d, x: np.where(d > 0, d, x),
        lambda d, x: np.where(d > 0, 1000, 0),
        lambda d, x: np.clip(d, x, 9),
        lambda d, x: np.ones_like(d) * d.real.copy(),
        lambda d, x: (d * 1.5).astype(x.dtype),
    ]:
        found = cgemm.gemm(a, a.T, epilogue=epilogue, epilogue_args=(x,))
        np.testing.assert_array_equal(found, np.broadcast_to(epilogue(a @ a.T, x), (2, 2)), strict=True)


def test_integers_do_not_wrap_before_the_result():
    x = np.full((1, 300), 100, "int8")
    found = cgemm.gemm(x, x.T, epilogue=lambda d, p: d // p, epilogue_args=(np.int16(1000),))
    assert (found.dtype, found.item()) == ("int16", 3000)
    u = x.astype("uint8")
    found = cgemm.gemm(u, u.T, epilogue=lambda d, p: d + p, epilogue_args=(np.uint64(2**63 + 1),))
    assert (found.dtype, found.item()) == ("uint64", 2**63 + 3_000_001)


def test_integers_chosen_by_a_float_sum():
    x, labels = ONE.astype("float16"), np.array([100_001])
    found = cgemm.gemm(x, x, epilogue=lambda d, i: np.where(d > 0, i, -1), epilogue_args=(labels,))
    np.testing.assert_array_equal(found, labels[None], strict=True)
    assert cgemm.gemm(x, x, epilogue=lambda d: d.astype("int8")).dtype == "int8"


@pytest.mark.parametrize("depth_chunk", [4, 12])
def test_dask_keeps_the_same_types(depth_chunk):
    da = pytest.importorskip("dask.array")
    for dtype, options in [
        ("float32", {"epilogue": difference, "epilogue_args": (LATER, EARLIER)}),
        ("float32", {"epilogue": difference, "epilogue_args": (1.7e9 + 5, 1.7e9)}),
        ("float32", {"alpha": np.float64(0.1), "epilogue": "gelu", "out_dtype": "float16"}),
        ("int8", {"epilogue": lambda d, p: d + p, "epilogue_args": (np.array([2**40]),)}),
    ]:
        a, b = operands(6, 5, 12, dtype, values="whole")
        found = cgemm.gemm(da.from_array(a, (3, depth_chunk)), b, **options)
        np.testing.assert_array_equal(found.compute(), cgemm.gemm(a, b, **options), strict=True)
        assert found.dtype == found.compute().dtype


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(1500, 1300, 200), (100, 120, 40000)], ids=str)
def test_streaming_keeps_float64_arguments(shape):
    a, b = operands(*shape, "float32", values="whole")
    options = {"epilogue": difference, "epilogue_args": (LATER, EARLIER), "memory_limit": 8 << 20}
    np.testing.assert_array_equal(cgemm.gemm(a, b, device="cuda", **options), a @ b * 5, strict=True)


LOGIC = [
    lambda d, m: d & m,
    lambda d, m: m | ~d,
    lambda d, m: d ^ m,
    lambda d, m: d & ~m,
    lambda d, m: d & True,
    lambda d, m: d == m,
    lambda d, m: d != np.True_,
    lambda d, m: d > m,
    lambda d, m: d <= m,
    lambda d, m: ~(d * m + d),
    lambda d, m: np.where(m, d, False) ^ m,
    lambda d, m: d.copy().__iand__(m),
    lambda d, m: m.copy().__ixor__(d),
]


@pytest.mark.small
def test_logic_on_a_bool_product(backend):
    a, mask = np.tri(5, 4, -1, bool), np.arange(25).reshape(5, 5) % 2 == 0
    for epilogue in LOGIC:
        found = backend.gemm(a, a.T, epilogue=epilogue, epilogue_args=(mask,))
        np.testing.assert_array_equal(found, epilogue(a @ a.T, mask), strict=True)


def test_arithmetic_on_a_bool_product_sees_the_count():
    a = np.tri(5, 4, -1, bool)
    for epilogue in lambda d: d > 1, lambda d: d == 2, lambda d: d & 1, lambda d: d + 1:
        np.testing.assert_array_equal(cgemm.gemm(a, a.T, epilogue=epilogue), epilogue(a.astype(int) @ a.T))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "narrow", ["float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "complex64"]
)
def test_a_narrow_argument_is_compared_with_a_number_in_its_own_type(dtype, narrow):
    x = ONE.astype(dtype)
    for number in 0.1, 0.3, 0.003, 333:
        p = np.array([number]).astype(narrow)
        epilogues = [lambda d, p, n: p == n, lambda d, p, n: -n == -p, lambda d, p, n: p.real >= n]
        epilogues += [lambda d, p, n: abs(p) <= n, lambda d, p, n: np.where(d > 0, p, 0).copy() == n]
        epilogues += [lambda d, p, n: np.nan_to_num(np.clip(p.real, 0, 384)) == n]
        for epilogue in epilogues:
            assert cgemm.gemm(x, x, epilogue=epilogue, epilogue_args=(p, number)).item()


@pytest.mark.small
def test_float32_values_beside_a_float64_sum(backend):
    x, p = np.full((1, 1), 0.1), np.float32([0.1])
    for epilogue in [
        lambda d, p: np.where(p > 0.1, d, 0),
        lambda d, p: d.astype("f4") == 0.1,
        lambda d, p: (d > 0) & (p * 2 > 0.2),
        lambda d, p: d * p == 0.1 * 0.1,
        lambda d, p: (d > 0) & (p == np.float64(0.1)),
    ]:
        found = backend.gemm(x, ONE.astype("f8"), epilogue=epilogue, epilogue_args=(p,))
        np.testing.assert_array_equal(found, epilogue(x, p), strict=True)


@pytest.mark.parametrize(
    "epilogue",
    [
        lambda d: np.minimum(d, 1000),
        lambda d: np.clip(d, 0, 1000),
        lambda d: np.where(d > 9, 1000, d),
        lambda d: np.fmin(2000, d) // 2,
        lambda d: np.full_like(d, 1000),
    ],
)
def test_a_number_that_the_result_cannot_hold(epilogue):
    u = np.full((1, 4), 200, "uint8")
    with pytest.raises(ValueError, match=r"1000.*uint8.*out_dtype"):
        cgemm.gemm(u, u.T, epilogue=epilogue)
    assert cgemm.gemm(u, u.T, epilogue=epilogue, out_dtype="int16").item() == 1000
    assert cgemm.gemm(u, u.T, epilogue=epilogue, out=np.empty((1, 1), "int32")).item() == 1000
    assert cgemm.gemm(u, u.T, epilogue=lambda d: epilogue(d) // 4).item() == 250
    assert cgemm.gemm(u, u.T, epilogue=lambda d: epilogue(d).clip(0, 255)).item() == 255
    assert cgemm.gemm(u, u.T, epilogue=lambda d: epilogue(d).astype("int16")).item() == 1000


@pytest.mark.parametrize(
    "options",
    [
        {"epilogue": lambda d: d * 2**160},
        {"epilogue": lambda d: np.where(d > 0, 2**160, d) * d},
        {"epilogue": lambda d: np.clip(d, 2**160, None) * d},
    ],
)
def test_integers_outside_float32s_range(backend, options):
    np.testing.assert_array_equal(backend.gemm(ONE * 2.0**-100, ONE, **options), ONE * 2.0**60, strict=True)
