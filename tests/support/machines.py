"""Runs a test's function in a new process, whose GPU is the real one or the emulator's."""

import emulator
import pytest

from .processes import run_python


def call_in_process(function, *arguments, **environment):
    """Calls a module's top-level function in a fresh interpreter, and returns what it printed."""
    __tracebackhide__ = True
    call = f"import {function.__module__} as module; module.{function.__name__}(*{arguments!r})"
    return run_python("-W", "error::RuntimeWarning", "-c", call, timeout=120, **environment)


def call_emulated(function, *arguments, **environment):
    __tracebackhide__ = True
    return call_in_process(function, *arguments, **emulator.environment(sanitize=False) | environment)


# For a test that takes `call`, and holds on both.
on_both_gpus = pytest.mark.parametrize(
    "call",
    [
        pytest.param(call_emulated, id="emulated"),
        pytest.param(call_in_process, id="gpu", marks=pytest.mark.gpu),
    ],
)
