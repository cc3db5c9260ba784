/* CPython on the process heap, with a module by which a script can ask for a leak check. */
#include <Python.h>
#include <hunkgc.h>

PyObject *create_forgetful_module(void);

/* This program is linked with hunkgc, so these are its functions. CPython wants a block for size 0 too. */
static void *allocate(void *Py_UNUSED(context), size_t size) { return malloc(size); }
static void *allocate_zeroed(void *Py_UNUSED(context), size_t count, size_t size) { return calloc(count, size); }
static void *resize(void *Py_UNUSED(context), void *block, size_t size) { return realloc(block, size ? size : 1); }
static void release(void *Py_UNUSED(context), void *block) { free(block); }

/* Left to itself, CPython cuts small objects out of arenas, where a leak check cannot tell one from another. */
static void give_each_object_a_block(void) {
  PyMemAllocatorEx allocator = {NULL, allocate, allocate_zeroed, resize, release};
  PyMem_SetAllocator(PYMEM_DOMAIN_RAW, &allocator);
  PyMem_SetAllocator(PYMEM_DOMAIN_MEM, &allocator);
  PyMem_SetAllocator(PYMEM_DOMAIN_OBJ, &allocator);
}

static PyObject *check_leaks(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
  return PyLong_FromSize_t(gc_check_leaks());
}

static PyObject *create_hunkgc_module(void) {
  static PyMethodDef methods[] = {{"check_leaks", check_leaks, METH_NOARGS, "Report leaks, and count them."}, {0}};
  static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "hunkgc", .m_methods = methods};
  return PyModuleDef_Init(&module);
}

/* Takes the arguments that python3 does. */
int main(int argc, char **argv) {
  PyPreConfig configuration;
  PyPreConfig_InitPythonConfig(&configuration);
  PyStatus status = Py_PreInitializeFromBytesArgs(&configuration, argc, argv);
  if (PyStatus_Exception(status)) Py_ExitStatusException(status);
  give_each_object_a_block();
  if (PyImport_AppendInittab("hunkgc", create_hunkgc_module) != 0 ||
      PyImport_AppendInittab("forgetful", create_forgetful_module) != 0)
    Py_ExitStatusException(PyStatus_NoMemory());
  return Py_BytesMain(argc, argv);
}
