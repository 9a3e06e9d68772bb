"""The benchmark's reductions, at sizes that a CPU can take."""

import pytest

from cgemm._bench import reductions

pytest.importorskip("torch")


@pytest.mark.parametrize("name", ["top100", "top10_sorted", "argmin", "logsumexp", "gaussian"])
def test_a_row_is_verified_and_timed(monkeypatch, name):
    monkeypatch.setitem(reductions.ROWS, name, reductions.ROWS[name]._replace(m=20, n=300, k=32))
    peer, ours, kernel = reductions.compare(name, 0.001, "cpu")
    assert min(peer, ours) > 0 and kernel.startswith("cpu_")


def test_a_wrong_choice_is_a_failure(monkeypatch):
    farthest = reductions.ARGMIN._replace(
        options=lambda *_: {"epilogue": lambda d: d.argmin(1, keepdims=True)}
    )
    monkeypatch.setitem(reductions.ROWS, "wrong", reductions.Row(farthest, "float32", 20, 300, 32, 1))
    with pytest.raises(ArithmeticError, match="differ"):
        reductions.compare("wrong", 0.001, "cpu")
