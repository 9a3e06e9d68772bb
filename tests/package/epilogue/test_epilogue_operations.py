"""Each operation of an epilogue, and random expressions of them, against NumPy."""

import itertools

import numpy as np
import pytest
import scipy.special
from hypothesis import HealthCheck, given, settings
from hypothesis import seed as hypothesis_seed
from hypothesis import strategies as st
from support import draw, operands

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def apply_all(backend, group, x, y, sum_type):
    """(name, function, result) for each function. They share a program, which spares a GPU many kernels."""
    functions = list(group.values())

    def epilogue(_, row, x, y):
        result = functions[0](x, y)
        for i, function in enumerate(functions[1:], 1):
            result = np.where(row == i, function(x, y), result)
        return result

    a, b = np.zeros((len(functions), 1), sum_type), np.zeros((1, x.size), sum_type)
    rows = np.arange(len(functions))[:, None]
    results = backend.gemm(a, b, epilogue=epilogue, epilogue_args=(rows, x, y), out_dtype=sum_type)
    return zip(group, functions, results, strict=True)


def named(function):
    """A function of one or two values as one of two, with its name."""
    if getattr(function, "nin", 1) == 2:
        return function.__name__, function
    return function.__name__, lambda x, _: function(x)


def functions(names):
    return dict(named(getattr(np, name, None) or getattr(scipy.special, name)) for name in names.split())


def real_pairs(dtype):
    """Every pair of awkward values, then values of every size."""
    limits, random = np.finfo(dtype), np.random.default_rng(0)
    awkward = [0, 0.5, 1, 1.5, 2, 2.5, 3, 88, 104, np.inf, np.nan, limits.max, limits.tiny, limits.tiny / 8]
    pairs = np.array(list(itertools.product([s * x for x in awkward for s in (1.0, -1.0)], repeat=2))).T
    exponents = random.uniform(limits.minexp - limits.nmant, limits.maxexp - 3, (2, 2000))
    scales = np.hstack([2**exponents, np.ones((2, 2000)), np.full((2, 2000), 20)])
    return np.hstack([pairs, random.standard_normal(scales.shape) * scales]).astype(dtype)


def assert_near(found, expected, tolerance, name, x, y):
    good = (found == expected) | (np.isnan(found) & np.isnan(expected))
    good |= np.isfinite(expected) & (abs(found - expected) <= tolerance)
    wrong = np.flatnonzero(~good)[:5]
    assert good.all(), f"{name}({x[wrong]}, {y[wrong]}) gave {found[wrong]}, not {expected[wrong]}"


EXACT_ON_REALS = [
    functions("add subtract multiply divide negative positive square reciprocal sqrt absolute fabs sign"),
    functions("minimum maximum fmin fmax rint floor ceil trunc real imag conjugate remainder"),
    functions("equal not_equal less less_equal greater greater_equal isnan isinf isfinite")
    | functions("logical_and logical_or logical_xor logical_not"),
    {
        "clip": lambda x, y: np.clip(x, -1, y),
        "clip from below": lambda x, y: x.clip(min=y),
        "round": lambda x, _: np.round(x),
        "round to places": lambda x, _: x.round(2),
        "round to tens": lambda x, _: np.around(x, -1),
        "where": lambda x, y: np.where(x, y, 7),
        "** 2": lambda x, _: x**2,
        "** 0.5": lambda x, _: x**0.5,
        "float32": lambda x, _: x.astype(np.float32),
        "int16": lambda x, _: np.fmax(np.fmin(x, 999), -999).astype(np.int16),
        "like": lambda x, y: np.zeros_like(x) + np.ones_like(y) * np.full_like(x, 3),
    },
    {
        "nan_to_num": lambda x, _: np.nan_to_num(x),
        "nan_to_num with values": lambda x, _: np.nan_to_num(x, nan=np.inf, posinf=-1, neginf=2),
        "select": lambda x, y: np.select([x > 1, x > y], [y, -x], 5),
        "a copy is separate": lambda x, y: np.negative(copy := x.copy(), out=copy) + np.copy(x) * y,
        "clip in place": lambda x, y: np.clip(copy := x.copy(), -1, 1, out=copy) + copy,
    },
]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("group", EXACT_ON_REALS, ids=lambda group: next(iter(group)))
def test_exact_functions_give_numpys_values(backend, group, dtype):
    x, y = real_pairs(dtype)
    for name, function, found in apply_all(backend, group, x, y, dtype):
        assert_near(found, function(x, y), 0, name, x, y)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("names", "ulp"),
    [
        ("exp expm1 log log1p tanh log2 log10 erf", 4),
        ("sin cos arctan2 power exp2", 4),
        ("tan arcsin arccos arctan sinh cosh degrees radians rad2deg deg2rad", 8),
    ],
)
def test_elementary_functions_are_within_a_few_ulp(backend, names, ulp, dtype):
    group, (x, y) = functions(names), real_pairs(dtype)
    for name, function, found in apply_all(backend, group, x, y, dtype):
        expected = function(x.astype("float64"), y.astype("float64")).astype(dtype)
        assert_near(found, expected, ulp * np.spacing(abs(expected)), name, x, y)


@pytest.mark.parametrize(("name", "lowest", "ulp"), [("ndtr", -15, 8), ("expit", -105, 4)])
def test_float32_tails_have_a_small_relative_error(backend, name, lowest, ulp):
    x = np.linspace(lowest, 8, 100_001, dtype="float32")
    ((_, function, found),) = apply_all(backend, functions(name), x, x, "float32")
    expected = function(x.astype("float64"), None)
    assert_near(found, expected, ulp * np.spacing(expected.astype("float32")), name, x, x)


def test_float64_tails_have_a_small_relative_error(backend):
    x = np.arange(-37, -1, 1 / 8)  # Their squares are exact.
    ((_, _, found),) = apply_all(backend, functions("ndtr"), x, x, "float64")
    expected = scipy.special.erfcx(-x / 2**0.5) * np.exp(-x * x / 2) / 2
    assert_near(found, expected, 12 * np.spacing(expected), "ndtr", x, x)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_functions_near_their_zeros(backend, dtype):
    x = (draw(200, "complex128") * 10.0 ** np.linspace(-20, -7, 200)).astype(dtype)
    group = functions("log1p expm1") | {"log": lambda _, y: np.log(y)}
    z, w = x.astype("complex128"), (1 + x).astype("complex128") - 1
    series = {
        "log1p": z - z**2 / 2 + z**3 / 3,
        "expm1": z + z**2 / 2 + z**3 / 6,
        "log": w - w**2 / 2 + w**3 / 3,
    }
    for name, _, found in apply_all(backend, group, x, 1 + x, dtype):
        assert_near(found, series[name], 4 * np.finfo(dtype).eps * abs(series[name]), name, x, x)


def test_complex_functions_at_the_ends_of_the_range(backend):
    x, y = np.array([[1.7e308 + 1.7e308j, 5e-324, -3e-320j], [800, -800, 1]])
    group = functions("sqrt") | {"expm1": lambda _, y: np.expm1(y)}
    expected = {"sqrt": np.sqrt(x), "expm1": np.expm1(y.real)}
    for name, _, found in apply_all(backend, group, x, y, "complex128"):
        assert_near(found, expected[name], 1e-15 * abs(expected[name]), name, x, y)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_functions_that_neural_networks_use(backend, dtype):
    group, (x, y), limits = functions("expit ndtr logaddexp floor_divide"), real_pairs(dtype), np.finfo(dtype)
    for name, function, found in apply_all(backend, group, x, y, dtype):
        expected = function(x.astype("float64"), y.astype("float64")).astype(dtype)
        scale = {
            "expit": (2 + np.fmin(abs(x), 1000) / 2) * expected + 4 * limits.tiny / limits.eps,
            "ndtr": 1,
            "logaddexp": 1 + abs(expected),
            "floor_divide": abs(expected) / 2,
        }[name]
        assert_near(found, expected, 2 * limits.eps * scale, name, x, y)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize(
    "names",
    [
        "add subtract multiply divide negative absolute sign real imag conjugate angle rint",
        "minimum maximum equal less less_equal isnan isinf logical_not sqrt",
        "exp expm1 log log1p",
        "tanh sin cos power",
    ],
)
def test_complex_functions(backend, names, dtype):
    parts = itertools.product([0, 1.5, -2, 3], repeat=4)
    pairs = np.array([(complex(p, q), complex(r, s)) for p, q, r, s in parts] + [(np.nan, 1), (1, np.nan)]).T
    group, (x, y) = functions(names), np.hstack([pairs, draw((2, 500), "complex128")]).astype(dtype)
    for name, function, found in apply_all(backend, group, x, y, dtype):
        expected = function(x.astype("complex128"), y.astype("complex128"))
        assert_near(found, expected, 16 * np.finfo(dtype).eps * (abs(expected) + 0.1), name, x, y)


ON_INTEGERS = [
    functions("add subtract multiply negative absolute sign square minimum maximum floor_divide remainder"),
    functions("bitwise_and bitwise_or bitwise_xor invert left_shift right_shift less equal logical_and")
    | {"power": lambda x, y: x ** (y & 63), "astype": lambda x, _: x.astype(np.int8).astype(x.dtype)},
]


@pytest.mark.parametrize("dtype", ["int8", "uint32", "int64", "uint64"])
@pytest.mark.parametrize("group", ON_INTEGERS, ids=lambda group: next(iter(group)))
def test_integers_wrap_as_numpys_do(backend, group, dtype):
    limits = np.iinfo(dtype)
    awkward = [x for x in (limits.min, -7, -1, 0, 1, 2, 7, 31, 32, 63, 64, limits.max) if x >= limits.min]
    x, y = np.hstack([np.array(list(itertools.product(awkward, repeat=2)), dtype).T, draw((2, 300), dtype)])
    for name, function, found in apply_all(backend, group, x, y, "uint64" if dtype == "uint64" else "int64"):
        np.testing.assert_array_equal(found, function(x, y), name)


def test_signed_and_unsigned_compare_by_value(backend):
    group = functions("equal not_equal less less_equal greater greater_equal")
    group |= {"below zero": lambda _, y: y > -1, "past int64": lambda x, _: x < 2**63}
    x = np.array([-1, -1, 0, 2**63 - 1, 2**63 - 1, -(2**63)], "int64")
    y = np.array([2**64 - 1, 0, 0, 2**63, 2**63 - 2, 2**63], "uint64")
    for name, function, found in apply_all(backend, group, x, y, "int64"):
        np.testing.assert_array_equal(found, function(x, y), name)


def test_bools(backend):
    group = functions("add multiply minimum maximum bitwise_xor invert absolute less equal")
    x, y = np.array([[0, 0, 1, 1], [0, 1, 0, 1]], bool)
    for name, function, found in apply_all(backend, group, x, y, "int64"):
        np.testing.assert_array_equal(found, function(x, y), name)


# Random expressions, as trees: a leaf is the number of an input or a constant in a list.

ROUNDED = [np.exp, np.log, np.log1p, np.tanh, np.sin, np.cos, np.power]
UNARY = [np.negative, np.absolute, np.sign, np.square, np.sqrt, np.floor, np.rint, *ROUNDED[:-1]]
BINARY = [np.add, np.subtract, np.multiply, np.divide, np.minimum, np.maximum, np.power]
COMPARISONS = [np.less, np.greater_equal, np.equal, np.not_equal]


@st.composite
def expressions(draw, depth=4):
    if depth == 0:
        return draw(st.integers(0, 2))
    array = st.integers(max(depth - 2, 0), depth - 1).flatmap(expressions)
    anything = array | st.sampled_from([[0], [2], [-1.25], [0.5], [3.0]])
    shape = draw(st.sampled_from(["binary", "unary", "reflected", "where"]))
    if shape == "unary":
        return draw(st.sampled_from(UNARY)), draw(array)
    if shape == "where":
        condition = draw(st.sampled_from(COMPARISONS)), draw(expressions(depth // 4)), [0.5]
        return np.where, condition, draw(array), draw(anything)
    pair = draw(array), draw(anything)
    return draw(st.sampled_from(BINARY)), *(pair if shape == "binary" else pair[::-1])


def evaluate(tree, inputs, disturb=lambda x: x):
    if not isinstance(tree, tuple):
        return tree[0] if isinstance(tree, list) else inputs[tree]
    function, *branches = tree
    value = function(*(evaluate(branch, inputs, disturb) for branch in branches))
    if function in (np.minimum, np.maximum, np.power):
        value = value + 0.0  # NumPy leaves the sign of their zeros to the machine.
    return disturb(value) if function in ROUNDED else value


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("seed", range(4))
def test_random_expressions(backend, dtype, seed, pytestconfig):
    a, b = operands(33, 40, 8, dtype, values="whole", seed=seed)
    arguments = draw((33, 1), dtype, seed=seed), draw(40, dtype, seed=seed + 1) * 3
    arguments[1][:3] = np.nan, np.inf, 0
    inputs = np.broadcast_arrays(a @ b / 8, *arguments)
    eps, random = np.finfo(dtype).eps, np.random.default_rng(seed)
    cases = pytestconfig.getoption("cases") or (60 if backend.name == "cpu" else 4)

    @hypothesis_seed(f"{dtype} {seed}")
    @settings(max_examples=cases, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(expressions())
    def check(tree):
        found = backend.gemm(a, b, 1 / 8, epilogue=lambda *x: evaluate(tree, x), epilogue_args=arguments)
        expected = evaluate(tree, inputs)
        # Exact operations must agree exactly. The rest may err by a few ulp, and the expression may magnify
        # that: the tolerance is how far NumPy's own result moves when they do.
        errors = [lambda _: 4, lambda _: -4] + [lambda shape: random.choice([-4, 4], shape)] * 16
        moved = [
            evaluate(tree, inputs, lambda x, e=e: (x * (1 + eps * e(x.shape))).astype(dtype)) for e in errors
        ]
        distances = [np.where(np.isclose(x, expected, 0, 0, True), 0, abs(x - expected)) for x in moved]
        tolerance = np.max(distances, axis=0)
        settled = np.isfinite(tolerance)
        underflow = np.finfo(dtype).tiny
        assert_near(
            *(x[settled] for x in (found, expected, 2 * tolerance + underflow)),
            tree,
            *(x[settled] for x in inputs[:2]),
        )

    check()
