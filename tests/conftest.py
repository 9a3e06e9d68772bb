"""Options, markers and the back-end fixtures."""

import collections
import os
import runpy
import signal

import _cgemm
import pytest
from support import CPU, GPU, ROOT, why_no_gpu

MARKERS = {
    "sampled": "but with --thorough, runs only every nth of its cases",
    "gpu": "needs a GPU, and is skipped with the reason where there is none",
    "small": "little enough work for compute-sanitizer and the emulator",
    "huge": "passes 2^31 elements; runs only with --huge",
}


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail, not skip, where there is no GPU")
    parser.addoption("--huge", action="store_true", help="run the cases past 2^31 elements, in up to 20 GB")
    parser.addoption("--thorough", action="store_true", help="try every GPU kernel, not a covering sample")
    parser.addoption("--cases", type=int, help="how many random cases to try on each back end")


def pytest_configure(config):
    os.environ.setdefault("CGEMM_BACKGROUND_COMPILE", "0")  # Else most tests would reach only stand-ins.
    # A background job starts with Ctrl-C ignored, and so would the processes that the tests interrupt.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    for name, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")
    if _cgemm.source_hash != runpy.run_path(str(ROOT / "csrc/embed.py"))["source_hash"]():
        raise pytest.UsageError(
            f"{_cgemm.__file__} was built from other sources than csrc/: install it again"
        )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    seen = collections.Counter()
    for item in items:
        if (sampled := item.get_closest_marker("sampled")) and not config.getoption("thorough"):
            if seen[item.function] % sampled.args[0]:
                item.add_marker(pytest.mark.skip("runs only with --thorough"))
            seen[item.function] += 1
        if "gpu" in item.fixturenames:
            item.add_marker("gpu")


def pytest_runtest_setup(item):
    if item.get_closest_marker("huge") and not item.config.getoption("huge"):
        pytest.skip("runs only with --huge")
    if item.get_closest_marker("gpu") and why_no_gpu():
        (pytest.fail if item.config.getoption("require_gpu") else pytest.skip)(why_no_gpu())


@pytest.fixture
def thorough(backend, request):
    """Whether to leave nothing out: a choice on the GPU, where each kernel takes half a second to compile."""
    return backend.name == "cpu" or request.config.getoption("thorough")


@pytest.fixture
def cpu():
    return CPU()


@pytest.fixture
def gpu():
    return GPU()


@pytest.fixture(params=[pytest.param(CPU, id="cpu"), pytest.param(GPU, id="gpu", marks=pytest.mark.gpu)])
def backend(request):
    return request.param()
