// Convert, for a run of elements: a vectorised loop where there is one, and otherwise a chain of them.
#include "cpu/processor.h"

enum { CHUNK = 256 };

// A type on the way, which changes nothing in the result.
static ElementType stepping_stone(ElementType from, ElementType to) {
  if (TYPE_IS_COMPLEX(from)) return TYPE_REAL_PART(from);
  if (TYPE_IS_COMPLEX(to)) return TYPE_REAL_PART(to);
  if (!TYPE_IS_INTEGER(from)) return TYPE_FLOAT32;
  if (from < TYPE_INT32) return TYPE_INT32;
  return from < TYPE_INT64 || TYPE_IS_INTEGER(to) ? TYPE_INT64 : TYPE_FLOAT64;
}

// NOLINTNEXTLINE(misc-no-recursion): a chain has at most four links.
void convert_run(char *to, ElementType to_type, const char *from, ElementType from_type, int64_t count) {
  if (types_share_bits(from_type, to_type)) {
    memcpy(to, from, count * TYPE_BYTES(to_type));
    return;
  }
  // Integers wrap alike into either sign.
  if (TYPE_IS_INTEGER(from_type) && TYPE_IS_UNSIGNED(to_type) && to_type != TYPE_BOOL) to_type--;
  Converter *converter = processor()->set.loops->convert[from_type][to_type];
  if (converter) {
    converter(to, from, count);
  } else if (TYPE_IS_COMPLEX(from_type) &&
             to_type == TYPE_BOOL) {  // The one real result that needs both parts.
    for (int64_t i = 0; i < count; i++)
      to[i] = (char)!scalar_equals(run_load(from, i, from_type), from_type, 0);
  } else {
    const ElementType middle = stepping_stone(from_type, to_type);
    ALIGNED(CACHE_LINE) char chunk[CHUNK * sizeof(double)];
    for (int64_t i = 0; i < count; i += CHUNK) {
      const int64_t length = MINIMUM(CHUNK, count - i);
      convert_run(chunk, middle, from + i * TYPE_BYTES(from_type), from_type, length);
      convert_run(to + i * TYPE_BYTES(to_type), to_type, chunk, middle, length);
    }
  }
}
