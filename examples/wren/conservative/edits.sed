# What the conservative port changes, after ../edits.sed.

# A block from malloc is a root. One from the host's allocator might not be.
s/\(WrenVM\*\)reallocate\(.*/checked(malloc(sizeof *vm));/

s/^  Obj\* first;/  ValueBuffer earlyStrings;/
s/initObj\(.*OBJ_STRING.*/& if (!vm->stringClass) wrenValueBufferWrite(vm, \&vm->earlyStrings, OBJ_VAL(string));/

# An allocation may collect, but it never runs finalizers. Those that are due run when the next foreign object is made.
s/watch_foreign\(/gc_run_finalizers(); &/
