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
