"""`accelerate`, and which hooks are in place."""

import functools
import os
import threading
import warnings
from contextlib import ExitStack
from types import ModuleType
from typing import Any, Self

import _cgemm

from .._libraries.imports import when_imported
from . import hooks
from .ledger import Ledger

_lock = threading.RLock()
_running: list["Acceleration"] = []  # The last one's options hold.
_loaded: dict[str, ModuleType] = {}  # By the names of hooks.HOOKS, like the next two.
_hooked: dict[str, ExitStack] = {}
_unhookable: dict[str, str] = {}


class Acceleration:
    """What `accelerate` returns. It counts the products of every thread, from then until it is stopped."""

    __module__ = "cgemm"

    def __init__(self, switches: dict[str, bool], device: str | None) -> None:
        self._switches, self._device = switches, device
        self._first = Ledger.read()
        self._last: Ledger | None = None

    def stop(self) -> None:
        """Gives the libraries their products back, or leaves them to an outer Acceleration."""
        with _lock:
            if self in _running:
                _running.remove(self)
                _update()
                self._last = Ledger.read()

    @property
    def taken(self) -> int:
        """How many calls cgemm has computed."""
        return self._ledger().total(taken=True)

    @property
    def declined(self) -> int:
        """How many it has left to their library."""
        return self._ledger().total(taken=False)

    def report(self) -> str:
        """A table of the calls, largest first, with where they ran or why they were declined."""
        problems = (text for name, text in _unhookable.items() if self._wants(name))
        return "\n".join([self._ledger().table(), *problems])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        state = "stopped" if self._last else "running"
        return f"<cgemm.Acceleration, {state}: {self.taken:,} taken, {self.declined:,} declined>"

    def _ledger(self) -> Ledger:
        return (self._last or Ledger.read()).since(self._first)

    def _wants(self, name: str) -> bool:
        return self._switches[hooks.HOOKS[name].switch]


def accelerate(*, numpy: bool = True, torch: bool = True, device: Any = None) -> Acceleration:
    """From now on, runs other libraries' matrix products on cgemm wherever it is clearly faster.

    It holds in every thread, and for libraries that are imported later. Only speed and the last bits change.

    numpy:  NumPy's and SciPy's products, and so those of pandas, xarray and scikit-learn.
    torch:  PyTorch's mm, addmm, bmm and baddbmm on CUDA, and so its layers and their gradients.
    device: "cpu" keeps the products of host arrays off the GPU.

    >>> with cgemm.accelerate() as acceleration:
    ...     model.fit(x, y)
    >>> print(acceleration.report())
    """
    if device is not None and str(device) != "cpu":
        raise ValueError(f"device must be None or 'cpu', not {device!r}")
    _watch_imports()
    with _lock:
        if not _running:
            _cgemm._clear_ledger()
        acceleration = Acceleration({"numpy": numpy, "torch": torch}, device)
        _running.append(acceleration)
        try:
            _update()
        except BaseException:  # Such as a warning that is an error.
            acceleration.stop()
            raise
    return acceleration


@functools.cache
def _watch_imports() -> None:
    for name in hooks.HOOKS:
        when_imported(name, _note_import)


def _note_import(module: ModuleType) -> None:
    with _lock:
        _loaded[module.__name__] = module
        _update()


def _update() -> None:
    wanted = [name for name in _loaded if _running and _running[-1]._wants(name)]
    for name in _hooked.keys() - wanted:
        _hooked.pop(name).close()
    if _running:
        forced = os.environ.get(hooks.FORCING_VARIABLE)
        _cgemm._configure(forced or _running[-1]._device, bool(forced))
    for name in wanted:
        if name not in _hooked:
            _hook(name)


def _hook(name: str) -> None:
    hook = hooks.HOOKS[name]
    _hooked[name] = undo = ExitStack()
    try:
        hook.install(_loaded[name], undo)
    except Exception as error:  # Whatever an unknown build does, its program must run.
        if name not in _unhookable:
            _unhookable[name] = f"cgemm cannot accelerate {hook.title}: {error}"
            warnings.warn(_unhookable[name], RuntimeWarning, stacklevel=4)
