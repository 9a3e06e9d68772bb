// What help() shows for the public functions.
#pragma once
#include "python/arguments.h"

static const char GEMM_HELP[] =
    "gemm" GEMM_SIGNATURE
    "Compute `epilogue(alpha * (a @ b) + beta * c, *epilogue_args)`, rounded once.\n"
    "\n"
    "Parameters\n"
    "----------\n"
    "a, b : array\n"
    "    From NumPy, CuPy, PyTorch, JAX, Numba or Dask, or anything with DLPack or an array\n"
    "    interface, or that `numpy.asarray` takes. Shapes follow `numpy.matmul`. Any strides\n"
    "    will do, so transpose with `a.T`. Types: bool, integers, float8, float16, bfloat16,\n"
    "    float32, float64 and complex, in any mix. Frames and xarray's arrays are multiplied by\n"
    "    position, so their labels must agree wherever two axes meet.\n"
    "alpha, beta : number or 0-d array\n"
    "    Both default to 1. `alpha == 0` never reads `a` or `b`; `beta == 0` never reads `c`.\n"
    "c : array\n"
    "    Broadcast to the result's shape, so a bias is `c=bias`. It is never written: to\n"
    "    update `x` in place, pass `c=x, out=x`.\n"
    "out : array\n"
    "    Receives the result, and is returned. It may overlap any input.\n"
    "out_dtype : NumPy type, PyTorch type or name\n"
    "    The result's type. The default is `out`'s, else the promotion of `a`, `b` and `c`.\n"
    "    Integers wrap as in NumPy: for the true sums of int8 operands, ask for \"int32\".\n"
    "conj_a, conj_b : bool\n"
    "    Conjugate that operand.\n"
    "epilogue : str or function\n"
    "    \"relu\", \"gelu\", \"gelu_tanh\", \"silu\", \"sigmoid\", \"tanh\", or a function written with\n"
    "    operators and NumPy's elementwise functions. It is traced, and runs in the kernel.\n"
    "    It may end in reductions, such as `d.argmin(axis=1)` or `cgemm.topk(d, 10)`, or a tuple of\n"
    "    them. The product is then never stored whole.\n"
    "epilogue_args : tuple of arrays\n"
    "    The function's further arguments, each broadcast to the result's shape.\n"
    "precision : None, \"native\" or \"tf32\"\n"
    "    None takes the fastest method that keeps the type's accuracy. \"native\" uses only the\n"
    "    type's own multiply-add. \"tf32\" lets a GPU round float32 operands to 11 bits.\n"
    "device : None, \"cpu\", \"cuda\" or \"cuda:1\"\n"
    "    Where host operands are multiplied; None chooses. GPU operands are used in place.\n"
    "stream : CUDA stream or its handle\n"
    "    For GPU operands. The default is their library's current stream.\n"
    "kernel : str\n"
    "    One of the candidates that `explain` lists.\n"
    "memory_limit : int\n"
    "    Bytes of GPU memory that host operands are streamed through; for GPU operands, the\n"
    "    most workspace.\n"
    "progress : bool or function\n"
    "    True shows a bar, with tqdm. A function is called with `(done, total)`.\n"
    "\n"
    "Returns\n"
    "-------\n"
    "`out`, or a new array of the library of the first GPU operand, else of the first PyTorch\n"
    "or JAX operand, else of NumPy. PyTorch and JAX get gradients, and Dask arrays stay lazy.\n"
    "\n"
    "Raises\n"
    "------\n"
    "ValueError for shapes, labels, values and devices, and TypeError for types, before anything\n"
    "is written; MemoryError; and CudaError when a GPU that is needed fails.\n"
    "\n"
    "Examples\n"
    "--------\n"
    ">>> import cgemm\n"
    ">>> cgemm.gemm([[1.0, 2.0]], [[3.0, -4.0], [5.0, 1.0]], c=[0.5, 0.5], epilogue=\"relu\")\n"
    "array([[13.5,  0. ]])";

static const char EXPLAIN_HELP[] =
    "explain" GEMM_SIGNATURE
    "Say how `gemm` would run with these arguments, and run nothing.\n"
    "\n"
    "Returns a `Plan`, with `device`, `kernel`, `candidates` and `workspace_bytes`.";

static const char TO_DEVICE_HELP[] =
    "to_device($module, /, x, device='cuda', dtype=None)\n--\n\n"
    "Copy an array to a GPU, converting it to `dtype`, and return a `TensorView` that owns it.\n"
    "\n"
    "It needs no CuPy or PyTorch. Products of such views stay on the GPU until `numpy()`.";

static const char RELEASE_MEMORY_HELP[] =
    "release_memory($module, /)\n--\n\n"
    "Give back the GPU memory and the pinned host memory that cgemm keeps between calls.";
