#include "core/coded_array.h"

#include <inttypes.h>

const char *format_name(int format) {
  static const char *const names[FORMAT_COUNT] = {"int4", "int8", "float8_e4m3fn", "float4_e2m1fn"};
  return names[format];
}

static ElementType values_type(int format) {
  return FORMAT_BITS(format) == 4 ? TYPE_UINT8 : format == FORMAT_INT8 ? TYPE_INT8 : TYPE_FLOAT8_E4M3;
}

// Of the array, counting from its last axis, which is 0.
static int64_t coded_size(const CodedArray *array, int field) {
  const TensorView *values = array->values;
  if (field >= values->rank) return 1;
  return values->sizes[values->rank - 1 - field] * (field == 0 ? 8 / FORMAT_BITS(array->format) : 1);
}

// Each field has room for its size itself, so that no stride continues another and no run leaves its row.
// Returns the bits of them all.
static int find_shifts(int shifts[CODED_MOST_AXES], const CodedArray *array) {
  int shift = __builtin_ctz(TYPE_BYTES(array->type));
  for (int field = 0; field < CODED_MOST_AXES; field++) {
    shifts[field] = shift;
    shift += 64 - __builtin_clzll((uint64_t)coded_size(array, field) | 1);
  }
  return shift;
}

static Status check_rank(const TensorView *view, const char *name) {
  if (view->rank >= 2 && view->rank <= CODED_MOST_AXES) return STATUS_OK;
  return fail(STATUS_VALUE_ERROR, "%s has shape %s, but a Quantized has from 2 to %d axes", name,
              tensor_shape_text(view).text, CODED_MOST_AXES);
}

static void shape_blocks(TensorView *blocks, const CodedArray *array) {
  blocks->rank = array->values->rank;
  for (int field = 0; field < blocks->rank; field++) {
    const int64_t size = coded_size(array, field), block = field < 2 ? array->block[1 - field] : 1;
    blocks->sizes[blocks->rank - 1 - field] = size / block + (size % block > 0);
  }
}

static Status check_blocks(const TensorView *view, const char *name, const CodedArray *array) {
  TensorView expected;
  shape_blocks(&expected, array);
  if (view->rank == expected.rank && memcmp(view->sizes, expected.sizes, view->rank * sizeof(int64_t)) == 0)
    return STATUS_OK;
  return fail(STATUS_VALUE_ERROR,
              "%s has shape %s, but %s values of shape %s in blocks of (%" PRId64 ", %" PRId64 ") need %s",
              name, tensor_shape_text(view).text, format_name(array->format),
              tensor_shape_text(array->values).text, array->block[0], array->block[1],
              tensor_shape_text(&expected).text);
}

static Status check_values(const CodedArray *array) {
  const TensorView *values = array->values;
  const ElementType expected = values_type(array->format);
  if (values->type != expected)
    return fail(STATUS_TYPE_ERROR, "values is %s, but the format '%s' holds them as %s",
                type_name(values->type), format_name(array->format), type_name(expected));
  if (values->flags) return fail(STATUS_VALUE_ERROR, "values is lazily negated: resolve that first");
  TRY(check_rank(values, "values"));
  int shifts[CODED_MOST_AXES];
  if (values->sizes[values->rank - 1] >> 60 || find_shifts(shifts, array) > 61)
    return fail(STATUS_VALUE_ERROR, "values has shape %s, which is more than any memory holds",
                tensor_shape_text(values).text);
  return STATUS_OK;
}

Status coded_check(const CodedArray *array) {
  TRY(check_values(array));
  if (array->values->rank != array->rank)
    return fail(STATUS_VALUE_ERROR, "values has been reshaped since its Quantized was made");
  const ElementType scales = array->scales->type;
  if (scales != TYPE_UINT8 && (TYPE_IS_INTEGER(scales) || TYPE_IS_COMPLEX(scales)))
    return fail(STATUS_TYPE_ERROR, "scales is %s, but must have a float type, or be uint8 for powers of two",
                type_name(scales));
  TRY(check_blocks(array->scales, "scales", array));
  const TensorView *zeros = array->zeros, *places = array->places;
  if (places && (places->rank != 1 || places->sizes[0] != coded_size(array, 0)))
    return fail(STATUS_VALUE_ERROR, "order has shape %s, but must have shape (%" PRId64 ",)",
                tensor_shape_text(places).text, coded_size(array, 0));
  if (!zeros) return STATUS_OK;
  if (array->format != FORMAT_INT4 && array->format != FORMAT_INT8)
    return fail(STATUS_VALUE_ERROR, "zeros must be None for the format '%s'", format_name(array->format));
  if (TYPE_IS_COMPLEX(zeros->type))
    return fail(STATUS_TYPE_ERROR, "zeros is %s, but must have a real type", type_name(zeros->type));
  return check_blocks(zeros, "zeros", array);
}

void coded_view(TensorView *view, const CodedArray *array, int factor) {
  int shifts[CODED_MOST_AXES];
  find_shifts(shifts, array);
  view->data = (char *)(uintptr_t)CODED_ORIGIN, view->type = array->type, view->rank = array->rank;
  view->flags = factor ? ELEMENT_CODED_SECOND : ELEMENT_CODED_FIRST;
  for (int axis = 0; axis < view->rank; axis++) {
    const int field = view->rank - 1 - array->axes[axis];
    view->sizes[axis] = coded_size(array, field), view->strides[axis] = (int64_t)1 << shifts[field];
  }
}

MatrixView coded_matrices(const TensorView *view) {
  const int last = view->rank - 1;
  MatrixView matrices = {
      view->data,          view->sizes[last - 1], view->sizes[last],          view->strides[last - 1],
      view->strides[last], .type = view->type,    .flags = tensor_flags(view)};
  for (int axis = 0; axis < MINIMUM(last - 1, BATCH_RANK); axis++)
    matrices.batch_strides[axis] = view->strides[last - 2 - axis];
  return matrices;
}

Coding coding_of(const CodedArray *array) {
  Coding coding = {.format = array->format,
                   .rows = coded_size(array, 1),
                   .columns = coded_size(array, 0),
                   .batch = {{coded_size(array, 2), coded_size(array, 3), coded_size(array, 4)}},
                   .values = coded_matrices(array->values),
                   .scales = coded_matrices(array->scales),
                   .places = array->places ? (const int32_t *)array->places->data : NULL};
  coding.block_rows = MINIMUM(array->block[0], MAXIMUM(coding.rows, 1));
  coding.block_columns = MINIMUM(array->block[1], MAXIMUM(coding.columns, 1));
  if (array->zeros) coding.zeros = coded_matrices(array->zeros);
  find_shifts(coding.shifts, array);
  return coding;
}

Status coded_layouts(TensorView *values, TensorView *scales, const CodedArray *array, const TensorView *x) {
  TRY(check_rank(x, "x"));
  if (TYPE_IS_COMPLEX(x->type))
    return fail(STATUS_TYPE_ERROR, "x is %s, but must be real", type_name(x->type));
  const int codes = 8 / FORMAT_BITS(array->format);
  if (x->sizes[x->rank - 1] % codes)
    return fail(STATUS_VALUE_ERROR, "x has shape %s, but the format '%s' needs an even last axis",
                tensor_shape_text(x).text, format_name(array->format));
  tensor_assign(values, x);
  values->type = values_type(array->format), values->flags = 0, values->sizes[x->rank - 1] /= codes;
  CodedArray made = *array;
  made.values = values;
  scales->type = array->format == FORMAT_FLOAT4 ? TYPE_UINT8 : TYPE_FLOAT32, scales->flags = 0;
  shape_blocks(scales, &made);
  return check_values(&made);
}

ElementType coded_type_beside(ElementType other) {
  return other >= TYPE_FLOAT16 ? TYPE_REAL_PART(other) : TYPE_FLOAT32;
}
