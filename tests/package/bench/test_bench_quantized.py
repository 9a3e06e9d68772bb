"""The benchmark's quantised factors and groups, at sizes that a CPU can take."""

import pytest

import cgemm
from cgemm._bench import quantized

pytest.importorskip("torch")


def shrink(monkeypatch, name):
    monkeypatch.setitem(quantized.ROWS, name, quantized.ROWS[name]._replace(m=16, n=32, k=128))


@pytest.mark.parametrize("name", ["float4_1", "quantize", "groups_8", "int4_cpu"])
def test_a_row_is_verified_and_timed(monkeypatch, name):
    shrink(monkeypatch, name)
    is_numpys = name == quantized.ON_CPU
    *times, kernel = (
        quantized.compare_with_numpy(name, 0.001) if is_numpys else quantized.compare(name, 0.001, "cpu")
    )
    assert min(times) > 0 and kernel.startswith(("cpu_", "quantize"))


def test_a_wrong_result_is_a_failure(monkeypatch):
    shrink(monkeypatch, "int4_1")
    monkeypatch.setattr(cgemm, "gemm", lambda x, w, gemm=cgemm.gemm: gemm(x, w, 1.05))
    with pytest.raises(ArithmeticError, match="differ"):
        quantized.compare("int4_1", 0.001, "cpu")
