/* Gives Wren's foreign objects their finalizers, in both ports. */
#include <err.h>

#include "wren_vm.h"

/* The context is the host's function and not the VM, which may be gone by now. */
static void finalize(void *block, void *function) { ((WrenFinalizerFn)function)(((ObjForeign *)block)->data); }

void watch_foreign(WrenVM *vm, ObjForeign *object) {
  static const char name[] = "<finalize>";
  int symbol = wrenSymbolTableFind(&vm->methodNames, name, sizeof name - 1);
  MethodBuffer *methods = &object->obj.classObj->methods;
  if (symbol >= methods->count || methods->data[symbol].type != METHOD_FOREIGN) return;
  if (gc_set_finalizer(object, finalize, (void *)methods->data[symbol].as.foreign) != 0) err(70, "wren");
}
