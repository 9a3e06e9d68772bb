"""Traces an epilogue function for torch.compile, and has the graph made again when its formula changes.

The compiler cannot follow NumPy's functions on stand-ins, and guards only what it has followed. So this takes
the function from its symbolic state, and adds a guard that traces it again before each run.
"""

import types
from collections.abc import Callable
from typing import Any

import torch
from torch._dynamo import guards, variables
from torch._dynamo.source import GlobalStateSource
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch._dynamo.variables.base import AttributeMutationExisting, ValueMutationExisting

from .result_types import trace_function

_FROM_OUTSIDE = AttributeMutationExisting, ValueMutationExisting

# Gives a value, from the compiled frame's variables as they are when it starts: {"L": locals, "G": globals}.
Reader = Callable[[dict[str, Any]], Any]


def _reader(variable: Any, effects: Any) -> Reader:
    """Raises NotImplementedError for a value that is known only as the graph runs."""
    if variable is None:
        return lambda _: None
    if variable.source is not None and variable.source.guard_source.name.startswith(("LOCAL", "GLOBAL")):
        code, helpers = compile(variable.source.name, "<guard>", "eval"), guards._get_closure_vars()
        return lambda scope: eval(code, scope, helpers)
    if isinstance(variable, variables.NestedUserFunctionVariable):
        return _function_reader(variable, effects)
    if isinstance(variable, variables.TupleVariable | variables.ListVariable):
        items, kind = [_reader(x, effects) for x in variable.items], variable.python_type()
        return lambda scope: kind(item(scope) for item in items)
    is_symbolic = isinstance(variable, variables.SymNodeVariable)
    value = variable.evaluate_expr() if is_symbolic else variable.as_python_constant()
    return lambda _: value


def _function_reader(function: Any, effects: Any) -> Reader:
    """For one that is defined inside the compiled code, and so does not exist yet."""
    cells = (
        [_reader(effects.load_cell(x), effects) for x in function.closure.items] if function.closure else []
    )
    defaults, keywords = _reader(function.defaults, effects), _reader(function.kwdefaults, effects)
    code, names = function.get_code(), function.f_globals

    def read(scope: dict[str, Any]) -> Any:
        closure = tuple(types.CellType(cell(scope)) for cell in cells)
        made = types.FunctionType(code, names, None, defaults(scope), closure)
        made.__kwdefaults__ = keywords(scope)
        return made

    return read


def _coefficient_reader(variable: Any, effects: Any) -> Reader:
    """Only the kind of a symbolic alpha or beta counts, so the graph need not be tied to its value."""
    if isinstance(variable, variables.SymNodeVariable):
        one = variable.python_type()(1)
        return lambda _: one
    return _reader(variable, effects)


def _has_unapplied_changes(output: Any) -> bool:
    """The compiler delays writes to Python's objects and NumPy's arrays, which a function might read."""
    if any("___from_numpy" in source.name for source in output.input_source_to_var):
        return True
    effects = output.side_effects
    for variable in effects.id_to_variable.values():
        if isinstance(variable.mutation_type, _FROM_OUTSIDE) and effects.is_modified(variable):
            stored = effects.store_attr_mutations.get(variable)
            if not stored or not all(
                x.is_tensor() and _held_tensor(variable, name) for name, x in stored.items()
            ):
                return True
    return False


def _held_tensor(variable: Any, name: str) -> bool:
    return isinstance(getattr(getattr(variable, "value", None), name, None), torch.Tensor)


class _WithoutTensors(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """A number that is read from a tensor may change as the graph runs."""

    def __torch_function__(self, *_: Any, **__: Any) -> Any:
        raise NotImplementedError


def trace_and_guard() -> tuple[str, Any, Any] | None:
    """`trace_function` of the arguments of `graphs._trace`, which is the frame being compiled."""
    output = InstructionTranslator.current_tx().output
    if _has_unapplied_changes(output):
        return None
    named, module_names = output.current_tx.symbolic_locals, output.global_scope
    given = *named["described"].items, named["out_dtype"], named["epilogue"], named["ranks"]
    readers = [
        (_coefficient_reader if position in (2, 3) else _reader)(variable, output.side_effects)
        for position, variable in enumerate(given)
    ]

    def trace(frame_locals: dict[str, Any]) -> tuple[str, Any, Any]:
        *operands, out_dtype, epilogue, ranks = (
            read({"L": frame_locals, "G": module_names}) for read in readers
        )
        with _WithoutTensors():
            formula, dtype, unpacking = trace_function(tuple(operands), out_dtype, epilogue, ranks)
        return str(formula), dtype, unpacking and tuple(unpacking)

    traced = trace(output.local_scope)

    def is_unchanged(frame_locals: dict[str, Any]) -> bool:
        try:
            return trace(frame_locals) == traced
        except Exception:  # Compiling again will report it.
            return False

    def add_guard(builder: Any, guard: Any) -> None:
        builder.guard_manager.root.add_lambda_guard(
            is_unchanged, ["cgemm's epilogue is unchanged"], guard.user_stack
        )

    guards.install_guard(GlobalStateSource().make_guard(add_guard))
    return traced
