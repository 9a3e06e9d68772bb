"""Seeded random products. `--cases` sets how many, and a failure names the seeds that make it again.

A Form holds all that a GPU kernel is specialised for, and a case draws only sizes and values within one.
That keeps many thousands of cases to a few hundred compilations.
"""

from dataclasses import dataclass
from random import Random

import numpy as np
import pytest
from support import ALL_TYPES, draw, place
from support.backends import allocation_of
from support.dtypes import COMPLEX, FLOAT, INTEGER, kind, promote, result_type

SHARDS = 16
QUICK_CASES = {"cpu": 3200, "gpu": 192}
CASES_IN_A_FORM = {"cpu": 4, "gpu": 128}
SIZE_RANGES = [(1, 1), (2, 8), (9, 40), (41, 127), (129, 280)]
TUNED_TYPES = ["float16", "bfloat16", "float32", "float64", "int8", "complex64", "float8_e4m3fn"]


@dataclass
class Form:
    types: dict  # Of a, b, c and out; None where there is no such array.
    placements: dict
    sizes: list  # The ranges of m, n and k.
    multiple: int
    batch_shapes: list  # For a, b and c: which of the batch's axes each has.
    c_axes: tuple
    scalar_kind: int
    overlap: str
    conjugates: dict
    kernel: str | None = None


def draw_placement(random, dtype):
    placement = {"layout": random.choice("nnnttf"), "align": random.choice([1, 16, 16])}
    if dtype is None or random.random() < 0.6:
        return placement
    size = np.dtype(dtype).itemsize
    return placement | random.choice(
        [
            {"pad": random.randint(1, 3)},
            {"step": random.randint(2, 3)},
            {"flip": random.choice([(-1,), (-2,), (0,), (-1, -2)])},
            {"offset": size},
            {"offset": random.randint(1, 15)},
        ]
    )


def draw_form(random):
    a = random.choice(random.choice([ALL_TYPES, TUNED_TYPES]))
    b = random.choice([a, a, random.choice(ALL_TYPES)])
    c = random.choice([None, None, a, random.choice(ALL_TYPES)])
    scalar_kind = random.choice([0, INTEGER, INTEGER, max(INTEGER, kind(a)), FLOAT])
    natural = result_type(a, b, *[[None, 1, 1.0, 1j][scalar_kind]] * 2, c)
    out = random.choice([None, natural.name, random.choice(ALL_TYPES)])
    # Complex cannot become real, and integers that promote to a float could either wrap or saturate.
    all_integers = max(kind(a), kind(b)) <= INTEGER
    if out and kind(out) < kind(natural) and (kind(natural) == COMPLEX or all_integers):
        out = natural.name
    types = {"a": a, "b": b, "c": c, "out": out}
    rank = random.choice([0, 0, 0, 1, 1, 2, 4])
    ranges = SIZE_RANGES[: 5 if rank < 2 else 3]
    sizes = [random.choice(ranges + ranges[-2:]) for _ in "mnk"]
    if rank == 0 and random.random() < 0.1:
        sizes = [random.choice(SIZE_RANGES[:3]), random.choice(SIZE_RANGES[:3]), (1000, 5000)]
    return Form(
        types,
        {name: draw_placement(random, dtype) for name, dtype in types.items()},
        sizes,
        random.choice([1, 16]),
        [[random.random() < 0.75 for _ in range(rank)] for _ in "abc"],
        random.choice([(True, True), (True, True), (False, True), (True, False), (False, False)]),
        scalar_kind,
        random.choice(["", "", "", "", "a", "b", "c", "in place", "gram"]),
        {name: random.random() < 0.3 for name in ("conj_a", "conj_b")},
    )


def draw_scalar(random, scalar_kind):
    whole = random.choice([1, 1, -1, 2, 3, -7, 0])
    return [None, whole, whole * random.choice([1.0, random.uniform(0, 2)]), complex(whole, random.random())][
        scalar_kind
    ]


def draw_case(random, form):
    """The arguments and options of one call."""
    m, n, k = (size if size < form.multiple else size - size % form.multiple
               for size in (random.randint(*limits) for limits in form.sizes))  # fmt: skip
    batch = [random.randint(2, 3) for _ in form.batch_shapes[0]]
    a_batch, b_batch, c_batch = ([size if has else 1 for size, has in zip(batch, axes, strict=True)]
                                 for axes in form.batch_shapes)  # fmt: skip
    # Wide integers that meet a float are kept small, since it is open whether their sum wraps first.
    kinds = [kind(dtype) for dtype in form.types.values() if dtype]
    meets_float = max(*kinds, form.scalar_kind, kind(promote(*filter(None, form.types.values())))) > INTEGER
    values = "whole" if meets_float and min(kinds[:2]) <= INTEGER else random.choice(["whole", "normal"])

    def array(name, shape):
        return place(draw(shape, form.types[name], values, random.getrandbits(32)), **form.placements[name])

    a, b = array("a", (*a_batch, m, k)), array("b", (*b_batch, k, n))
    if form.overlap == "gram" and form.types["a"] == form.types["b"]:
        b, n, b_batch = a.mT, m, a_batch
    shape = (*np.broadcast_shapes(a_batch, b_batch), m, n)
    c_shape = (
        *np.minimum(c_batch, shape[:-2]).astype(int),
        m if form.c_axes[0] else 1,
        n if form.c_axes[1] else 1,
    )
    c = array("c", c_shape) if form.types["c"] else None
    out = array("out", shape) if form.types["out"] else None
    shared = {"a": a, "b": b, "c": c}.get(form.overlap)
    if out is not None and shared is not None and allocation_of(shared).size >= out.nbytes + 256:
        out = np.ndarray(shape, out.dtype, shared.base, 256)
    if form.overlap == "in place" and form.types["c"] and form.types["c"] == form.types["out"]:
        c = out
    alpha = draw_scalar(random, form.scalar_kind)
    beta = None if c is None else draw_scalar(random, form.scalar_kind)
    options = {} if out is None else {"out": out, "out_dtype": out.dtype}
    return (a, b, alpha, beta, c), options | form.conjugates


def check_case(backend, random, form):
    """A form keeps the kernel that it first drew, so sizes are drawn until that is a candidate again."""
    for _ in range(8):
        arguments, options = draw_case(random, form)
        candidates = backend.explain(*arguments, **options).candidates
        form.kernel = form.kernel or random.choice(candidates)
        if form.kernel in candidates:
            break
    backend.check(*arguments, **options, kernel=form.kernel if form.kernel in candidates else None)


@pytest.mark.parametrize("shard", range(SHARDS))
def test_random_products(backend, shard, request):
    count = -(-(request.config.getoption("cases") or QUICK_CASES[backend.name]) // SHARDS)
    for index in range(count):
        form_index, place_in_form = divmod(index, CASES_IN_A_FORM[backend.name])
        if place_in_form == 0:
            form = draw_form(Random(f"form {shard} {form_index}"))
        try:
            check_case(backend, Random(f"case {shard} {index}"), form)
        except Exception as error:
            error.add_note(f"case {index} of shard {shard}: {form}")
            raise
