"""Introduces the CPU's threads to threadpoolctl, through which joblib and scikit-learn limit them."""

import sys
from typing import Any

import _cgemm


def register(threadpoolctl: Any) -> None:
    if not hasattr(threadpoolctl, "register"):  # Before 3.2 it takes no other libraries.
        return

    class Controller(threadpoolctl.LibController):  # type: ignore[misc]
        user_api, internal_api, filename_prefixes = "blas", "cgemm", ("_cgemm.",)

        def get_num_threads(self) -> int:
            return _cgemm._threads()

        def set_num_threads(self, count: int) -> None:
            _cgemm._threads(count)

        def get_version(self) -> str:
            return str(sys.modules["cgemm"].__version__)

    threadpoolctl.register(Controller)
