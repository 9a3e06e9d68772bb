"""`%load_ext cgemm`, for IPython and Jupyter."""

from typing import Any

from .acceleration import Acceleration, accelerate

_by_shell: dict[Any, Acceleration] = {}


def load_ipython_extension(shell: Any) -> None:
    acceleration = _by_shell[shell] = accelerate()
    shell.register_magic_function(lambda line: print(acceleration.report()), magic_name="cgemm_report")


def unload_ipython_extension(shell: Any) -> None:
    _by_shell.pop(shell).stop()
