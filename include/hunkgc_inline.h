// Fast paths that compile into the caller. Each gives the same result as a function of hunkgc.h, but makes no call in
// the usual case. They need GCC or Clang, and a program that is linked with the library.
#ifndef HUNKGC_INLINE_H
#define HUNKGC_INLINE_H

#include "hunkgc.h"

#ifdef __cplusplus
extern "C" {
#endif

// What follows, down to `gc_inline_alloc`, is for this header alone. Every later release keeps the layout.
//
// The calling thread and each private heap have a *state*: the thread-local word `gc_inline_state` points to the one,
// and the first word of a `gc_heap` to the other. Its first byte is 0 if a safepoint may have work. It has a cursor for
// each sort of type and each size, at the offset that `gc_inline_cursors` gives. A cursor whose `next` is below its
// `end` has a block that is zeroed if it has to be. For a registered type, the top 16 bits of `next` are an index into
// `types`. A `gc_barrier` is a table of bytes, the *cards*, in which each address has one.
struct gc_inline_cursor {
  uintptr_t next, end, step;
  uint16_t *types;
};

enum { GC_INLINE_LARGEST = 4096, GC_INLINE_INDEX_SHIFT = 48, GC_INLINE_CARD_SHIFT = 9, GC_INLINE_CARDS = 1 << 24 };

extern const uint16_t gc_inline_cursors[3][GC_INLINE_LARGEST / 16 + 1];

static inline char *gc_inline_state_of(gc_heap *heap) {
  char *state;
  if (heap) return *(char *const *)(const void *)heap;
    // A compiler would keep the word's address across a switch of coroutines, which may go on in another thread.
#ifdef __x86_64__
  __asm__ volatile(
      "{movq gc_inline_state@gottpoff(%%rip), %0; movq %%fs:(%0), %0"
      "|mov %0, [rip + gc_inline_state@gottpoff]; mov %0, fs:[%0]}"
      : "=r"(state));
#else
  uintptr_t offset;
  __asm__ volatile(
      "mrs %0, tpidr_el0; adrp %1, :gottprel:gc_inline_state\n"
      "ldr %1, [%1, #:gottprel_lo12:gc_inline_state]; ldr %0, [%0, %1]"
      : "=r"(state), "=r"(offset));
#endif
  return state;
}

static inline volatile unsigned char *gc_inline_card(gc_barrier *barrier, uintptr_t address) {
  return (volatile unsigned char *)(void *)barrier + ((address >> GC_INLINE_CARD_SHIFT) & (GC_INLINE_CARDS - 1));
}

// The next block of a cursor, or NULL. `sort` is 2 for a registered type.
static inline __attribute__((always_inline)) void *gc_inline_take(gc_heap *heap, unsigned sort, gc_type type,
                                                                  size_t size) {
  size_t offset = gc_inline_cursors[sort][(size + 15) / 16];
  struct gc_inline_cursor *cursor = (struct gc_inline_cursor *)(void *)(gc_inline_state_of(heap) + offset);
  uintptr_t block = cursor->next, next = block + cursor->step;
  if (__builtin_expect(block >= cursor->end, 0)) return NULL;
  if (sort == 2) {
    cursor->types[block >> GC_INLINE_INDEX_SHIFT] = (uint16_t)type;
    block &= ((uintptr_t)1 << GC_INLINE_INDEX_SHIFT) - 1;
  }
  // One store makes the block live, and a collection may come on either side of it. So the block's address is in a
  // register before that store, and nothing is written to the block until after it.
  __asm__ volatile("" : "+r"(block), "+r"(next));
  __atomic_store_n(&cursor->next, next, __ATOMIC_RELEASE);
  __asm__ volatile("" : "+r"(block) : "m"(cursor->next));
  if (!block) __builtin_unreachable();
  // The library will probably zero that line soon.
  __builtin_prefetch((const void *)(block + 8192), 1, 2);
  return (void *)block;
}

// As `gc_heap_alloc`, except that the heap and the type are not checked. It is quickest where they and the size are
// constants, or the heap is known not to be NULL.
static inline void *gc_inline_alloc(gc_heap *heap, gc_type type, size_t size) {
  void *block = NULL;
  if (__builtin_expect(size <= GC_INLINE_LARGEST, 1)) {
    // Where the type varies, a branch costs less than working out the sort.
    if (__builtin_expect(type - (GC_LEAF + 1u) < UINT16_MAX - GC_LEAF, 1))
      block = gc_inline_take(heap, 2, type, size);
    else if (type - 1u < GC_LEAF)
      block = gc_inline_take(heap, type - 1, type, size);
  }
  if (__builtin_expect(block != NULL, 1)) return block;
  if (__builtin_constant_p(!heap && type <= GC_LEAF) && !heap && type - 1u < GC_LEAF)
    return type == GC_LEAF ? gc_alloc_leaf(size) : gc_alloc(size);
  return gc_heap_alloc(heap, type, size);
}

// Whether `gc_heap_safepoint(heap)` may have work. It turns true after each few pages that the heap, or for NULL the
// thread, has allocated, and stays so until a safepoint has run.
static inline int gc_inline_safepoint_due(gc_heap *heap) {
  return (int)__builtin_expect(*(const volatile char *)gc_inline_state_of(heap) == 0, 0);
}

// The write barrier for bytes that have just been written, as by `memmove`. For a block with a trace callback, any byte of
// it stands for all that the callback visits. If another thread may collect the process heap meanwhile, put the write and
// this call between `gc_inhibit` and `gc_allow`. Addresses outside the heap do no harm.
static inline void gc_inline_written(gc_barrier *barrier, const volatile void *start, size_t size) {
  uintptr_t at = (uintptr_t)start, last = at + size - 1;
  if (size == 0) return;
  *gc_inline_card(barrier, at) = 1;
  while (__builtin_expect((at ^ last) >> GC_INLINE_CARD_SHIFT != 0, 0))
    *gc_inline_card(barrier, at = (at | ((1 << GC_INLINE_CARD_SHIFT) - 1)) + 1) = 1;
}

// Assigns `value` to `place`, with the write barrier that `gc_heap_barrier` gave. Each is evaluated once, the value first.
//
// A collection may come between the store and its card, so a copy of the value stays in sight until after both.
#define GC_STORE(barrier, place, value)                                                                  \
  do {                                                                                                   \
    __typeof__(((void)0, (place))) gc_value_ = (value), gc_held_ = gc_value_;                            \
    __typeof__(place) *gc_place_ = &(place);                                                             \
    __asm__ volatile("" : "+rm"(gc_value_), "+rm"(gc_held_));                                            \
    *gc_place_ = gc_value_;                                                                              \
    __asm__ volatile("" : : "m"(*gc_place_));                                                            \
    gc_inline_written(barrier, gc_place_, sizeof gc_value_ > __alignof__(place) ? sizeof gc_value_ : 1); \
    __asm__ volatile("" : : "rm"(gc_held_));                                                             \
  } while (0)

#ifdef __cplusplus
}
#endif
#endif
