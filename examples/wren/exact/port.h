/* Wren's allocator and safepoint in the exact port. It is included in the middle of wren_vm.h. */
#include <err.h>
#include <hunkgc_inline.h>

/* The type of the blocks that hold each of Wren's structures. */
extern struct types {
  gc_type ObjClass, ObjClosure, ObjFiber, ObjFn, ObjForeign, ObjInstance, ObjList, ObjMap, ObjModule, ObjUpvalue;
  gc_type ObjRange, FnDebug, early_string;
} types;

void open_heap(WrenVM *vm);
void finish_core(WrenVM *vm);
void watch_foreign(WrenVM *vm, ObjForeign *object);
void safepoint(WrenVM *vm);
void fiber_runs(WrenVM *vm);

static inline void *checked(void *block) {
  if (!block) err(70, "wren");
  return block;
}

/* A NULL heap is the process heap. Ruling that out takes a test out of the inline functions. */
static inline gc_heap *heap_of(WrenVM *vm) {
  if (!vm->heap) __builtin_unreachable();
  return vm->heap;
}

static inline void *allocate(WrenVM *vm, gc_type type, size_t size) {
  return checked(gc_inline_alloc(heap_of(vm), type, size));
}

/* Once its class exists, a string is a leaf. Until then it has a type by which it can be found again. */
static inline ObjString *allocate_string(WrenVM *vm, size_t length) {
  size_t size = sizeof(ObjString) + length + 1;
  return vm->stringClass ? allocate(vm, GC_LEAF, size) : allocate(vm, types.early_string, size);
}

#define ALLOCATE_FLEX(vm, T, Item, count) ((T *)allocate(vm, types.T, sizeof(T) + sizeof(Item) * (count)))
#define ALLOCATE(vm, T) ALLOCATE_FLEX(vm, T, char, 0)

/* Arrays are leaves. Only an array's owner knows how much of it is in use, so the owner's callback visits that part. */
static inline void *wrenReallocate(WrenVM *vm, void *block, size_t, size_t size) {
  if (size == 0) return gc_free(block), NULL;
  return block ? checked(gc_realloc(block, size)) : allocate(vm, GC_LEAF, size);
}

/* One byte of an object stands for all that its callback visits, its arrays too. */
#define CHANGED(object) gc_inline_written(vm->barrier, object, 1)

/* The interpreter caches five pointers in C variables. They go into the fiber before anything moves, and come back. */
#define SAFEPOINT()                           \
  if (gc_inline_safepoint_due(heap_of(vm))) { \
    STORE_FRAME();                            \
    safepoint(vm);                            \
    fiber = vm->fiber;                        \
    LOAD_FRAME();                             \
  }
