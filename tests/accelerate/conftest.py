import pytest

import cgemm


@pytest.fixture
def forced(monkeypatch):
    """Makes `accelerate` take every product that it can, on the CPU."""
    monkeypatch.setenv("CGEMM_ACCELERATE_ALL", "cpu")


@pytest.fixture
def acceleration(forced):
    with cgemm.accelerate() as running:
        yield running
