"""Gradients in narrow types, what the backward pass keeps, and batches of gradients."""

import itertools

import pytest
from test_torch_operator import ACTIVATIONS

import cgemm

torch = pytest.importorskip("torch")
NAMES = "a", "b", "alpha", "beta", "c"


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)], autouse=True)
def device(request):
    with torch.device(request.param):
        yield


def leaf(values, dtype=torch.float16):
    return torch.as_tensor(values, dtype=torch.float64).to(dtype).requires_grad_()


def random_operands(dtype=torch.float64, shapes=((2, 3, 4), (4, 5), (), (), (5,))):
    torch.manual_seed(0)
    return [
        torch.randn(shape, dtype=torch.complex128 if dtype.is_complex else None).to(dtype) for shape in shapes
    ]


def expression(a, b, alpha, beta, c, epilogue=None):
    return ACTIVATIONS[epilogue](alpha * (a @ b) + beta * c)


def gradients(result, inputs, **options):
    return torch.autograd.grad(result, inputs, torch.ones_like(result), **options)


def assert_rounded_once(found, expected, floor=0.0):
    for gradient, exact in zip(found, expected, strict=True):
        limits = torch.finfo(gradient.dtype)
        tolerance = {"rtol": 0.51 * limits.eps + 1e-5, "atol": floor + 0.51 * limits.tiny * limits.eps}
        torch.testing.assert_close(gradient.double(), exact, **tolerance)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float8_e4m3fn], ids=str)
def test_the_gradients_of_c_and_beta_are_summed_before_rounding(dtype):
    a, b = torch.ones(70001, 1, dtype=torch.float16), torch.ones(1, 1, dtype=torch.float16)
    c, beta = leaf([3], torch.float32), leaf(2, torch.float32)
    assert gradients(cgemm.gemm(a, b, c=c, out_dtype=dtype), c)[0].item() == 70001
    found = gradients(cgemm.gemm(a, b, 1, beta, c, out_dtype=dtype), (c, beta))
    assert [x.item() for x in found] == [140002, 210003]


def test_neither_c_nor_beta_is_narrowed_to_the_results_type():
    x = torch.zeros(1, 1, dtype=torch.float16)
    c, beta = leaf([2**20], torch.float32), leaf(2**-30, torch.float32)
    found = gradients(cgemm.gemm(x, x, 1, beta, c, out_dtype=torch.float16), (c, beta))
    assert [x.item() for x in found] == [2**-30, 2**20]


def test_the_gradient_of_alpha_holds_an_integer_product():
    q, alpha = torch.full((1, 5), 127, dtype=torch.int8), leaf(2**-10, torch.float32)
    assert gradients(cgemm.gemm(q, q.T, alpha, out_dtype=torch.float16), alpha)[0].item() == 80645


@pytest.mark.parametrize("name", list(ACTIVATIONS))
def test_float64_operands_keep_their_precision_under_a_float32_result(name):
    inputs = [x.requires_grad_() for x in random_operands()]
    found = gradients(cgemm.gemm(*inputs, epilogue=name, out_dtype=torch.float32), inputs)
    torch.testing.assert_close(found, gradients(expression(*inputs, name), inputs), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("name", list(ACTIVATIONS)[1:])
@pytest.mark.parametrize(
    ("a", "b", "dtype"),
    [
        (-256, 256, torch.float16),  # The product overflows the type,
        (256, 256, torch.float16),
        (2**-14, 2**-14, torch.float16),  # or underflows it,
        (9 * 2**-12, 2**12, torch.float16),  # or the result rounds to 1.
        (2**40, 2**40, torch.bfloat16),
        (1.5, 2, torch.float8_e4m3fn),
    ],
    ids=str,
)
def test_an_activations_derivative_is_taken_before_rounding(name, a, b, dtype):
    inputs, exact = ([leaf([[x]], type_) for x in (a, b)] for type_ in (dtype, torch.float64))
    found = gradients(cgemm.gemm(*inputs, epilogue=name, out_dtype=dtype), inputs)
    assert_rounded_once(found, gradients(ACTIVATIONS[name](exact[0] @ exact[1]), exact))


@pytest.mark.parametrize("name", list(ACTIVATIONS))
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float8_e5m2], ids=str)
def test_first_and_second_gradients_are_rounded_once(name, dtype):
    inputs = [x.requires_grad_() for x in random_operands(dtype)]
    exact = [x.detach().double().requires_grad_() for x in inputs]
    found, expected = cgemm.gemm(*inputs, epilogue=name, out_dtype=dtype), expression(*exact, name)
    first = list(gradients(expected, exact, retain_graph=True))
    if dtype.itemsize == 2:  # The factors' products take the sum's gradient with that type's digits.
        sums = expression(*exact)
        (rounded,) = gradients(ACTIVATIONS[name](sums), sums)
        first[:2] = torch.autograd.grad(sums, exact[:2], (rounded * 2**14).to(dtype).double() / 2**14)
    assert_rounded_once(gradients(found, inputs, retain_graph=True), first, 1e-5)

    def second(result, inputs):
        first = gradients(result, inputs, create_graph=True)
        return gradients(sum(x.double().sum() for x in first), inputs)

    assert_rounded_once(second(found, inputs), second(expected, exact), 1e-4)


def test_a_residual_update_in_place_beside_frozen_weights():
    x, w = random_operands(shapes=[(3, 4), (4, 4)])
    x.requires_grad_()

    def run(multiply):
        h = x * 2
        h += multiply(h, w)
        return gradients(h, x)

    torch.testing.assert_close(run(cgemm.gemm), run(torch.matmul))


@pytest.mark.parametrize("name", list(ACTIVATIONS))
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize("role", ["a", "b", "c"])
def test_a_residual_update_in_place_through_an_activation(name, dtype, role):
    x, w = random_operands(dtype, [(4, 4), (4, 4)])
    h = x.requires_grad_() * 1

    def update(h):
        return cgemm.gemm(**{"a": w, "b": w, role: h}, epilogue=name)

    expected = gradients(h + update(h), x, retain_graph=True)
    h += update(h)
    torch.testing.assert_close(gradients(h, x), expected, rtol=0, atol=0)


@pytest.mark.parametrize("depth", [1, 40])
def test_the_smaller_of_the_sums_and_the_copies_is_kept(depth):
    x, w = random_operands(shapes=[(6, depth), (depth, 5)])
    sizes = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()) or t, lambda t: t):
        cgemm.gemm(x.requires_grad_(), w, epilogue="gelu")
    assert set(sizes) == {w.numel(), min(x.numel(), 30)}
    assert torch.autograd.gradgradcheck(lambda x: cgemm.gemm(x, w, epilogue="gelu"), x, fast_mode=True)


@pytest.mark.parametrize("name", list(ACTIVATIONS))
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_the_backward_products_of_narrow_operands_are_narrow(name, dtype):
    from torch.utils._python_dispatch import TorchDispatchMode

    types = set()

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, _, arguments=(), options=None):
            if function is torch.ops.cgemm.gemm.default:
                types.update(x.dtype for x in arguments[:2])
            return function(*arguments, **options or {})

    inputs = [x.requires_grad_() for x in random_operands(dtype)]
    result = cgemm.gemm(*inputs, epilogue=name)
    with Watch():
        gradients(result, inputs)
    assert types == {dtype}


@pytest.mark.parametrize("other", [0, 1, float("inf"), float("nan")])
def test_the_largest_float16_gradient_passes_a_slope_above_1(other):
    a, b = leaf([[3], [3]]), torch.full((1, 1), 0.5, dtype=torch.float16)
    upstream = torch.tensor([[65504], [other]], dtype=torch.float16)
    (found,) = torch.autograd.grad(cgemm.gemm(a, b, epilogue="gelu"), a, upstream)
    assert found[0].item() == pytest.approx(65504 * 1.12747 / 2, rel=1e-3)


def test_an_empty_float16_product():
    a, b = leaf(torch.ones(0, 2)), leaf(torch.ones(2, 3))
    assert not gradients(cgemm.gemm(a, b, epilogue="gelu"), (a, b))[1].any()


def test_wide_integers_cancel_before_they_are_rounded():
    scale, options = leaf(1, torch.float32), {"out_dtype": torch.float32}
    a, identity = torch.tensor([[2**24 + 1, -(2**24)]], dtype=torch.int32), torch.eye(2, dtype=torch.int32)
    assert gradients(cgemm.gemm(a, identity, scale, **options), scale)[0].item() == 1
    assert gradients(cgemm.gemm(a, identity.float(), scale, **options), scale)[0].item() == 1
    c = torch.tensor([1700000005, -1700000000], dtype=torch.int32)
    assert gradients(cgemm.gemm(torch.ones(1, 2), torch.eye(2), 1, scale, c, **options), scale)[0].item() == 5
    q = torch.tensor([[127] * 2000 + [1], [-127] * 2000 + [0]], dtype=torch.int8)
    assert gradients(cgemm.gemm(q, q[0], scale, **options), scale)[0].item() == 1


def test_the_gradient_of_a_float64_alpha_has_its_precision():
    x, alpha = torch.full((1, 1), 1 + 2.0**-20), leaf(1, torch.float64)
    found = gradients(cgemm.gemm(x, x, alpha, out_dtype=torch.float32), alpha)
    assert found[0].item() == (1 + 2.0**-20) ** 2


@pytest.mark.parametrize("epilogue", [None, "relu", "tanh", "gelu"])
@pytest.mark.parametrize(
    ("wanted", "read"),
    [("a", "b alpha"), ("b", "a alpha"), ("alpha", "a b"), ("beta", "c"), ("c", "beta")],
)
def test_only_what_a_gradient_reads_is_kept(wanted, read, epilogue):
    operands = dict(zip(NAMES, random_operands(), strict=True))
    source = operands[wanted].requires_grad_()
    expected = gradients(expression(**operands, epilogue=epilogue), source)
    for changed in NAMES:
        copies = {name: x.clone() for name, x in operands.items()}
        result = cgemm.gemm(**copies, epilogue=epilogue)
        copies[changed].zero_()
        if changed in read.split():
            with pytest.raises(RuntimeError, match="modified by an inplace operation"):
                gradients(result, source)
        else:
            torch.testing.assert_close(gradients(result, source), expected)


@pytest.mark.parametrize(
    ("name", "dtype", "shapes"),
    [
        *((name, torch.float64, [(2, 3, 4), (4, 5), (), (), (5,)]) for name in ACTIVATIONS),
        *((None, torch.float64, [a, b, (), (), ()]) for a, b in itertools.product([(2,), (2, 2)], repeat=2)),
        ("tanh", torch.float64, [(3, 2), (2, 2, 1), (), (), (2, 3, 1)]),
    ],
    ids=str,
)
def test_vectorized_jacobians_and_hessians(name, dtype, shapes):
    inputs, functional = tuple(random_operands(dtype, shapes)), torch.autograd.functional

    def derivatives(function):
        jacobian = functional.jacobian(lambda *x: function(*x, epilogue=name), inputs, vectorize=True)
        hessian = functional.hessian(
            lambda *x: function(*x, epilogue=name).square().sum(), inputs, vectorize=True
        )
        return jacobian, hessian

    torch.testing.assert_close(derivatives(cgemm.gemm), derivatives(expression))


@pytest.mark.parametrize("name", [None, "sigmoid", "silu"])
def test_batches_of_complex_gradients(name):
    a, *others = random_operands(torch.complex128, [(2, 2), (2, 3), (), (), (3,)])
    inputs = [x.clone().requires_grad_() for x in (a.real, *others)]
    assert torch.autograd.gradcheck(
        lambda *x: cgemm.gemm(*x, epilogue=name), inputs, check_batched_grad=True, fast_mode=True
    )


@pytest.mark.parametrize("name", list(ACTIVATIONS))
def test_batches_of_narrow_gradients(name):
    inputs = tuple(random_operands(torch.float16, [(2, 2), (2, 3), (), (), (3,)]))
    found, expected = (
        torch.autograd.functional.jacobian(
            lambda *x: cgemm.gemm(*x, epilogue=name), inputs, vectorize=batched
        )
        for batched in (True, False)
    )
    torch.testing.assert_close(found, expected)
