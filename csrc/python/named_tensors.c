// A gate in PyTorch's dispatcher, which sends named tensors to the kernel that `accelerate` has replaced.
// PyTorch raises as it hands one to a kernel in Python, and its C interface takes no operator with a scalar.
// So this is a boxed kernel of C++'s, and cgemm/_accelerate/named_tensors.py knows which releases it fits.
#include "python/functions.h"

// A c10::IValue, and a std::vector of them.
enum { TAG_TENSOR = 1 };
typedef struct {
  const void *payload;
  uint32_t tag;
} BoxedValue;
typedef struct {
  const BoxedValue *begin, *end;
} ValueStack;

// A c10::BoxedKernel, with which a c10::SafeKernelFunction begins.
typedef void Boxed(void *functor, const void *handle, uint64_t keys, ValueStack *stack);
typedef struct {
  void *functor;
  Boxed *function;
} BoxedKernel;

enum { MOST_GATES = 20, MOST_VALUES = 6 };  // Of ten operators on two devices; of addmm.out.
static struct {
  void *functor;  // Of the kernel in Python.
  BoxedKernel original;
} gates[MOST_GATES];
static Boxed *call_python;
static bool (*has_names)(const void *tensor);

static bool holds_names(const ValueStack *stack) {
  for (int i = 1; i <= MINIMUM(stack->end - stack->begin, MOST_VALUES); i++)
    if (stack->end[-i].tag == TAG_TENSOR && has_names(stack->end[-i].payload)) return true;
  return false;
}

static void pass_gate(void *functor, const void *handle, uint64_t keys, ValueStack *stack) {
  BoxedKernel next = {functor, call_python};
  if (holds_names(stack))
    for (int i = MOST_GATES - 1; i >= 0; i--)  // The lowest wins, since those of an earlier start may follow.
      if (gates[i].functor == functor) next = gates[i].original;
  next.function(next.functor, handle, keys, stack);
}

PyObject *gate_kernel_function(PyObject *Py_UNUSED(module), PyObject *arguments) {
  int gate = 0;
  unsigned long long of_kernel = 0, of_original = 0, of_has_names = 0;
  if (!PyArg_ParseTuple(arguments, "iKKK:_gate_kernel", &gate, &of_kernel, &of_original, &of_has_names))
    return NULL;
  if (gate < 0 || gate >= MOST_GATES) return PyErr_Format(PyExc_ValueError, "no such gate");
  BoxedKernel *kernel = (BoxedKernel *)(uintptr_t)of_kernel;
  gates[gate].functor = kernel->functor, gates[gate].original = *(const BoxedKernel *)(uintptr_t)of_original;
  has_names = (bool (*)(const void *))(uintptr_t)of_has_names;
  call_python = kernel->function, kernel->function = pass_gate;
  Py_RETURN_NONE;
}
