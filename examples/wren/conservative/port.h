/* Wren's allocator in the conservative port. It is included in the middle of wren_vm.h. */
#include <err.h>
#include <hunkgc_inline.h>

void watch_foreign(WrenVM *vm, ObjForeign *object);
void finish_core(WrenVM *vm);

static inline void *checked(void *block) {
  if (!block) err(70, "wren");
  return block;
}

/* A string or a range points only to its class, which the VM keeps. */
#define TYPE_OF(T) _Generic((T *)0, ObjString * : GC_LEAF, ObjRange * : GC_LEAF, default : GC_CONSERVATIVE)
#define ALLOCATE_FLEX(vm, T, Item, count) \
  ((T *)checked(gc_inline_alloc(NULL, TYPE_OF(T), sizeof(T) + sizeof(Item) * (count))))
#define ALLOCATE(vm, T) ALLOCATE_FLEX(vm, T, char, 0)

static inline void *wrenReallocate(WrenVM *, void *block, size_t, size_t size) {
  if (size == 0) return gc_free(block), NULL;
  return checked(block ? gc_realloc(block, size) : gc_inline_alloc(NULL, GC_CONSERVATIVE, size));
}
