/* Wren on the process heap. The stack, the VM and every object are scanned as they are, so nothing is described. */
#include "wren_vm.h"

static void finalize_the_rest(void) { gc_heap_finalize_all(NULL); }

/* A value is a NaN with an address in its low 48 bits. Without the mask no value would look like a pointer. */
__attribute__((constructor)) static void start(void) {
  if (gc_set_option("pointer_mask", "0xffffffffffff") != 0 || atexit(finalize_the_rest) != 0) err(70, "wren");
}

void finish_core(WrenVM *vm) {
  for (int i = 0; i < vm->earlyStrings.count; i++) AS_OBJ(vm->earlyStrings.data[i])->classObj = vm->stringClass;
}

void wrenCollectGarbage(WrenVM *) { gc_collect(); }

void wrenFreeVM(WrenVM *vm) { free(vm); }
