"""Programs that never mention cgemm. Each function prepares one, and returns a function that runs it."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

Run = Callable[[], Any]


def _uniform(*shape: int, dtype: Any = np.float32) -> Any:
    return np.random.default_rng(shape).random(shape, dtype)


def ridge() -> Run:
    from sklearn.linear_model import Ridge

    x, y = _uniform(60000, 4096, dtype=np.float64), _uniform(60000, dtype=np.float64)
    return lambda: Ridge().fit(x, y).coef_


def cosine_similarity() -> Run:
    from sklearn.metrics import pairwise

    queries, documents = _uniform(12000, 1536) - 0.5, _uniform(24000, 1536) - 0.5
    return lambda: pairwise.cosine_similarity(queries, documents)[::100].copy()


def nmf() -> Run:
    from sklearn.decomposition import NMF

    x = _uniform(20000, 4096)
    return lambda: NMF(512, init="random", solver="mu", max_iter=8, tol=0, random_state=0).fit_transform(x)


def matrix_power() -> Run:
    transitions = _uniform(6000, 6000, dtype=np.float64) / 3000
    return lambda: np.linalg.matrix_power(transitions, 16)


def kmeans() -> Run:
    from sklearn.cluster import KMeans

    x = _uniform(100_000, 128)
    return lambda: KMeans(256, init=x[:256], max_iter=10, tol=0).fit(x).inertia_


def square(dtype: str) -> Run:
    a = (8 * _uniform(1024, 1024)).astype(dtype)
    b = a[::-1].copy()
    return lambda: a @ b


def reachability() -> Run:
    edges = (_uniform(1000, 1000) < 0.001) | np.eye(1000, dtype=bool)
    return lambda: np.linalg.matrix_power(edges, 8)


def kinematics() -> Run:
    joints = _uniform(12, 20_000, 4, 4, dtype=np.float64)
    return lambda: functools.reduce(np.matmul, joints)


def small_loop(on_gpu: bool) -> Run:
    step: Any = np.full((4, 4), 0.25, np.float32)
    if on_gpu:
        import torch

        step = torch.from_numpy(step).cuda()
    return lambda: float(functools.reduce(lambda x, _: x @ step, range(5000), step)[0, 0])


def transformer(name: str, **options: Any) -> Run:
    from . import transformers

    return transformers.prepare(name, **options)


class Program(NamedTuple):
    prepare: Callable[[], Run]
    tolerance: float  # On the relative difference, in norm, between its two results.
    needs_gpu: bool = True  # To run, or to gain.


_with = functools.partial
PROGRAMS = {
    "ridge": Program(ridge, 1e-10),
    "cosine_similarity": Program(cosine_similarity, 1e-5),
    "nmf": Program(nmf, 1e-4),
    "matrix_power": Program(matrix_power, 1e-12),
    "bert": Program(_with(transformer, "bert", tokens=(32, 512)), 1e-4),
    "llama_step": Program(_with(transformer, "llama", tokens=(16, 512), trains=True), 1e-4),
    "llama_autocast": Program(
        _with(transformer, "llama", tokens=(16, 512), trains=True, autocast=True), 5e-2
    ),
    "gpt2_autocast": Program(_with(transformer, "gpt2", tokens=(16, 512), trains=True, autocast=True), 5e-2),
    "three_tokens": Program(_with(transformer, "bert", tokens=(1, 3)), 1e-4),
    "torch_4x4_loop": Program(_with(small_loop, on_gpu=True), 1e-6),
    "float16": Program(_with(square, "float16"), 1e-3, needs_gpu=False),
    "int32": Program(_with(square, "int32"), 0, needs_gpu=False),
    "reachability": Program(reachability, 0, needs_gpu=False),
    "kinematics": Program(kinematics, 1e-14, needs_gpu=False),
    "kmeans": Program(kmeans, 1e-4, needs_gpu=False),
    "numpy_4x4_loop": Program(_with(small_loop, on_gpu=False), 1e-6, needs_gpu=False),
}
