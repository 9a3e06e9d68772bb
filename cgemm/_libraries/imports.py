"""Waits for a library to be imported, so that cgemm need not import it."""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _Watch:
    """An import finder that finds nothing of its own."""

    def __init__(self, name: str, callback: Callable[[ModuleType], None]) -> None:
        self._name, self._callback, self._searching = name, callback, False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self._name or self._searching:
            return None
        self._searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec is None or spec.loader is None:
            return None
        load = spec.loader.exec_module

        def load_and_call(module: ModuleType) -> None:
            load(module)
            if module.__name__ == name:  # A loader may serve other modules too.
                self._callback(module)

        spec.loader.exec_module = load_and_call
        return spec  # type: ignore[no-any-return]


def when_imported(name: str, callback: Callable[[ModuleType], None]) -> None:
    """Calls back with the module: now if it is loaded, and otherwise as soon as it is."""
    if module := sys.modules.get(name):
        callback(module)
    else:
        sys.meta_path.insert(0, _Watch(name, callback))
