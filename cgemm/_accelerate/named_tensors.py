"""Registers the gate of csrc/python/named_tensors.c, which only PyTorch's C++ functions can do."""

import ctypes
from types import ModuleType
from typing import Any

import _cgemm

# Those that have named tensors. The gate and the calls below follow their headers.
RELEASES = "2.11.", "2.12."

_HAS_NAMES = "_ZN2at4impl9has_namesEPKN3c1010TensorImplE"
_MAKE_FUNCTION = (
    "_ZN5torch11CppFunctionC1EN3c1014KernelFunctionESt8optionalINS1_4impl12CppSignatureEE"
    "St10unique_ptrINS1_14FunctionSchemaESt14default_deleteIS8_EE"
)
_DESTROY_FUNCTION = "_ZN5torch11CppFunctionD1Ev"
_REGISTER = "_ZNR5torch7Library5_implEPKcONS_11CppFunctionENS_17_RegisterOrVerifyE"


def _address(bound: Any) -> int:
    """Of the C++ object in one of pybind11's."""
    return ctypes.c_size_t.from_address(id(bound) + object.__basicsize__).value


def place_gate(torch: ModuleType, library: Any, name: str, original: Any, number: int) -> None:
    """Before the kernel that `library` has just registered for its dispatch key, and for as long."""
    symbols, null = ctypes.PyDLL(torch._C.__file__), ctypes.c_void_p()
    kernel = torch.library.get_kernel(f"aten::{name}", library.dispatch_key)  # A copy, to be changed.
    has_names = ctypes.cast(symbols[_HAS_NAMES], ctypes.c_void_p).value
    _cgemm._gate_kernel(number, _address(kernel), _address(original), has_names)
    function = (ctypes.c_void_p * 32)()  # Room for a torch::CppFunction, twice over.
    # It has neither a signature, which takes two words, nor a schema.
    symbols[_MAKE_FUNCTION](function, ctypes.c_void_p(_address(kernel)), null, null, ctypes.byref(null))
    symbols[_REGISTER](ctypes.c_void_p(_address(library.m)), name.encode(), function, 0)
    symbols[_DESTROY_FUNCTION](function)
