"""The arguments of `torch.ops.cgemm.gemm` and `reduce`, to and from those of `gemm`.

Throughout this package, operands are (a, b, alpha, beta, c, *epilogue_args), and options have gemm's names.
"""

import sys
from typing import Any

import _cgemm
import numpy as np
import torch
from torch import Tensor

from .._epilogue.formula import Formula
from .._epilogue.reducing import Reducing

Operands = tuple[Any, ...]
Options = dict[str, Any]

# A coefficient that is a tensor has an argument of its own, since a schema has no unions. The epilogue's are
# no list, which batches of gradients cannot pass. `device` and `kernel` are renamed, since PyTorch's
# compilers give those names meanings of their own.
PARAMETERS = (
    "Tensor a, Tensor b, Scalar? alpha=None, Scalar? beta=None, Tensor? c=None, "
    "Tensor? alpha_tensor=None, Tensor? beta_tensor=None, "
    + "".join(f"Tensor? argument{i}=None, " for i in range(_cgemm._most_arguments))
    + "*, ScalarType? out_dtype=None, bool conj_a=False, bool conj_b=False, str? epilogue=None, "
    "str? formula=None, str? precision=None, str? run_on=None, str? run_with=None, int? memory_limit=None"
)
for _name, _returned in ("gemm", "Tensor"), ("reduce", "Tensor[]"):
    torch.library.define(
        f"cgemm::{_name}", f"({PARAMETERS}) -> {_returned}", tags=[torch.Tag.pt2_compliant_tag]
    )


def torch_type(dtype: Any) -> Any:
    if dtype is None or isinstance(dtype, torch.dtype):
        return dtype
    name = dtype.rpartition(".")[2] if isinstance(dtype, str) else None  # As from str(tensor.dtype).
    return getattr(torch, name if name and name in _cgemm._type_names else np.dtype(dtype).name)


def call_operator(
    operands: Operands, options: Options, formula: str | None = None, operator: Any = None
) -> Any:
    a, b, alpha, beta, c, *arguments = operands
    epilogue, device, limit = options.get("epilogue"), options.get("device"), options.get("memory_limit")
    if isinstance(epilogue, (Formula, Reducing)):
        epilogue, formula = None, str(epilogue)
    is_reducing = formula is not None and "|" in formula
    if operator is None:
        operator = (torch.ops.cgemm.reduce if is_reducing else torch.ops.cgemm.gemm).default
    result = operator(
        a,
        b,
        *[None if isinstance(x, Tensor) else x for x in (alpha, beta)],
        c,
        *[x if isinstance(x, Tensor) else None for x in (alpha, beta)],
        *arguments,
        out_dtype=torch_type(options.get("out_dtype")),
        conj_a=bool(options.get("conj_a")),
        conj_b=bool(options.get("conj_b")),
        epilogue=epilogue,
        formula=formula,
        precision=options.get("precision"),
        run_on=None if device is None else str(device),
        run_with=options.get("kernel"),
        memory_limit=None if limit is None else int(min(limit, sys.maxsize)),
    )
    return tuple(result) if is_reducing else result


def gemm_operands(
    a: Any, b: Any, alpha: Any = None, beta: Any = None, c: Any = None, *tensors: Any
) -> Operands:
    """From the operator's positional arguments, of which the dispatcher drops the last that are None."""
    alpha_tensor, beta_tensor, *arguments = (*tensors, None, None)
    alpha, beta = (
        alpha if alpha_tensor is None else alpha_tensor,
        beta if beta_tensor is None else beta_tensor,
    )
    return a, b, alpha, beta, c, *(x for x in arguments if x is not None)


def gemm_options(
    formula: str | None = None, run_on: str | None = None, run_with: str | None = None, **options: Any
) -> Options:
    if formula:
        options["epilogue"] = Reducing(formula) if "|" in formula else Formula(formula)
    return options | {"device": run_on, "kernel": run_with}
