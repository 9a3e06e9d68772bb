"""Takes the calls that JAX traces, and the eager ones that its custom call can serve."""

import functools
from typing import Any

import _cgemm
import jax
import jax.numpy as jnp
import numpy as np

from .._call.arguments import take_operands, view_of
from .._epilogue.formula import Formula, of_program, read
from .._epilogue.numbers import is_pythons
from .._epilogue.program import TYPE_NAMES
from .._epilogue.reducing import Reducing, Unpacking, as_matrices, of_trace
from .._epilogue.tracing import Recording, Trace
from . import primitives
from .operands import Operands, Options, Slots, is_array, is_number, join, result_shape, split, with_stand_ins
from .results import check_result_type, jax_has_int64

_NOT_IN_XLA = "out", "device", "stream", "progress"
_MOST_SETS_OF_NUMBERS = 16


def gemm(**given: Any) -> Any:
    """Some operand is being traced."""
    for name in _NOT_IN_XLA:
        if given.pop(name, False) is not False:
            raise TypeError(f"cgemm cannot take {name} while JAX traces it, as under jit, grad or vmap")
    named = take_operands(given)
    return _run(*_prepare(tuple(_as_jaxs(x, name) for name, x in named.items()), given))


def offer(given: dict[str, Any]) -> Any:
    """`a` is JAX's, and nothing is checked yet. NotImplemented leaves the C module to read the arrays."""
    if not isinstance(given.get("epilogue_args", ()), tuple | list):
        return NotImplemented
    options = given.copy()
    operands = tuple(take_operands(options).values())
    if any(isinstance(x, jax.core.Tracer) for x in operands):
        return gemm(**given)
    # XLA would report a wrong kernel only as it runs.
    if not options.keys().isdisjoint((*_NOT_IN_XLA, "kernel")) or not _suit_xla(operands):
        return NotImplemented
    prepared = _prepare(operands, options)
    return NotImplemented if _numbers_keep_changing(*prepared[:2]) else _run(*prepared)


def _run(operands: Operands, options: Options, unpacking: Unpacking | None) -> Any:
    if unpacking is None:
        return primitives.multiply(operands, options)
    slots, arrays = split(operands)
    return _reduce(slots, options, unpacking, *arrays)


@functools.partial(jax.jit, static_argnums=(0, 1, 2), inline=primitives.INLINE_AT_ONCE)
def _reduce(slots: Slots, options: Options, unpacking: Unpacking, *arrays: Any) -> Any:
    operands = join(slots, arrays)
    result_shape(operands)  # So that an error gives the shapes that the caller sees.
    return unpacking.apply(primitives.multiply(as_matrices(operands, is_array), options))


def _suit_xla(operands: Operands) -> bool:
    """A number as c does not, since JAX may have no type that holds it."""
    places = set()
    for position, x in enumerate(operands):
        if isinstance(x, jax.Array):
            if x.committed:
                places.add(frozenset(x.devices()))
        elif not (is_pythons(x) if position > 4 else not is_array(x) if position in (2, 3) else x is None):
            return False
    return len(places) <= 1 and operands[1] is not None


@functools.lru_cache(1024)
def _numbers_seen(operations: tuple[str, ...]) -> set[Any]:
    return set()


def _numbers_keep_changing(operands: Operands, options: Options) -> bool:
    """XLA compiles for each set of Python's numbers, which a loop with a new step each time cannot afford."""
    formula = options.epilogue if isinstance(options.epilogue, Formula | Reducing) else None
    if formula is None and operands[2] is operands[3] is None:
        return False
    steps = formula.steps if isinstance(formula, Reducing) else read(formula) if formula else ()
    seen = _numbers_seen(tuple(step.operation for step in steps))
    numbers = split(operands[2:4])[0], formula
    if len(seen) < _MOST_SETS_OF_NUMBERS:
        seen.add(numbers)
    # A sharded array cannot be read directly.
    return numbers not in seen and all(len(x.devices()) == 1 for x in operands if is_array(x))


def _as_jaxs(x: Any, name: str) -> Any:
    """Another library's array becomes a constant of the program."""
    if isinstance(x, jax.Array) or (name in ("alpha", "beta") and not is_array(x)):
        return x
    if (name == "c" and x is None) or (name not in ("a", "b") and is_pythons(x)):
        return x
    view = view_of(x, name)
    values = np.asarray(view.__array__(copy=True), view.dtype.newbyteorder("="))
    held = jax.dtypes.canonicalize_dtype(values.dtype)
    if held.kind in "iu" and held != values.dtype and (values.astype(held) != values).any():
        raise ValueError(f"{name} has integers past {held}'s range, which JAX holds only with jax_enable_x64")
    return jnp.asarray(values)


class _Recording(Recording):
    def __call__(self, arguments: Any, *types: Any) -> Trace:
        return super().__call__(arguments, *types[:-1], jax_has_int64())


@functools.lru_cache(16)
def _recording_of_name(name: str) -> Recording:
    return _Recording(name)


def _prepare(operands: Operands, given: dict[str, Any]) -> tuple[Operands, Options, Unpacking | None]:
    """Checks all but the shapes, traces a function, and leaves no number but alpha and beta."""
    a, b, alpha, beta, c, *arguments = operands
    epilogue, arrays = given.get("epilogue"), [x for x in arguments if is_array(x)]

    def with_numbers(total: Any, *inputs: Any) -> Any:
        rest = iter(inputs)
        return given["epilogue"](total, *(next(rest) if is_array(x) else x for x in arguments))

    recording: Any = _recording_of_name(epilogue) if isinstance(epilogue, str) else epilogue
    if callable(epilogue):
        operands, recording = (*operands[:5], *arrays), _Recording(with_numbers)
    summed, *results = _cgemm._types(**with_stand_ins(operands), **given | {"epilogue": recording})
    dtype, *_ = [check_result_type(np.dtype(name)) for name in results]
    unpacking = None
    if callable(epilogue) and recording.ending:
        index_type = TYPE_NAMES.index("int64" if jax_has_int64() else "int32")
        epilogue, unpacking = of_trace(recording.latest(), (a.ndim, b.ndim), index_type)
        pairs = zip(results, recording.ending.results, strict=True)
        asked = [np.dtype(name) for name, x in pairs if x.takes_out_dtype and "out_dtype" in given]
        dtype = asked[0] if asked else None
    elif callable(epilogue):
        epilogue = of_program(*recording.latest()[:2])
    if is_number(c):
        c = jnp.asarray(c, jnp.result_type(summed, c))
    settled: dict[str, Any] = {"out_dtype": dtype, "epilogue": epilogue}
    settled |= {name: bool(given.get(name)) for name in ("conj_a", "conj_b")}
    return (a, b, alpha, beta, c, *arrays), Options(**given | settled), unpacking
