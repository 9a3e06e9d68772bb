"""group_sizes, in both forms. An array of sizes lies where the factors do, and a list on the host."""

import _cgemm
import emulator
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import assert_product, draw, place
from support.hardware import HARDWARE
from support.quantized import draw_quantized, grouped_product, sample
from support.stand_ins import only_stand_ins

import cgemm

SIZES = [[70, 0, 1, 129, 0, 23], [0, 0, 0, 0, 0, 0], [0, 230, 0, 0, 0, 0], [64, 64, 64, 32, 4, 2]]


def factors(form, dtype, groups=6, length=230, layout="nt"):
    shapes = [(length, 40), (groups, 40, 72)] if form == "rows" else [(40, length), (length, 72)]
    return [place(draw(shape, dtype, "whole", seed), layout[seed]) for seed, shape in enumerate(shapes)]


@pytest.mark.small
@pytest.mark.parametrize(("form", "layout"), [("rows", "nt"), ("depth", "tn")])
def test_both_forms(backend, form, layout):
    a, b = factors(form, "float16", layout=layout)
    for sizes in SIZES:
        expected = grouped_product(a, b, sizes).astype("float16")
        assert_array_equal(backend.gemm(a, b, group_sizes=np.int32(sizes)), expected, strict=True)


@pytest.mark.parametrize(
    ("form", "dtype", "layout"),
    [
        ("rows", "float32", "tn"),
        ("depth", "bfloat16", "nt"),
        ("rows", "int8", "nt"),
        ("depth", "float64", "nn"),
    ],
)
def test_types_and_layouts(backend, thorough, form, dtype, layout):
    """With 232, lines along the depth are aligned, though groups are not."""
    sample(thorough or dtype in ("float32", "bfloat16"))
    a, b = factors(form, dtype, length=232, layout=layout)
    out_dtype = "int32" if dtype == "int8" else "float64" if dtype == "float64" else "float32"
    found = backend.gemm(a, b, group_sizes=place(np.uint8(SIZES[0]), step=3), out_dtype=out_dtype)
    assert_array_equal(found, grouped_product(a, b, SIZES[0]))


@pytest.mark.parametrize("kind", [np.array, list])
def test_the_epilogue_takes_a_row_for_each_group(backend, thorough, kind):
    sample(thorough or kind is np.array)
    a, b = factors("rows", "float16", length=150, groups=4)
    bias, weights, sizes = (
        draw((4, 1, 72), "float32", "whole"),
        draw((150, 1), "float32", "whole"),
        [64, 0, 0, 64],
    )
    a[128:] = np.nan
    out = place(np.full((150, 72), np.nan, np.float32), "t")
    epilogue = {"epilogue": lambda d, w: abs(d) * w + 1, "epilogue_args": (weights,)}
    backend.gemm(a, b, c=bias, out=out, group_sizes=kind(sizes), **epilogue)
    assert_array_equal(out[:128], (grouped_product(a, b, sizes, bias, abs) * weights + 1)[:128])
    assert_array_equal(out[128:], 0)


def test_the_gram_matrix_of_each_group(backend):
    x = draw((230, 40), "float16", "whole")
    found = backend.gemm(x.T, x, group_sizes=np.int32(SIZES[0]), out_dtype="float32")
    assert_array_equal(found, grouped_product(x.T, x, SIZES[0]))


def test_gradients_accumulate_in_place(backend):
    a, b = factors("depth", "float16", layout="tn")
    a[:, sum(SIZES[0]) :], total = np.nan, draw((6, 40, 72), "float32", "whole")
    expected = grouped_product(a, b, SIZES[0], total)
    assert_array_equal(backend.gemm(a, b, c=total, out=total, group_sizes=np.int32(SIZES[0])), expected)


@pytest.mark.parametrize(("length", "sizes"), [(230, SIZES[0]), (9, [2, 0, 1, 0, 4, 0])])
def test_quantized_experts(backend, length, sizes):
    w, elements = draw_quantized((6, 72, 48), block=(1, 16), put=backend.put)
    a, bias = draw((length, 48), "float16", "whole"), draw((6, 1, 72), "float32", "whole")
    found = backend.gemm(a, w.mT, c=bias, group_sizes=np.int32(sizes))
    assert_array_equal(found, grouped_product(a, elements.mT, sizes, bias))
    assert ("decode" in backend.explain(a, w.mT, group_sizes=np.int32(sizes)).kernel) == (length == 9)


@pytest.mark.parametrize("form", ["rows", "depth"])
def test_a_panel_knows_where_it_lies_among_the_groups(gpu, form):
    w, elements = draw_quantized((6, 72, 48) if form == "rows" else (72, 230), block=(1, 10), put=gpu.put)
    a, options = (
        draw((230, 48) if form == "rows" else (40, 230), "float16", "whole"),
        {"out_dtype": "float32"},
    )
    assert gpu.explain(a, w.mT, group_sizes=np.int32(SIZES[0]), **options).workspace_bytes > 30_000
    found = gpu.gemm(a, w.mT, group_sizes=np.int32(SIZES[0]), memory_limit=30_000, **options)
    assert_array_equal(found, grouped_product(a, elements.mT, SIZES[0]))


@pytest.mark.parametrize("form", ["rows", "depth"])
def test_other_sizes_need_no_other_stand_in(form):
    def kernels(length, groups):
        x, w = np.empty((length, 1024), "bfloat16"), np.empty((groups, 768, 1024), "bfloat16")
        factors = (x, w.mT) if form == "rows" else (x.T, x[:, :768])
        with only_stand_ins():
            steps = _cgemm._plan(HARDWARE["h100"], *factors, group_sizes=[0] * groups)["steps"]
        return {step["definitions"] for step in steps if step["name"] in ("hopper", "portable")}

    found = [kernels(length, groups) for length in (1, 7, 100, 999, 4096, 30000) for groups in (2, 8, 64)]
    assert 1 <= len(set().union(*found)) <= 2  # One for each main loop.


def test_quantized_factors_cut_along_the_depth(cpu):
    w, elements = draw_quantized((230, 230))
    x = draw((3, 230), "float32", "whole")
    for sizes in SIZES:
        assert_array_equal(cpu.gemm(x, w.T, group_sizes=sizes), grouped_product(x, elements.T, sizes))
        assert_array_equal(cpu.gemm(w.T, x.T, group_sizes=sizes), grouped_product(elements.T, x.T, sizes))


def test_a_few_rows_are_decoded_from_where_their_group_begins(backend):
    w, elements = draw_quantized((37, 96), block=(1, 16), zeros="uint8", put=backend.put)
    x, sizes = draw((3, 96), "float32", "whole"), [32, 32, 22]
    assert_array_equal(backend.gemm(x, w.T, group_sizes=sizes), grouped_product(x, elements.T, sizes))


@pytest.mark.parametrize("kind", [np.array, list])
def test_reductions(backend, thorough, kind):
    sample(thorough or kind is np.array)
    a, b = factors("rows", "float16", length=150, groups=4)
    bias, sizes = draw((4, 1, 72), "float32", "whole"), [0, 64, 64, 0]
    sums = grouped_product(a, b, sizes, bias, lambda d: 1 - d)
    options = {
        "c": bias,
        "epilogue": lambda d: (cgemm.topk(1 - d, 3), (1 - d).argmin(1)),
        "memory_limit": 200_000,
    }
    (values, places), first = backend.gemm(a, b, group_sizes=kind(sizes), **options)
    assert_array_equal(values, -np.sort(-sums)[:, :3])
    assert_array_equal(first, sums.argmin(1))
    assert not places[128:].any()
    assert backend.explain(a, b, group_sizes=kind(sizes), **options).kernel != "none"


@pytest.mark.parametrize("axis", [1, 2, (1, 2)])
def test_reductions_of_the_second_form(backend, thorough, axis):
    sample(thorough or axis == 1)
    a, b = factors("depth", "float16", layout="tn")
    found = backend.gemm(
        a, b, group_sizes=np.int32(SIZES[0]), epilogue=lambda d: (d - 1).max(axis), memory_limit=200_000
    )
    assert_array_equal(found, grouped_product(a, b, SIZES[0]).max(axis) - 1)


def test_nothing_to_multiply(backend, thorough):
    sample(thorough)
    for form, groups, length in ("rows", 0, 5), ("rows", 2, 0), ("depth", 0, 5), ("depth", 2, 0):
        a, b = factors(form, "float16", groups, length)
        expected = grouped_product(a, b, [0] * groups)
        assert_array_equal(backend.gemm(a, b, group_sizes=np.zeros(groups, np.int32)), expected)
    a, b = factors("rows", "float16")
    options = {"c": np.ones((6, 1, 0), np.float32), "epilogue": lambda d: d.sum(1)}
    assert_array_equal(backend.gemm(a, b[..., :0], group_sizes=np.int32(SIZES[0]), **options), np.zeros(230))
    found = backend.gemm(a * np.nan, b, 0, c=1, group_sizes=np.int32(SIZES[0]))
    assert_array_equal(found, grouped_product(a * 0, b, SIZES[0], 1))


@pytest.mark.parametrize(("form", "layout"), [("rows", "nt"), ("depth", "tn")])
def test_a_gpu_mends_the_sizes(gpu, form, layout):
    a, b = factors(form, "float16", groups=270, layout=layout)
    sizes, mended = np.int64([-5, 1] * 133 + [66, 2**63 - 1, 2**63 - 1, 7]), [0, 1] * 133 + [66, 31, 0, 0]
    assert_array_equal(gpu.gemm(a, b, group_sizes=sizes), grouped_product(a, b, mended))


def require_generation(kernel):
    generation = _cgemm._hardware(0)["generation"]
    if (kernel.startswith("hopper") and generation != 90) or ("split" in kernel and generation < 80):
        pytest.skip("this GPU has no such kernel")


@pytest.mark.parametrize(
    ("kernel", "dtype", "layout"),
    [
        pytest.param("hopper_half_128x256_cluster_ragged", "float16", "nt", marks=pytest.mark.small),
        ("hopper_half_128x256_abreast_ragged", "float16", "nn"),
        ("hopper_half_64x128_ragged_parts2", "float16", "tn"),
        ("hopper_float8_128x128_ragged", "float8_e4m3fn", "nt"),
        ("portable_half_64x64_ragged", "float16", "tn"),
        pytest.param("hopper_half_128x128_segments", "float16", "tn", marks=pytest.mark.small),
        ("hopper_half_64x64_segments_parts2", "float16", "nt"),
        ("portable_half_64x64_segments", "float16", "nt"),
    ],
)
def test_a_tile_stops_where_its_group_ends(gpu, kernel, dtype, layout):
    """The groups end in each of a cluster's warpgroups, and NaN follows the last."""
    sizes = np.int32([70, 0, 1, 300, 129, 200])
    rows = "ragged" in kernel
    shapes = [(720, 200), (6, 200, 264)] if rows else [(136, 720), (720, 72)]
    a, b = (place(draw(shape, dtype, "whole", seed), layout[seed]) for seed, shape in enumerate(shapes))
    a[np.s_[700:] if rows else np.s_[:, 700:]] = np.nan
    require_generation(kernel)
    bias = draw((6, 1, b.shape[-1]), "float32", "whole")
    found = gpu.gemm(a, b, c=bias, group_sizes=sizes, kernel=kernel, out_dtype="float16")
    assert_array_equal(found, grouped_product(a, b, sizes, bias).astype("float16"))


@pytest.mark.parametrize("kernel", ["hopper_split_128x128_cluster_ragged", "portable_split_64x64_ragged"])
def test_the_split_hands_over_what_its_guard_refuses(gpu, kernel):
    sizes = np.int32([70, 0, 1, 300, 129])
    a, b = draw((512, 160), "float32"), draw((5, 160, 136), "float32", seed=1)
    a[[69, 70, 333, 499]] *= 1e30  # No scale brings these into float16.
    a[500:] = np.nan
    require_generation(kernel)
    found = gpu.gemm(a, b, group_sizes=sizes, kernel=kernel)
    for end, size, matrix in zip(sizes.cumsum(), sizes, b, strict=True):
        assert_product(found[end - size : end], a[end - size : end], matrix)
    assert_array_equal(found[500:], 0)


@pytest.mark.parametrize(
    ("kernel", "dtype"),
    [("hopper_split_128x128_segments", "float32"), ("portable_split_64x64_segments", "complex64")],
)
def test_groups_of_the_depth_are_split_each_by_itself(gpu, kernel, dtype):
    """One is far smaller than its neighbours, one is too short to split, and one has lines with few terms."""
    sizes = np.int32([301, 0, 157, 9, 990])
    a, b = draw((40, 1504), dtype), draw((1504, 72), dtype, seed=1)
    a[:, 301:458] *= 2.0**-40
    a[3, 469:], a[20, 470:] = 0, a[20, 470:] * 1e30
    a[:, sizes.sum() :] = np.nan
    require_generation(kernel)
    found = gpu.gemm(a, b, group_sizes=sizes, kernel=kernel)
    for end, size, matrix in zip(sizes.cumsum(), sizes, found, strict=True):
        assert_product(matrix, a[:, end - size : end], b[end - size : end])


def test_sizes_on_a_gpu_need_a_little_workspace(gpu):
    with pytest.raises(MemoryError, match="memory_limit"):
        gpu.gemm(*factors("rows", "float16"), group_sizes=np.int32(SIZES[0]), memory_limit=16)


def test_host_arrays_are_streamed(gpu):
    a, b = factors("rows", "float16", length=150, groups=4)
    assert_array_equal(
        cgemm.gemm(a, b, group_sizes=[64, 0, 0, 64], device="cuda"), grouped_product(a, b, [64, 0, 0, 64])
    )


def test_a_graph_follows_new_sizes(gpu):
    torch = pytest.importorskip("torch")
    if emulator.is_active() or not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    a, b = factors("rows", "float16")
    x, w = torch.tensor(a.copy(), device="cuda"), torch.tensor(b.mT.copy(), device="cuda")
    sizes, graph = torch.zeros(6, dtype=torch.int32, device="cuda"), torch.cuda.CUDAGraph()
    cgemm.gemm(x, w.mT, group_sizes=sizes)
    with torch.cuda.graph(graph):
        result = cgemm.gemm(x, w.mT, group_sizes=sizes)
    for new in SIZES:
        sizes.copy_(torch.tensor(new))
        graph.replay()
        assert_array_equal(result.cpu(), grouped_product(a, b, new))


@pytest.mark.parametrize("streamed", [False, True])
def test_a_kernel_need_suit_only_the_largest_group(gpu, streamed):
    a, b, sizes = draw((72, 1032), "bfloat16", "whole"), draw((1032, 72), "bfloat16", "whole"), [1024, 1, 0]
    operands = (a, b) if streamed else (gpu.put(a), gpu.put(b))
    options = {"group_sizes": sizes, "epilogue": lambda d: d.max(2), "device": "cuda"}
    kernel = next(x for x in cgemm.explain(*operands, **options).candidates if "_parts" in x)
    found = gpu.get(cgemm.gemm(*operands, **options, kernel=kernel))
    assert_array_equal(found, grouped_product(a, b, sizes).max(2))


def test_out_may_hold_the_sizes():
    sizes = np.array([1, 1])
    cgemm.gemm(np.ones((2, 3), int), np.ones((2, 3, 1), int), group_sizes=sizes, out=sizes[:, None])
    assert sizes.tolist() == [3, 3]


def test_frames_and_series():
    pandas = pytest.importorskip("pandas")
    a, b = factors("rows", "float64", groups=2, length=5)
    found = cgemm.gemm(pandas.DataFrame(a), b, group_sizes=pandas.Series([1, 3]))
    assert_array_equal(found, grouped_product(a, b, [1, 3]))


def test_the_labels_of_the_sizes_meet_those_of_the_groups():
    pandas, xarray = pytest.importorskip("pandas"), pytest.importorskip("xarray")
    a, b = factors("rows", "float64", groups=2, length=5)
    experts = xarray.DataArray(b, dims=("expert", "k", "n"), coords={"expert": ["p", "q"]})
    sizes = pandas.Series({"q": 3, "p": 1})
    with pytest.raises(ValueError, match="axis 0 of b and on axis 0 of group_sizes disagree"):
        cgemm.gemm(a, experts, group_sizes=sizes)
    with pytest.raises(ValueError, match="axis 0 of c and on axis 0 of group_sizes disagree"):
        cgemm.gemm(b[0] @ b[0].T, b[0], c=experts, group_sizes=sizes * 0)
    assert_array_equal(cgemm.gemm(a, experts, group_sizes=sizes.sort_index()), grouped_product(a, b, [1, 3]))
    rows = pandas.DataFrame(a, pandas.Index(list("pqqqq"), name="expert"))
    found = cgemm.gemm(rows, b, group_sizes=rows.groupby("expert").size())
    assert_array_equal(found, grouped_product(a, b, [1, 4]))


A, B = np.ones((5, 3)), np.ones((2, 3, 4))


@pytest.mark.parametrize(
    ("b", "options", "error", "message"),
    [
        (B, {"group_sizes": [3, -1]}, ValueError, r"group_sizes\[1\] is -1, which is negative"),
        (B, {"group_sizes": [3, 3]}, ValueError, "more than the 5 rows of a"),
        (B, {"group_sizes": np.uint64([1, 2**63])}, ValueError, "more than the 5 rows of a"),
        (B[0], {"group_sizes": [2, 2]}, ValueError, "more than the 3 columns of a"),
        (B, {"group_sizes": [1, 1, 1]}, ValueError, r"has 3 sizes, but b has shape \(2, 3, 4\)"),
        (B, {"group_sizes": [1.0, 1.0]}, TypeError, "must hold integers"),
        (B, {"group_sizes": 2}, ValueError, "must have one axis"),
        (B[None], {"group_sizes": [1, 1]}, ValueError, r"needs \(M, K\) with \(G, K, N\) or \(K, N\)"),
        (B, {"group_sizes": [1, 1], "c": np.ones((2, 5, 4))}, ValueError, "c has shape"),
        (B, {"group_sizes": [1, 1], "epilogue": lambda d: d.sum(0)}, TypeError, "which group_sizes cuts"),
    ],
)
def test_errors(b, options, error, message):
    with pytest.raises(error, match=message):
        cgemm.gemm(A, b, **options)
