"""A call's operands by name, for calls that the C module hands over with their arguments bound."""

import inspect
from collections.abc import Callable
from typing import Any

import _cgemm

PARAMETERS = inspect.signature(_cgemm.gemm).parameters
POSITIONAL = tuple(name for name, each in PARAMETERS.items() if each.kind is each.POSITIONAL_OR_KEYWORD)


def take_operands(given: dict[str, Any]) -> dict[str, Any]:
    """Removes the operands, which leaves the options. Those that were not given are None."""
    named = {name: given.pop(name, None) for name in POSITIONAL}
    return named | {f"epilogue_args[{i}]": x for i, x in enumerate(given.pop("epilogue_args", ()))}


def call_with(function: Callable[..., Any], *operands: Any, **options: Any) -> Any:
    """Calls a function like `gemm`, with operands in the order of `take_operands`."""
    named = dict(zip(POSITIONAL, operands, strict=False))
    return function(**named, epilogue_args=operands[len(named) :], **options)


def view_of(x: Any, name: str) -> _cgemm.TensorView:
    """`TensorView(x)`, with the operand's own name in an error."""
    try:
        return _cgemm.TensorView(x)
    except (TypeError, ValueError) as error:
        if not str(error).startswith("x "):
            raise
        raise type(error)(name + str(error).removeprefix("x")) from None
