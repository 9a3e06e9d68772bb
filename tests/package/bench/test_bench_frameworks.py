"""The benchmark's cases in PyTorch and JAX, at small sizes on the CPU."""

import functools

import pytest
from support import run_python

from cgemm._bench import frameworks

pytest.importorskip("torch")
SMALLER = {"gpt2": {"tokens": (2, 9)}, "cross": {"sizes": (9, 50, 16)}, "jit": {"size": 32}}


@pytest.mark.parametrize("name", frameworks.CONTESTS)
@pytest.mark.sampled(2)
def test_both_contenders_agree(monkeypatch, name):
    from cgemm._bench import transformers

    pytest.importorskip("jax" if name.startswith("jit") else "torch")
    contest = frameworks.CONTESTS[name]
    prepare = functools.partial(contest.prepare, **SMALLER.get(name.partition("_")[0], {}))
    monkeypatch.setitem(frameworks.CONTESTS, name, contest._replace(prepare=prepare))
    monkeypatch.setitem(transformers.MODELS, "gpt2", transformers.Sizes(2, 128, 64, 50))
    peer, ours, ratio = map(float, frameworks.compare(name, "cpu", 0.001).split()[:3])
    assert ratio == pytest.approx(peer / ours, rel=0.05, abs=0.01)


def test_another_result_is_a_failure(monkeypatch):
    wrong = frameworks.Contest(lambda _: frameworks.Pair(lambda: 1, lambda: 2, str), 1, 0.1)
    monkeypatch.setitem(frameworks.CONTESTS, "wrong", wrong)
    with pytest.raises(ArithmeticError, match="differ by 1"):
        frameworks.compare("wrong", "cpu", 0.001)


def test_the_command():
    output = run_python("-m", "cgemm", "bench", "--group", "frameworks", "--only", "vmap", "--seconds", 0.01)
    name, *figures = output.splitlines()[1].split()
    assert name == "vmap" and float(figures[2]) > 0
