# What both ports change in Wren's source. The port's own edits.sed follows this one.

# The collector goes: marking, sweeping and the list of all objects. That takes 8 bytes out of each object.
/^void wrenGrayObj\(.*\)$/,/^ObjClass\* wrenGetClass\(/ { /^ObjClass/!d }
/^void\*? (wrenMarkCompiler|wrenBlackenSymbolTable|wrenCollectGarbage|wrenReallocate)\(.*\)$/,/^}/d
/^void (wrenFreeVM|wrenFinalizeForeign)\(.*\)$/,/^}/d
/isDark|struct sObj\* next|obj->next = |vm->first = |vm->gray/d

# Allocation comes from the port's header, where the old allocator was declared.
/^#define ALLOCATE(_FLEX)?\(/,/^$/d
s/^void\* wrenReallocate\(.*;$/#include "port.h"/
s/DEALLOCATE\(vm, \(char\*\)resolved\)/vm->config.reallocateFn((char*)resolved, 0, vm->config.userData)/

# The sweep used to call the finalizers of foreign objects.
s/initObj\(.*OBJ_FOREIGN.*/& watch_foreign(vm, object);/

# Wren's first strings are older than their class. It found them again in the list of all objects.
/for \(Obj\* obj = vm->first/,/^  }/c\  finish_core(vm);
