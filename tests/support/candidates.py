"""Trying a product's candidate kernels, or a sample of them."""

import string

import numpy as np

from .operands import place


def output(shape, dtype, layout="n", **placement):
    """An `out` that holds nothing a product could be mistaken for."""
    return place(np.full(shape, 77 if np.dtype(dtype).kind in "biu" else np.nan, dtype), layout, **placement)


def main_loop(kernel):
    """Names are a family, an arithmetic, a tile, and the variants of the method."""
    return {tuple(kernel.split("_")[:2])}


def methods(kernel):
    family, _, _, *variants = kernel.split("_") + [""] * 2
    return main_loop(kernel) | {(family, variant.rstrip(string.digits)) for variant in variants}


def tiles_and_methods(kernel):
    family, _, tile, *_ = kernel.split("_") + [""] * 2
    return methods(kernel) | {(family, tile)}


def check_candidates(backend, traits, a, b, *scaling, **options):
    """Tries each candidate that has a trait which no better one had; with no `traits`, every one."""
    candidates, seen = backend.explain(a, b, *scaling, **options).candidates, set()
    assert candidates
    for kernel in candidates:
        if traits and traits(kernel) <= seen:
            continue
        seen |= traits(kernel) if traits else set()
        if options.get("out") is not None:
            options["out"][...] = 77
        backend.check(a, b, *scaling, kernel=kernel, bound="exact", **options)
