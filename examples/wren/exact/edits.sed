# What the exact port changes, after ../edits.sed.

s/^  Obj\* first;/  struct gc_heap* heap;/
s/^  vm->nextGC = vm->config.initial.*/  open_heap(vm);/
s/ALLOCATE_FLEX\(vm, ObjString.*/allocate_string(vm, length);/

# The host holds the addresses of handles, so they stay outside the heap.
s/= ALLOCATE\(vm, WrenHandle\)/= checked(malloc(sizeof(WrenHandle)))/
s/DEALLOCATE\(vm, handle\)/free(handle)/

# Safepoints: on entering the interpreter, after a backward jump, and after a call has pushed its frame.
s/^  Code instruction;/& SAFEPOINT();/
s/^      ip -= offset;/& SAFEPOINT();/
/^        case METHOD_(FUNCTION_CALL|BLOCK):/,/LOAD_FRAME/ s/LOAD_FRAME\(\);/& SAFEPOINT();/

# The write barrier: wherever an object that may be older than the last safepoint gains a reference.
s/^  struct gc_heap\* heap;/& struct gc_barrier* barrier;/
s/^ +vm->fiber = [^N].*;/& fiber_runs(vm);/
s/^ +current->error = error;/& CHANGED(current);/
s/^ +instance->fields\[field\] = PEEK\(\);/& CHANGED(instance);/
s/^ +\*upvalues\[READ_BYTE\(\)\]->value = PEEK\(\);/& CHANGED(upvalues[ip[-1]]);/
s/^ +fn->module->variables\.data\[READ_SHORT\(\)\] = PEEK\(\);/& CHANGED(fn->module);/
s/^ +(wrenValueBufferWrite\(vm, &module->variables|module->variables\.data\[symbol\] = ).*;/& CHANGED(module);/
s/^ +classObj->(attributes = attributes|methods\.data\[symbol\] = method);/& CHANGED(classObj);/
s/^ +wrenValueBufferWrite\(vm, &AS_LIST\(args\[0\]\)->elements.*;/& CHANGED(AS_LIST(args[0]));/
s/^  (list->elements\.data\[(index|usedIndex)\] = |list->elements\.count--).*/& CHANGED(list);/
/^(void wrenMapSet|static void resizeMap)\(.*\)$/,/^\{/ s/^\{/{ CHANGED(map);/
s/wrenBindMethodCode\(ObjClass/wrenBindMethodCode(WrenVM* vm, ObjClass/
s/wrenBindMethodCode\(classObj/wrenBindMethodCode(vm, classObj/
s/^ +fn->constants\.data\[constant\] = OBJ_VAL\(classObj->superclass\);/& CHANGED(fn);/
