// Registers the names of the module `_cgemm`.
#include <Python.h>

#include "cuda/embedded.h"

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_cgemm", .m_size = -1};

PyMODINIT_FUNC PyInit__cgemm(void) {
  PyObject *module = PyModule_Create(&definition);
  if (module && PyModule_AddStringConstant(module, "source_hash", embedded_hash) < 0) Py_CLEAR(module);
  return module;
}
