import os

import pytest

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Other tests share the GPU.


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    try:
        return pytest.importorskip("jax").devices(request.param)[0]
    except RuntimeError as error:
        pytest.skip(f"JAX has no GPU: {error}")


@pytest.fixture(autouse=True)
def others_stay_on_the_cpu(request):
    """Each of their epilogues would be a kernel to compile."""
    jax = pytest.importorskip("jax")
    with jax.default_device(None if "device" in request.fixturenames else "cpu"):
        yield
