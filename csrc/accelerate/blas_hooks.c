#include "accelerate/blas_hooks.h"

#include <ctype.h>
#include <dlfcn.h>

#include "accelerate/blas.h"
#include "accelerate/host.h"
#include "accelerate/imports.h"

typedef struct {
  const char *name;
  void *function;
  Interface interface;
  ElementType type;
  // The library's.
  void *original;
  bool is_wide;  // Whether its integers have 64 bits.
} Hook;

// One function serves both widths: x86-64 and AArch64 pass either in a whole word, which goes on unchanged.
typedef int64_t Word;

static int64_t from_word(const Hook *hook, Word word) {
  return hook->is_wide ? word : (int32_t)word;
}

static int64_t from_address(const Hook *hook, const void *address) {
  return hook->is_wide ? *(const int64_t *)address : *(const int32_t *)address;
}

enum { CBLAS_BY_ROWS = 101, CBLAS_PLAIN = 111, CBLAS_TRANSPOSED, CBLAS_ADJOINT };

static char form_of(int form) {
  return form >= CBLAS_PLAIN && form <= CBLAS_ADJOINT ? "NTC"[form - CBLAS_PLAIN] : '?';
}

static char letter_of(const char *text) {
  return (char)toupper((unsigned char)*text);
}

static char other_form(char form) {
  return form == 'N' ? 'T' : 'N';
}

#define C_GEMM_PARAMETERS(Number)                                                                        \
  int order, int a_form, int b_form, Word m, Word n, Word k, Number alpha, const void *a, Word a_stride, \
      const void *b, Word b_stride, Number beta, void *c, Word c_stride
#define C_GEMM_ARGUMENTS(take) \
  order, a_form, b_form, m, n, k, take(alpha), a, a_stride, b, b_stride, take(beta), c, c_stride

INLINE bool c_gemm(const Hook *hook, C_GEMM_PARAMETERS(const void *)) {
  const Offer offer = {ROUTINE_GEMM,       hook->type,         1,
                       from_word(hook, m), from_word(hook, n), from_word(hook, k)};
  return !blas_passes_over(&offer) && order == CBLAS_BY_ROWS &&
         blas_offer(&(BlasCall){offer, true, form_of(a_form), form_of(b_form), 0, alpha, a, b, beta, c,
                                from_word(hook, a_stride), from_word(hook, b_stride),
                                from_word(hook, c_stride)});
}

#define C_SYRK_PARAMETERS(Number)                                                                \
  int order, int triangle, int form, Word n, Word k, Number alpha, const void *a, Word a_stride, \
      Number beta, void *c, Word c_stride
#define C_SYRK_ARGUMENTS(take) order, triangle, form, n, k, take(alpha), a, a_stride, take(beta), c, c_stride

// NumPy goes on to copy the triangle over the other, so both may be written, and no memory is needed aside.
INLINE bool c_syrk(const Hook *hook, C_SYRK_PARAMETERS(const void *)) {
  (void)triangle;
  const Offer offer = {ROUTINE_SYRK,       hook->type,         1,
                       from_word(hook, n), from_word(hook, n), from_word(hook, k)};
  return !blas_passes_over(&offer) && order == CBLAS_BY_ROWS &&
         blas_offer(&(BlasCall){offer, true, form_of(form), other_form(form_of(form)), 0, alpha, a, a, beta,
                                c, from_word(hook, a_stride), from_word(hook, a_stride),
                                from_word(hook, c_stride)});
}

#define FORTRAN_GEMM_PARAMETERS                                                                            \
  const char *a_form, const char *b_form, const void *m, const void *n, const void *k, const void *alpha,  \
      const void *a, const void *a_stride, const void *b, const void *b_stride, const void *beta, void *c, \
      const void *c_stride
#define FORTRAN_GEMM_ARGUMENTS a_form, b_form, m, n, k, alpha, a, a_stride, b, b_stride, beta, c, c_stride

INLINE bool fortran_gemm(const Hook *hook, FORTRAN_GEMM_PARAMETERS) {
  const Offer offer = {ROUTINE_GEMM,          hook->type,           1, from_address(hook, m),
                       from_address(hook, n), from_address(hook, k)};
  return !blas_passes_over(&offer) &&
         blas_offer(&(BlasCall){offer, false, letter_of(a_form), letter_of(b_form), 0, alpha, a, b, beta, c,
                                from_address(hook, a_stride), from_address(hook, b_stride),
                                from_address(hook, c_stride)});
}

#define FORTRAN_SYRK_PARAMETERS                                                                           \
  const char *triangle, const char *form, const void *n, const void *k, const void *alpha, const void *a, \
      const void *a_stride, const void *beta, void *c, const void *c_stride
#define FORTRAN_SYRK_ARGUMENTS triangle, form, n, k, alpha, a, a_stride, beta, c, c_stride

INLINE bool fortran_syrk(const Hook *hook, FORTRAN_SYRK_PARAMETERS) {
  const Offer offer = {ROUTINE_SYRK,          hook->type,           1, from_address(hook, n),
                       from_address(hook, n), from_address(hook, k)};
  return !blas_passes_over(&offer) && *triangle &&
         blas_offer(&(BlasCall){offer, false, letter_of(form), other_form(letter_of(form)),
                                letter_of(triangle), alpha, a, a, beta, c, from_address(hook, a_stride),
                                from_address(hook, a_stride), from_address(hook, c_stride)});
}

// Of a copy, which ends in time for a declined call to be a jump.
#define ADDRESS_OF(number) &(typeof(number)){number}
#define AS_IT_IS(number) number

// Each type's letter, and how the C interface passes its numbers and so how to take their address.
#define BLAS_TYPES(ROW)                          \
  ROW(s, TYPE_FLOAT32, float, ADDRESS_OF)        \
  ROW(d, TYPE_FLOAT64, double, ADDRESS_OF)       \
  ROW(c, TYPE_COMPLEX64, const void *, AS_IT_IS) \
  ROW(z, TYPE_COMPLEX128, const void *, AS_IT_IS)

// Fortran's own functions also take the length of each string, last.
// clang-format off
#define DEFINE_HOOKS(x, type, Number, take)                                                                  \
  static Hook x##_hooks[4];                                                                                  \
  static void c_##x##gemm(C_GEMM_PARAMETERS(Number)) {                                                       \
    if (c_gemm(&x##_hooks[0], C_GEMM_ARGUMENTS(take))) return;                                               \
    ((void (*)(C_GEMM_PARAMETERS(Number)))x##_hooks[0].original)(C_GEMM_ARGUMENTS(AS_IT_IS));                \
  }                                                                                                          \
  static void c_##x##syrk(C_SYRK_PARAMETERS(Number)) {                                                       \
    if (c_syrk(&x##_hooks[1], C_SYRK_ARGUMENTS(take))) return;                                               \
    ((void (*)(C_SYRK_PARAMETERS(Number)))x##_hooks[1].original)(C_SYRK_ARGUMENTS(AS_IT_IS));                \
  }                                                                                                          \
  static void fortran_##x##gemm(FORTRAN_GEMM_PARAMETERS) {                                                   \
    if (fortran_gemm(&x##_hooks[2], FORTRAN_GEMM_ARGUMENTS)) return;                                         \
    ((void (*)(FORTRAN_GEMM_PARAMETERS, size_t, size_t))x##_hooks[2].original)(FORTRAN_GEMM_ARGUMENTS, 1, 1);\
  }                                                                                                          \
  static void fortran_##x##syrk(FORTRAN_SYRK_PARAMETERS) {                                                   \
    if (fortran_syrk(&x##_hooks[3], FORTRAN_SYRK_ARGUMENTS)) return;                                         \
    ((void (*)(FORTRAN_SYRK_PARAMETERS, size_t, size_t))x##_hooks[3].original)(FORTRAN_SYRK_ARGUMENTS, 1, 1);\
  }                                                                                                          \
  static Hook x##_hooks[4] = {{"cblas_" #x "gemm", c_##x##gemm, INTERFACE_NUMPY, type, NULL, false},         \
                              {"cblas_" #x "syrk", c_##x##syrk, INTERFACE_NUMPY, type, NULL, false},         \
                              {#x "gemm", fortran_##x##gemm, INTERFACE_FORTRAN, type, NULL, false},          \
                              {#x "syrk", fortran_##x##syrk, INTERFACE_FORTRAN, type, NULL, false}};
// clang-format on
BLAS_TYPES(DEFINE_HOOKS)

// Builds decorate the names: scipy_cblas_dgemm64_ and dgemm_ are two of many.
static Hook *hook_named(bool *is_wide, const char *name, Interface interface) {
  static Hook *const by_type[] = {s_hooks, d_hooks, c_hooks, z_hooks};
  if (strncmp(name, "scipy_", strlen("scipy_")) == 0) name += strlen("scipy_");
  for (int type = 0; type < COUNT_OF(by_type); type++)
    for (Hook *hook = by_type[type]; hook < by_type[type] + COUNT_OF(s_hooks); hook++) {
      if (hook->interface != interface || strncmp(name, hook->name, strlen(hook->name)) != 0) continue;
      const char *suffix = name + strlen(hook->name);
      *is_wide = strstr(suffix, "64") != NULL;
      return suffix[strspn(suffix, "_64")] ? NULL : hook;
    }
  return NULL;
}

typedef struct {
  Interface interface;
  bool is_on;
  int count;
} Change;

static void *redirect(void *context, const char *name, void *current) {
  Change *change = context;
  bool is_wide = false;
  Hook *hook = hook_named(&is_wide, name, change->interface);
  if (!hook || !current) return NULL;
  if (!hook->original) hook->original = current, hook->is_wide = is_wide;
  // Anything else is a second BLAS, or somebody else's hook.
  if (current != hook->original && current != hook->function) return NULL;
  change->count++;
  return change->is_on ? hook->function : hook->original;
}

static void find_thread_count(const char *path) {
  static const char *const names[] = {"scipy_openblas_get_num_threads64_",
                                      "scipy_openblas_get_num_threads",
                                      "openblas_get_num_threads64_",
                                      "openblas_get_num_threads",
                                      "MKL_Get_Max_Threads",
                                      "flexiblas_get_num_threads",
                                      "bli_thread_get_num_threads"};
  void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  for (int i = 0; library && !settings.count_threads && i < COUNT_OF(names); i++)
    settings.count_threads = (int (*)(void))dlsym(library, names[i]);
  if (library) dlclose(library);
}

Status blas_hook(int *count, const char *path, Interface interface, bool is_on) {
  find_thread_count(path);
  Change change = {interface, is_on, 0};
  const Status status = imports_redirect(path, redirect, &change);
  *count = change.count;
  return status;
}
