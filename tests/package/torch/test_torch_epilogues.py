"""Gradients through epilogue functions."""

import _cgemm
import numpy as np
import pytest
from support.differentiable import FUNCTIONS

import cgemm
from cgemm._epilogue.formula import read
from cgemm._torch.result_types import trace_function

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit:DeprecationWarning")


# Each derivative is a kernel of its own, and tests/package/epilogue runs every operation on the GPU.
ON_BOTH = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True
)


@pytest.fixture(autouse=True)
def device(request):
    with torch.device(getattr(request, "param", "cpu")):
        yield


def leaves(*shapes, dtype=torch.float64):
    """Between 0.2 and 0.5, so that a sum of two products and an addend is inside every function's domain."""
    generator = np.random.default_rng(0)
    return [torch.tensor(generator.uniform(0.2, 0.5, shape)).to(dtype).requires_grad_() for shape in shapes]


def gradient_at(function, x, upstream=1.0, dtype=torch.float64):
    a, one = torch.tensor([x], dtype=dtype, requires_grad=True), torch.ones(1, dtype=dtype)
    result = cgemm.gemm(a, one, epilogue=function)
    return torch.autograd.grad(result, a, torch.full_like(result, upstream))[0].item()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_operation_in_both_modes_and_to_second_order(name):
    def call(a, b, alpha, beta, c, p):
        return cgemm.gemm(a, b, alpha, beta, c, epilogue=FUNCTIONS[name], epilogue_args=(p,))

    inputs = leaves((3, 2), (2, 4), (), (), (4,), (3, 1))
    inputs[2].data += 1
    with torch.no_grad():
        expected = call(*inputs)
    assert torch.equal(call(*inputs), expected)
    assert torch.autograd.gradcheck(call, inputs, fast_mode=True, check_forward_ad=True, atol=1e-8, rtol=1e-6)
    assert torch.autograd.gradgradcheck(call, inputs, fast_mode=True, atol=1e-7, rtol=1e-5)


@pytest.mark.parametrize("first", range(4))
def test_every_operation_passes_opcheck(first):
    """Many to a formula, since tracing is most of the time."""

    def total(d, p):
        return sum(function(d, p) for function in list(FUNCTIONS.values())[first::4])

    a, b, c, p = leaves((3, 2), (2, 4), (4,), (3, 1))
    formula, dtype, _ = trace_function((a, b, None, None, c, p), None, total)
    options = {"formula": str(formula), "out_dtype": dtype}
    torch.library.opcheck(torch.ops.cgemm.gemm, (a, b, None, None, c, None, None, p), options)


def test_those_functions_use_every_operation():
    operands = torch.float64, torch.float64, None, None, None, torch.float64
    used = {step.operation for f in FUNCTIONS.values() for step in read(trace_function(operands, None, f)[0])}
    # Only names use these, and never for their gradients.
    assert set(_cgemm._operation_names) - used == {"SHORT_SIGMOID", "SHORT_NORMAL_CDF"}


@ON_BOTH
def test_complex_operands():
    def call(a, b, p):
        return cgemm.gemm(a, b, conj_a=True, epilogue=lambda d, p: abs(d * p) + d.real, epilogue_args=(p,))

    inputs = [(x + 1j * x**2).detach().requires_grad_() for x in leaves((3, 2), (2, 4), (4,))]
    assert torch.autograd.gradcheck(call, inputs, fast_mode=True, check_forward_ad=True)


@pytest.mark.parametrize(
    ("a", "b", "p"), [((2, 3, 4), (4, 5), (2, 1, 5)), ((4,), (2, 4, 5), (5,)), ((4,), (4,), ())], ids=str
)
@pytest.mark.parametrize("wanted", [(0,), (1,), (2,), (0, 1, 2)], ids=str)
def test_broadcasting_with_numbers_and_other_arrays_among_the_arguments(a, b, p, wanted):
    inputs = [x.requires_grad_(i in wanted) for i, x in enumerate(leaves(a, b, p))]

    def call(a, b, p):
        arguments = 2, np.array(0.5), p
        return cgemm.gemm(
            a, b, c=1, epilogue=lambda d, n, q, p: np.sin(d * p) ** n * q, epilogue_args=arguments
        )

    torch.testing.assert_close(call(*inputs), torch.sin((inputs[0] @ inputs[1] + 1) * inputs[2]) ** 2 / 2)
    assert torch.autograd.gradcheck(call, inputs, fast_mode=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(call, inputs, fast_mode=True)


def test_a_derivative_past_the_limits_of_a_program():
    def longest(d, *arguments, sin=np.sin):
        for i in range(22):
            d = sin(d * arguments[i % 8] + (1 + i / 64)) * d
            d = d if i % 7 else d + arguments[7]
        return d

    a, b, *arguments = inputs = leaves((3, 2), (2, 4), *[(4,)] * 8)
    found = cgemm.gemm(a, b, epilogue=lambda *x: longest(*x), epilogue_args=arguments)
    expected = longest(a @ b, *arguments, sin=torch.sin)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), inputs) for y in (found, expected)))


@ON_BOTH
def test_scales_of_an_integer_product():
    q, (scale,) = torch.full((2, 5), 127, dtype=torch.int8), leaves((2,), dtype=torch.float32)
    result = cgemm.gemm(q, q.T, epilogue=lambda d, s: d * s / 8, epilogue_args=(scale,), out_dtype="float16")
    assert torch.autograd.grad(result.sum(), scale)[0].tolist() == [2 * 80645 / 8] * 2


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (lambda d: np.where(d > 0, np.sqrt(d), 0), -1, 0),
        (lambda d: np.where(d > 0, np.log(d), d), 0, 1),
        (lambda d: np.sqrt(np.maximum(d, 0)), 0, 0),
        (lambda d: np.logaddexp(d, 0), 0, 0.5),
        (lambda d: np.logaddexp(0, d), 0, 0.5),
        (lambda d: np.maximum(d, d), 1, 1),
        (lambda d: 1 / (1 + np.exp(-d)), -1000, 0),
        (lambda d: np.arctan2(d, 2.0**600), 2.0**600, 2.0**-601),
        (lambda d: d**0, 0, 0),
        (abs, 0, 0),
    ],
)
def test_corners_and_branches_that_are_not_taken(function, x, expected):
    assert gradient_at(function, x) == expected


@pytest.mark.parametrize(
    ("function", "expected"), [(np.square, 2), (np.cosh, 1), (lambda d: d * np.sin(d), 2)]
)
def test_curvature_where_the_slope_is_zero(function, expected):
    one = torch.ones(1, dtype=torch.float64)
    hessian = torch.autograd.functional.hessian(lambda x: cgemm.gemm(x, one, epilogue=function), one * 0)
    assert hessian.item() == expected


@ON_BOTH
def test_a_float16_sum_may_leave_the_range_of_its_type():
    assert gradient_at(lambda d: np.sqrt(d * d * 4096) / 64, 512, dtype=torch.float16) == 1


@pytest.mark.parametrize("c", [1, 0.5, 1e60])
def test_a_python_number_as_c_has_no_width_beside_a_function(c):
    (x,) = leaves((2, 2), dtype=torch.bfloat16)
    found, expected = (cgemm.gemm(y, y, c=c, epilogue=np.log) for y in (x, x.detach()))
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def test_backward_uses_the_numbers_that_forward_read():
    (x,), slope = leaves((2,)), [2.0]
    result = cgemm.gemm(x, torch.ones_like(x), epilogue=lambda d: d * slope[0])
    slope[0] = 5.0
    assert torch.autograd.grad(result, x)[0].tolist() == [2, 2]


@ON_BOTH
def test_a_linear_epilogue_keeps_no_sums_and_repeats_no_product():
    from torch.utils.flop_counter import FlopCounterMode

    x, w, p = leaves((3, 4), (4, 5), (5,))
    h, w, p = x * 1, w.detach(), p.detach()
    result = cgemm.gemm(h, w, epilogue=lambda d, p: d * p + 1, epilogue_args=(p,))
    h.detach().zero_()
    with FlopCounterMode(display=False) as counter:
        (found,) = torch.autograd.grad(result.sum(), x)
    torch.testing.assert_close(found, (w @ p).expand(3, 4))
    assert counter.get_total_flops() == 2 * 3 * 4 * 5


def test_mistakes_are_named_as_without_gradients():
    (x,) = leaves((2, 2))
    for options, error, message in [
        ({"epilogue": "swish"}, ValueError, "not one of"),
        ({"epilogue": "relu", "epilogue_args": (x,)}, ValueError, "takes no epilogue_args"),
        ({"epilogue": 3}, TypeError, "a name or a function"),
        ({"epilogue": torch.nn.functional.gelu}, TypeError, "NumPy's functions"),
        ({"epilogue": np.add, "epilogue_args": (torch.ones(3),)}, ValueError, "broadcast"),
        ({"epilogue": lambda d: d > 0}, TypeError, "bool cannot carry gradients"),
    ]:
        with pytest.raises(error, match=message):
            cgemm.gemm(x, x, **options)
