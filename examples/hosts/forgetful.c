/* An extension module with a leak, for python.c to find. */
#include <Python.h>

static PyObject *utf8_length(PyObject *Py_UNUSED(module), PyObject *text) {
  PyObject *encoded = PyUnicode_AsUTF8String(text);
  if (!encoded) return NULL;
  return PyLong_FromSsize_t(PyBytes_GET_SIZE(encoded)); /* The fault: no Py_DECREF(encoded). */
}

PyObject *create_forgetful_module(void) {
  static PyMethodDef methods[] = {{"utf8_length", utf8_length, METH_O, "The length of a string in UTF-8."}, {0}};
  static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "forgetful", .m_methods = methods};
  return PyModuleDef_Init(&module);
}
