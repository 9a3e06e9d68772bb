// Models often wait for the host, where each view or check in Python costs a third as much as a product.
#include "python/layer.h"

#include "python/functions.h"
#include "python/torch.h"

static bool has_only_tensors(const Arguments *given) {
  const Arguments bare = {.a = given->a, .b = given->b, .c = given->c};
  return memcmp(given, &bare, sizeof bare) == 0;
}

static bool is_narrowed_by_autocast(ElementType type) {
  return type == TYPE_FLOAT16 || type == TYPE_BFLOAT16 || type == TYPE_FLOAT32;
}

static bool is_layer(bool *has_one_type, const Call *call) {
  const Operand *x = call->roles[ROLE_A], *w = call->roles[ROLE_B], *bias = call->roles[ROLE_C];
  bool needs_gradient = false;
  *has_one_type = true;
  for (const Operand *each = call->operands; each < call->operands + call->operand_count; each++) {
    if (each->library != LIBRARY_TORCH || !torch_is_plain(each->object) || each->device != x->device)
      return false;
    const ElementType type = each->view.type;
    if (x->view.type == TYPE_FLOAT64 ? type != TYPE_FLOAT64 : !is_narrowed_by_autocast(type)) return false;
    *has_one_type &= type == x->view.type;
    needs_gradient |= each->needs_gradient;
  }
  return needs_gradient && x->view.rank >= 2 && w->view.rank == 2 &&
         (!bias || (bias->view.rank == 1 && bias->view.sizes[0] > 1));
}

static PyObject *whether_by_columns(const Operand *factor) {
  const int64_t *last = factor->view.strides + factor->view.rank - 1, element = TYPE_BYTES(factor->view.type);
  return last[-1] == element && last[0] != element ? Py_True : Py_False;
}

Status layer_offer(PyObject **result, const Call *call) {
  static PyObject *module;
  const Arguments *given = &call->arguments;
  bool has_one_type = false;
  if (!has_only_tensors(given) || !is_layer(&has_one_type, call)) return STATUS_OK;
  if (!module) TRY_PYTHON(module = PyImport_ImportModule("cgemm._torch.layers"));
  OWNED PyObject *by_columns =
      PyTuple_Pack(2, whether_by_columns(call->roles[ROLE_A]), whether_by_columns(call->roles[ROLE_B]));
  TRY_PYTHON(by_columns);
  TRY_PYTHON(*result = PyObject_CallMethodObjArgs(module, names.offer, given->a, given->b,
                                                  given->c ? given->c : Py_None, by_columns,
                                                  has_one_type ? Py_True : Py_False, NULL));
  if (*result == Py_NotImplemented) Py_CLEAR(*result);
  return STATUS_OK;
}

// Makes one axis of all but the last, unless that would take a copy.
static bool join_rows(TensorView *view) {
  const int last = view->rank - 1;
  int64_t rows = 1, step = view->strides[last - 1];
  for (int axis = last - 1; axis >= 0; axis--) {
    if (view->sizes[axis] == 1) continue;
    if (rows == 1) step = view->strides[axis];
    if (view->sizes[axis] == 0 || view->strides[axis] != rows * step) return false;
    rows *= view->sizes[axis];
  }
  view->sizes[1] = view->sizes[last], view->strides[1] = view->strides[last];
  view->sizes[0] = rows, view->strides[0] = step, view->rank = 2;
  return true;
}

// By columns if the factor is, since autograd would copy it into that order.
static Status multiply_in_order(PyObject **result, Call *call) {
  TRY(call_check(call));
  TensorView *layout = &call->job.result;
  const int last = layout->rank - 1;
  if (call->leading == Py_True) {
    layout->strides[last - 1] = TYPE_BYTES(layout->type);
    layout->strides[last] = MAXIMUM(layout->sizes[last - 1], 1) * TYPE_BYTES(layout->type);
  }
  return call_multiply(result, call);
}

static Status decline(PyObject **result) {
  *result = Py_NewRef(Py_NotImplemented);
  return STATUS_OK;
}

static Status gradient_of_input(PyObject **result, Call *call) {
  TensorView *gradient = &call->roles[ROLE_A]->view, *w = &call->roles[ROLE_B]->view;
  if (gradient->rank < 2 || w->rank != 2) return decline(result);
  tensor_swap_axes(w, 0, 1);
  return multiply_in_order(result, call);
}

static Status gradient_of_weights(PyObject **result, Call *call) {
  TensorView *x = &call->roles[ROLE_A]->view, *gradient = &call->roles[ROLE_B]->view;
  if (x->rank < 2 || gradient->rank < 2 || tensor_is_empty(x) || tensor_is_empty(gradient) || !join_rows(x) ||
      !join_rows(gradient))
    return decline(result);
  tensor_swap_axes(x, 0, 1);
  return multiply_in_order(result, call);
}

DEFINE_ENTRY(input_gradient_function, .name = "gemm", .answer = gradient_of_input, .leads = LEADS_ORDER,
             .keeps_gradients = true, .stays_here = true)
DEFINE_ENTRY(weights_gradient_function, .name = "gemm", .answer = gradient_of_weights, .leads = LEADS_ORDER,
             .keeps_gradients = true, .stays_here = true)
