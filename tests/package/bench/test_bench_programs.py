"""The benchmark's whole programs."""

import itertools
import os
from unittest import mock

import numpy as np
import pytest
from support import run_python

from cgemm._bench import acceleration, programs


def test_a_program_is_timed_alone_and_accelerated():
    output = run_python(
        "-m", "cgemm", "bench", "--group", "programs", "--only", "kinematics", "--seconds", 0.01
    )
    name, alone, accelerated, gain, _, *taken = output.splitlines()[1].split()
    assert (name, taken) == ("kinematics", ["11", "of", "11"])
    assert float(gain) == pytest.approx(float(alone) / float(accelerated), rel=0.2)


def test_another_result_is_a_failure(monkeypatch, tmp_path):
    monkeypatch.setitem(
        programs.PROGRAMS, "drift", programs.Program(lambda: itertools.count(1).__next__, 0.1)
    )
    with mock.patch.dict(os.environ), pytest.raises(ArithmeticError, match="differ by 1"):
        acceleration.compare("drift", 0.01, str(tmp_path))


@pytest.mark.parametrize(("gated", "trains", "autocast"), [(False, False, False), (True, True, True)])
def test_a_transformer_repeats_its_result(monkeypatch, gated, trains, autocast):
    pytest.importorskip("torch")
    from cgemm._bench import transformers

    monkeypatch.setitem(transformers.MODELS, "small", transformers.Sizes(2, 128, 64, 50, gated))
    run = transformers.prepare("small", (2, 9), trains, autocast, device="cpu")
    first = run()
    assert first.shape == (8, 128) and np.abs(first).max() > 0
    np.testing.assert_array_equal(run(), first)
