"""Tensors whose storage is freed, shrunk, resized or written behind autograd's back."""

import numpy as np
import pytest

import cgemm

torch = pytest.importorskip("torch")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


USES = {
    "a": lambda w, x: cgemm.gemm(w, x),
    "b": lambda w, x: cgemm.gemm(x, w),
    "c": lambda w, x: cgemm.gemm(x, x, c=w),
    "out": lambda w, x: cgemm.gemm(x, x, out=w),
    "alpha": lambda w, x: cgemm.gemm(x, x, w),
    "beta": lambda w, x: cgemm.gemm(x, x, 1, w, x),
    "epilogue_args": lambda w, x: cgemm.gemm(x, x, epilogue=np.add, epilogue_args=(w,)),
    "explain": cgemm.explain,
    "TensorView": lambda w, _: cgemm.TensorView(w),
    "to_device": lambda w, _: cgemm.to_device(w),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("form", ["tensor", "requires_grad", "view"])
def test_a_tensor_must_lie_inside_its_storage(device, use, form):
    x = torch.ones(4, 4, device=device)
    for start, left in (16, 0), (0, 0), (16, 127), (0, 63):
        flat = torch.ones(64, device=device, requires_grad=form == "requires_grad")
        w = flat[start + 15] if use in ("alpha", "beta") else flat[start : start + 16].view(4, 4).T
        w = cgemm.TensorView(w) if form == "view" else w
        flat.untyped_storage().resize_(left)
        with pytest.raises(
            ValueError, match=f"needs {4 * start + 64} bytes of its PyTorch storage, which has {left}"
        ):
            USES[use](w, x)


def test_what_is_left_of_a_storage_serves_and_so_does_one_that_is_filled_again(device):
    flat = torch.ones(64, device=device)
    w, empty = flat[16:32].view(4, 4), flat[40:40].view(0, 4)
    flat.untyped_storage().resize_(128)
    assert cgemm.gemm(w, w).sum() == 64 and cgemm.gemm(empty, w).shape == (0, 4)
    flat.untyped_storage().resize_(0).resize_(256)
    flat.fill_(2)
    assert cgemm.gemm(w, w).sum() == 256


@pytest.mark.parametrize("freed", ["a", "b", "alpha", "beta", "c"])
@pytest.mark.parametrize("create_graph", [False, True])
def test_backward_refuses_an_operand_that_has_been_freed(device, freed, create_graph):
    shapes = {"a": (2, 3, 4), "b": (4, 4), "alpha": (), "beta": (), "c": (4,)}
    options = {"dtype": torch.float16, "device": device, "requires_grad": True}
    operands = {name: torch.ones(shape, **options) for name, shape in shapes.items()}
    loss = cgemm.gemm(**operands).sum()
    operands[freed].untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="PyTorch storage, which has 0"):
        torch.autograd.grad(loss, list(operands.values()), create_graph=create_graph)


def test_a_slice_of_a_functional_tensor_has_no_memory_to_read():
    x = torch.arange(12.0).reshape(4, 3)
    assert torch.equal(torch.func.functionalize(lambda x: cgemm.gemm(x[1:], x[1:]))(x), x[1:] @ x[1:])


def assert_stays_in_place(x, exported):
    for resize in lambda: x.untyped_storage().resize_(0), lambda: x.resize_(4000, 4000):
        with pytest.raises(RuntimeError, match="not resizable"):
            resize()
    x.set_(x.new_zeros(1))
    assert float(exported.sum()) == 12


@pytest.mark.parametrize("export", [np.asarray, np.from_dlpack, torch.from_dlpack, cgemm.TensorView.numpy])
def test_an_exported_array_keeps_its_tensor_from_being_resized(export):
    x = torch.ones(4, 4)
    assert_stays_in_place(x, export(cgemm.TensorView(x)[1:].T))


def test_so_does_one_of_a_type_that_numpy_lacks():
    x = torch.ones(4, 4, dtype=torch.bfloat16)
    assert_stays_in_place(x, np.asarray(cgemm.TensorView(x)[1:]))


@pytest.mark.gpu
@pytest.mark.parametrize("export", [torch.from_dlpack, lambda view: torch.as_tensor(view, device="cuda")])
def test_so_does_one_on_a_gpu(export):
    x = torch.ones(4, 4, device="cuda")
    assert_stays_in_place(x, export(cgemm.TensorView(x)[1:].T))


def test_the_means_for_a_gpu_serves_a_storage_on_the_host():
    from cgemm._torch.storage import clear_resizable_flag

    x = torch.ones(12)
    clear_resizable_flag(x.untyped_storage())
    assert_stays_in_place(x, x.detach())


def test_products_copies_and_comparisons_leave_a_tensor_resizable(device):
    x = torch.ones(4, 4, device=device)
    view = cgemm.TensorView(x)
    assert float((view @ view)[0, 0]) == 4 and float(view[0, 0]) == 1 and (view == 1).all()
    assert torch.from_dlpack(view[::-1]).sum() == 16
    assert cgemm.gemm(x.clone().requires_grad_(), view).sum() == 64
    assert x.untyped_storage().resizable()


def under_inference_mode(x):
    with torch.inference_mode():
        return cgemm.TensorView(x)


@pytest.mark.parametrize(
    "reach",
    [
        cgemm.TensorView,
        under_inference_mode,
        lambda x: cgemm.TensorView(x)[::-1].T.mT.subview((0, 0), (2, 2)),
        lambda x: cgemm.TensorView(cgemm.TensorView(x.T)[None][0]),
        lambda x: cgemm.TensorView(x).numpy()[::-1] if x.is_cpu else x,
        lambda x: cgemm.TensorView(np.asarray(cgemm.TensorView(x)).T if x.is_cpu else x),
    ],
)
def test_autograd_learns_of_a_write_through_a_view(device, reach):
    weight, x = torch.ones(2, 2, device=device, requires_grad=True), torch.ones(2, 2, device=device)
    loss, out = (weight * x).sum(), reach(x)
    cgemm.explain(out, out, out=out)
    cgemm.gemm(out, out)
    loss.backward(retain_graph=True)
    cgemm.gemm(np.ones((2, 2), "float32"), np.ones((2, 2), "float32"), out=out)
    assert (x == 2).all()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("wrap", [lambda t: t, cgemm.TensorView], ids=["tensor", "view"])
def test_a_product_beside_a_dask_array_leaves_a_tensor_resizable(wrap, device):
    lazy, tensor = pytest.importorskip("dask.array").ones((4, 4)), torch.ones(4, 4, device=device)
    x = wrap(tensor)
    assert (cgemm.gemm(lazy, x, c=x, epilogue=np.add, epilogue_args=(x,)).compute() == 6).all()
    assert tensor.resize_(8, 8).shape == (8, 8)


@pytest.mark.filterwarnings("ignore:Named tensors")
@pytest.mark.parametrize("needs_gradient", [False, True])
def test_named_tensors(needs_gradient, device):
    x = torch.ones(2, 2, device=device, requires_grad=needs_gradient)
    named = x.refine_names("rows", "columns")
    result = cgemm.gemm(named, named, c=named, epilogue="relu")
    assert result.names == (None, None) and result.device == x.device and (result == 3).all()
    if needs_gradient:
        assert (torch.autograd.grad(result.sum(), x)[0] == 5).all()
        for create_graph in False, True:
            total = cgemm.gemm(named, named).sum()
            assert (torch.autograd.grad(total, x, create_graph=create_graph)[0] == 4).all()
