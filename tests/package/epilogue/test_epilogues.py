"""Epilogues in products: activations, arguments, types, kernels, streaming and refusals."""

import math

import _cgemm
import numpy as np
import pytest
import scipy.special
from support import ALL_TYPES, draw, operands, place
from support.dtypes import limits

import cgemm
from cgemm._epilogue import tracing

ACTIVATIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x * scipy.special.ndtr(x),
    "gelu_tanh": lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    "silu": lambda x: x * scipy.special.expit(x),
    "sigmoid": scipy.special.expit,
    "tanh": np.tanh,
}


def folded(d, row, column):
    """Exact on whole numbers, and wrong if applied to a part of the sum, twice, or with shifted arguments."""
    return abs(d - row) * 2 + column


def folded_case(m, n, k, dtype, **options):
    a, b = operands(m, n, k, dtype, values="whole", **options)
    c, row, column = (draw(shape, "float32", "whole", 1) for shape in [(m, n), (m, 1), n])
    wide = "complex128" if a.dtype.kind == "c" else "float64"
    expected = folded(2 * (a.astype(wide) @ b.astype(wide)) - c, row, column)
    return (a, b, 2, -1, c), {"epilogue": folded, "epilogue_args": (row, column)}, expected


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_named_activations(backend, name, dtype):
    x = np.r_[np.linspace(-12, 12, 4001), -1e30, -100, 1e-30, 100, 1e30, np.inf, -np.inf, np.nan].astype(
        dtype
    )
    found = backend.gemm(np.ones((1, 1), dtype), x[None], epilogue=name)[0]
    eps = np.finfo(dtype).eps
    with np.errstate(invalid="ignore"):
        expected = ACTIVATIONS[name](x.astype("float64"))
    assert found.dtype == dtype
    np.testing.assert_allclose(found, expected, rtol=4 * eps, atol=4 * eps)


def exact_activation(name, x):
    if name == "gelu_tanh":  # 1 + tanh cancels.
        return x * scipy.special.expit(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))
    return ACTIVATIONS[name](x)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_16_bit_activations_are_within_an_ulp_everywhere(backend, name, dtype):
    with np.errstate(invalid="ignore"):
        x = np.arange(2**16, dtype="uint16").view(dtype).astype("float32")
        expected = exact_activation(name, x.astype("float64"))
    found = backend.gemm(np.ones((1, 1), "float32"), x[None], epilogue=name, out_dtype=dtype)[0].astype(float)
    finite, limit = np.isfinite(expected), limits(dtype)
    np.testing.assert_array_equal(found[~finite], expected[~finite])
    found, expected = found[finite], expected[finite]
    binade = 2 ** np.floor(np.log2(np.maximum(abs(expected), float(limit.tiny))))
    assert (abs(found - expected) / binade).max() < float(limit.eps)


@pytest.mark.parametrize(("name", "rtol"), [("gelu", 1e-6), ("silu", 1e-6), ("gelu_tanh", 3e-5)])
def test_float32_activations_in_the_negative_tail(backend, name, rtol):
    x = np.linspace(-110, 0, 20001, dtype="float32")
    found = backend.gemm(np.ones((1, 1), "float32"), x[None], epilogue=name)[0]
    np.testing.assert_allclose(found, exact_activation(name, x.astype("float64")), rtol, 2e-43)


def test_a_16_bit_activation_of_a_huge_float64_sum(backend):
    found = backend.gemm(np.ones((1, 1)), np.array([[-1e300, 1e300]]), epilogue="gelu", out_dtype="float16")
    assert found.tolist() == [[0, np.inf]]


def test_the_complex_sigmoid_does_not_overflow(backend):
    x = np.array([[-200 + 1j, 200 + 1j, -3 + 2j]], "complex64")
    found = backend.gemm(np.ones((1, 1), "float32"), x, epilogue="sigmoid")
    np.testing.assert_allclose(found, 1 / (1 + np.exp(-x.astype("complex128"))), 1e-6, 1e-45)


@pytest.mark.small
def test_a_plan_made_for_coefficients_of_1_serves_no_others(backend):
    a, b = operands(16, 16, 16, "float32", values="whole")
    for alpha, beta in (1, 1), (2, 1), (2, 3), (1, -1), (2, 1):
        found = backend.gemm(a, b, alpha, beta, b, epilogue="relu")
        np.testing.assert_array_equal(found, np.maximum(alpha * a @ b + beta * b, 0))


@pytest.mark.small
def test_bias_and_gelu_are_rounded_once(backend):
    a, b = operands(150, 264, 64, "bfloat16", values="whole")
    bias = draw(264, "bfloat16")
    found = backend.gemm(a, b, 1 / 32, c=bias, epilogue="gelu")
    expected = ACTIVATIONS["gelu"](a.astype(float) @ b.astype(float) / 32 + bias.astype(float))
    assert found.dtype == "bfloat16"
    np.testing.assert_allclose(found.astype(float), expected, rtol=2**-8, atol=2e-7)


@pytest.mark.small
def test_int8_with_row_and_column_scales(backend):
    a, b = operands(130, 72, 256, "int8", layout="nt")
    scales = draw((130, 1), "float32", "uniform"), draw(72, "float32", "uniform")
    found = backend.gemm(a, b, epilogue=lambda d, p, q: d * p * q, epilogue_args=scales, out_dtype="bfloat16")
    sums = (a.astype(int) @ b.astype(int)).astype("float32")
    np.testing.assert_array_equal(found, (sums * scales[0] * scales[1]).astype("bfloat16"), strict=True)


@pytest.mark.parametrize("dtypes", [ALL_TYPES[:6], ALL_TYPES[6:12], ALL_TYPES[12:]], ids="-".join)
def test_arguments_of_every_type_and_broadcast(backend, dtypes):
    a, b = operands(19, 21, 5, "float32", batch=(2, 3), values="whole")
    shapes = [(19, 1), (21,), (3, 1, 1), (2, 1, 19, 21), (), (2, 3, 1, 21)]
    arguments = [
        draw(shape, dtype, "whole", i) for i, (shape, dtype) in enumerate(zip(shapes, dtypes, strict=False))
    ]

    def epilogue(d, *arguments):
        for x in arguments:
            d = d * 3 + x.real - x.imag * 2.0
        return d

    found = backend.gemm(a, b, epilogue=epilogue, epilogue_args=tuple(arguments))
    expected = epilogue(a @ b, *(x.astype("complex128") for x in arguments))
    np.testing.assert_array_equal(found, expected.astype("float32"), strict=True)


@pytest.mark.small
def test_arguments_in_any_layout(backend):
    a, b = operands(37, 45, 9, "float32", values="whole")
    x, y = (
        place(draw((37, 45), "float32", "whole"), "t", step=2, flip=[0]),
        place(draw(45, "int16", "whole"), offset=1),
    )
    found = backend.gemm(a, b, epilogue=folded, epilogue_args=(x, y))
    np.testing.assert_array_equal(found, folded(a @ b, x, y))


def test_arguments_as_users_hold_them():
    a, b = operands(3, 2, 4, "float64", values="whole")
    for row, column in [([[1], [2], [3]], 0.5), (np.arange(3.0).astype(">f4")[:, None], [True, False])]:
        found = cgemm.gemm(a, b, epilogue=folded, epilogue_args=[row, column])
        np.testing.assert_array_equal(found, folded(a @ b, np.array(row), np.array(column)))


@pytest.mark.small
def test_an_argument_may_be_out(backend):
    a, b = operands(40, 40, 8, "float32", values="whole")
    x = draw((40, 40), "float32", "whole")
    expected = folded(a @ b, x, x.T)
    np.testing.assert_array_equal(
        backend.gemm(a, b, out=x, epilogue=folded, epilogue_args=(x, x.T)), expected
    )


def test_vectors_and_empty_sums(backend):
    a, b = operands(7, 5, 3, "float32", values="whole")
    for left, right in [(a[0], b), (a, b[:, 0]), (a[0], b[:, 0]), (a[:, :0], b[:0])]:
        x = draw(np.shape(left @ right), "float32", "whole")
        found = backend.gemm(left, right, epilogue=lambda d, x: d - x + 1, epilogue_args=(x,))
        np.testing.assert_array_equal(found, left @ right - x + 1)


def test_a_symmetric_product_with_an_asymmetric_epilogue(backend):
    (a, *_), options, _ = folded_case(300, 300, 64, "float32")
    found = backend.gemm(a, a.T, **options)
    np.testing.assert_array_equal(found, folded(a @ a.T, *options["epilogue_args"]))


@pytest.mark.parametrize(
    ("dtype", "epilogue", "out_dtype", "expected_type"),
    [
        ("int8", lambda d: d // 3, None, "int8"),
        ("int8", lambda d: d >> 7, "int32", "int32"),
        ("int8", lambda d: d / 3, None, "float64"),
        ("bool", lambda d: d >= 3, None, "bool"),
        ("float16", lambda d: (d > 0) & (d < 9), None, "bool"),
        ("float32", lambda d: d > 0, "float32", "float32"),
        ("float32", lambda d: np.where(d > 0, 1, -1), None, "float32"),
        ("float32", lambda d: d * 1j, None, "complex64"),
        ("complex64", lambda d: d.real * d.imag, "float32", "float32"),
        ("float64", lambda d: 4.5, None, "float64"),
    ],
)
def test_result_types(backend, dtype, epilogue, out_dtype, expected_type):
    a, b = operands(9, 11, 30, dtype, values="normal" if dtype == "int8" else "whole")
    wide = "int64" if a.dtype.kind in "bi" else np.promote_types(dtype, "float32")
    expected = np.broadcast_to(epilogue(a.astype(wide) @ b.astype(wide)), (9, 11)).astype(expected_type)
    np.testing.assert_array_equal(
        backend.gemm(a, b, epilogue=epilogue, out_dtype=out_dtype), expected, strict=True
    )


def test_floats_saturate_into_integer_results(backend):
    a, b = operands(20, 20, 64, "int8")
    found = backend.gemm(a, b, epilogue=lambda d: d / 256, out_dtype="int8")
    np.testing.assert_array_equal(found, np.clip(np.rint(a.astype(int) @ b.astype(int) / 256), -128, 127))


@pytest.mark.parametrize("share", range(4))
@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64", "int8"])
def test_every_kind_of_kernel_applies_it_once(backend, dtype, share):
    positional, options, expected = folded_case(136, 200, 2048, dtype)
    options["out_dtype"] = "float64" if dtype == "float64" else "float32"
    # Kernels whose names differ only in their numbers differ only in their sizes.
    candidates = backend.explain(*positional, **options).candidates
    kinds = {
        "".join(letter for letter in name if not letter.isdigit()): name for name in reversed(candidates)
    }
    for kernel in list(kinds.values())[share::4] or candidates[-1:]:
        np.testing.assert_array_equal(backend.gemm(*positional, **options, kernel=kernel), expected, kernel)


@pytest.mark.parametrize("shape", [(1, 3000, 512), (3000, 3, 512), (8, 8, 50000), (4, 4, 4)], ids=str)
def test_thin_deep_and_tiny_products(backend, shape):
    positional, options, expected = folded_case(*shape, "float32", batch=(500,) if max(shape) == 4 else ())
    np.testing.assert_array_equal(backend.gemm(*positional, **options), expected)


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(1500, 1300, 200), (100, 120, 40000)], ids=str)
def test_streaming_applies_it_once(shape):
    positional, options, expected = folded_case(*shape, "float32")
    np.testing.assert_array_equal(
        cgemm.gemm(*positional, **options, device="cuda", memory_limit=8 << 20), expected
    )


def test_numbers_are_read_at_each_call_and_compile_nothing(backend):
    a, b = operands(8, 8, 8, "float32", values="whole")
    float32, programs = ALL_TYPES.index("float32"), set()

    def epilogue(d):
        return (d * scale) ** power + scale

    for scale, power in [(2, 2), (0.5, 3), (0, 1), (np.float32(1), np.array(4, "int8"))]:  # noqa: B007
        np.testing.assert_allclose(backend.gemm(a, b, epilogue=epilogue), epilogue(a @ b), rtol=1e-6)
        programs.add(
            (
                tracing.trace(epilogue, (), (), float32, float32, float32, False)[0],
                _cgemm._compilations()["waited"],
            )
        )
    assert len(programs) == 1


def test_updates_in_place_are_seen_through_every_name():
    def epilogue(d):
        alias = d
        d *= 2
        np.maximum(d, 0, out=d)
        return alias + 1

    a, b = operands(5, 6, 7, "float64", values="whole")
    np.testing.assert_array_equal(cgemm.gemm(a, b, epilogue=epilogue), epilogue(a @ b))


def repeat(step, times):
    def epilogue(d):
        for _ in range(times):
            d = step(d)
        return d

    return epilogue


def test_the_longest_program(backend):
    a, b = operands(5, 6, 7, "float32", values="whole")
    np.testing.assert_array_equal(backend.gemm(a, b, epilogue=repeat(np.negative, 127)), -(a @ b))
    np.testing.assert_array_equal(backend.gemm(a, b, epilogue=repeat(lambda d: d + 1, 32)), a @ b + 32)


@pytest.mark.parametrize(
    ("epilogue", "arguments", "error", "message"),
    [
        ("swish", (), ValueError, "swish.*gelu"),
        ("relu", (1,), ValueError, "epilogue_args"),
        (3, (), TypeError, "epilogue"),
        (lambda d: d, (1,), TypeError, "argument"),
        (lambda d: None, (), TypeError, "NoneType"),
        (lambda d: (d, d), (), TypeError, "tuple"),
        (lambda d: d + "1", (), TypeError, "str"),
        (lambda d: d if d > 0 else 0, (), TypeError, "np.where"),
        (lambda d: max(d, 0), (), TypeError, "np.maximum"),
        (math.exp, (), TypeError, "math"),
        (np.arcsinh, (), TypeError, "arcsinh"),
        (np.cumsum, (), TypeError, "cumsum"),
        (np.add.reduce, (), TypeError, "add.reduce"),
        (np.asarray, (), TypeError, "asarray"),
        (lambda d: d - d.max(), (), TypeError, "last step"),
        (lambda d: d @ d, (), TypeError, "matmul"),
        (lambda d: d[0], (), TypeError, "indexing"),
        (lambda d: d & 1, (), TypeError, "bitwise_and"),
        (lambda d: np.log2(d * 1j), (), TypeError, "log2 of complex"),
        (lambda d: d + np.ones(3), (), TypeError, "epilogue_args"),
        (lambda d: np.exp(d, where=d > 0), (), TypeError, "where="),
        (lambda d: d.astype("float16"), (), TypeError, "float16"),
        (lambda d, i: i**-1, (np.int64(2),), ValueError, "negative power"),
        (lambda d, i: i + 300, (np.int8(1),), ValueError, "300"),
        (lambda d, x: d + x, (np.ones(4),), ValueError, "epilogue_args"),
        (lambda d, *x: d, (1,) * 9, ValueError, "8"),
        (repeat(np.sin, 10**9), (), ValueError, "limit is 128"),
        (repeat(lambda d: d + 1, 33), (), ValueError, "limit is 32"),
        (lambda d: 1 / 0, (), ZeroDivisionError, "division"),
    ],
)
def test_refusals_name_the_cause_and_write_nothing(epilogue, arguments, error, message):
    a, out = np.ones((3, 3)), np.zeros((3, 3))
    with pytest.raises(error, match=message):
        cgemm.gemm(a, a, out=out, epilogue=epilogue, epilogue_args=arguments)
    assert not out.any()


@pytest.mark.parametrize(
    ("module", "function"),
    [
        ("torch", lambda torch: torch.nn.functional.gelu),
        ("torch", lambda torch: torch.relu),
        ("torch", lambda torch: torch.nn.GELU()),
        ("torch", lambda torch: lambda d: 2 * torch.nn.functional.silu(d)),
        ("torch", lambda torch: torch.nn.functional.sigmoid),
        ("jax", lambda jax: jax.nn.gelu),
        ("jax", lambda jax: jax.nn.relu),
        ("jax", lambda jax: jax.numpy.exp),
        pytest.param("cupy", lambda cupy: cupy.exp, marks=pytest.mark.gpu),
        pytest.param("cupy", lambda cupy: lambda d: cupy.where(d > 0, d, 0), marks=pytest.mark.gpu),
    ],
)
def test_another_librarys_function_is_refused_with_advice(module, function):
    a, epilogue = np.ones((2, 2)), function(pytest.importorskip(module))
    with pytest.raises(TypeError, match=r'"gelu".*NumPy'):
        cgemm.gemm(a, a, epilogue=epilogue)


def test_a_value_kept_from_another_call_is_refused():
    a, kept = np.ones((2, 2)), []
    cgemm.gemm(a, a, epilogue=lambda d: kept.append(d) or d)
    with pytest.raises(TypeError, match="another call"):
        cgemm.gemm(a, a, epilogue=lambda d: d + kept[0])
