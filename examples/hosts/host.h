/* What the hosts for Lua, Duktape and MuJS share. Each instance of an interpreter lives wholly in one private heap. */
#pragma once
#include <hunkgc.h>
#include <setjmp.h>
#include <stdbool.h>

struct script {
  const char *path;
  char *text; /* ends with a NUL */
  size_t length;
};

struct instance {
  gc_heap *heap;
  long fuel; /* the steps that it may still take, or 0 for any number */
  jmp_buf out_of_fuel;
};

/* One step. The last one leaves the interpreter where it stands: no script can catch that, and nothing is unwound. */
static inline void spend_fuel(struct instance *instance) {
  if (instance->fuel && --instance->fuel == 0) longjmp(instance->out_of_fuel, 1);
}

/* The whole allocator. The interpreter frees its own blocks, so the heap is never collected, and they can be leaves. */
static inline void *reallocate(struct instance *instance, void *block, size_t size) {
  if (size == 0) {
    gc_free(block);
    return NULL;
  }
  spend_fuel(instance);
  return block ? gc_realloc(block, size) : gc_heap_alloc(instance->heap, GC_LEAF, size);
}

/* Each host defines this. It starts an interpreter, runs the script, and prints the error if it returns false. It does
   not close the interpreter: destroying the heap does that, with no walk over the objects. */
bool run_script(struct instance *instance, const struct script *script);
