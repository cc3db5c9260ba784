// The awkward surroundings in which the soak's threads work. Each runs a function, and then leaves things as they were.
#pragma once
#include "cells.h"
#include "coroutine.h"
#include "surroundings.h"
#include <setjmp.h>

// Counts the spells of some condition, so that a thread can tell whether one overlapped its call.
struct spells {
  long begun, ended;
};

static struct spells without_descriptors, without_collections;

// `ended` is as it was before the call.
static int overlapped(struct spells *spells, long ended) { return LOAD(spells->begun) != ended; }

// Only gc_inhibit and an audit are reasons to refuse.
static void collect_unless_held_off(void) {
  long ended = LOAD(without_collections.ended);
  uint64_t before = collection_count(NULL);
  gc_collect();
  CHECKF(collection_count(NULL) > before || overlapped(&without_collections, ended), "a collection was refused");
}

enum stack_kind { GUARDED, MAPPED, FROM_A_SLAB, FROM_MALLOC, STACK_KINDS };
enum { COROUTINE_STACK = 512 * KIB, SLAB_STACKS = 16 };

static void on_slab(void (*body)(void), unsigned slot) {
  static char *slab;
  static int is_taken[SLAB_STACKS];
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  CHECK(pthread_mutex_lock(&lock) == 0);
  if (!slab) slab = map_memory(SLAB_STACKS * COROUTINE_STACK);
  CHECK(pthread_mutex_unlock(&lock) == 0);
  while (EXCHANGE(is_taken[slot %= SLAB_STACKS], 1)) slot++;
  on_stack(body, slab + slot * COROUTINE_STACK, COROUTINE_STACK);
  STORE(is_taken[slot], 0);
}

static void on_some_stack(void (*body)(void), uint64_t *random) {
  enum stack_kind kind = next_random(random) % STACK_KINDS;
  if (kind == GUARDED) return on_coroutine(body, COROUTINE_STACK);
  if (kind == FROM_A_SLAB) return on_slab(body, next_random(random));
  void *stack = kind == MAPPED ? map_memory(COROUTINE_STACK) : malloc(COROUTINE_STACK);
  CHECK(stack);
  on_stack(body, stack, COROUTINE_STACK);
  kind == MAPPED ? CHECK(munmap(stack, COROUTINE_STACK) == 0) : free(stack);
}

// The limit is the whole process's, so one thread at a time lowers it.
static void with_no_descriptor(void (*body)(void)) {
  static int is_lowered;
  if (EXCHANGE(is_lowered, 1)) return body();
  INCREMENT(without_descriptors.begun);
  rlim_t limit = limit_descriptors(0);
  body();
  limit_descriptors(limit);
  INCREMENT(without_descriptors.ended);
  STORE(is_lowered, 0);
}

static void inhibited(void (*body)(void)) {
  INCREMENT(without_collections.begun);
  gc_inhibit();
  body();
  gc_allow();
  INCREMENT(without_collections.ended);
}

static __thread jmp_buf *error_handler;

// In the process heap any thread may run this, at any call that runs finalizers.
static void raise_if_handled(void *block UNUSED, void *context UNUSED) {
  if (error_handler) longjmp(*error_handler, 1);
}

// Returns whether a finalizer has jumped.
static int collect_with_a_handler(gc_heap *heap) {
  jmp_buf handler;
  CHECK(gc_set_finalizer(gc_heap_alloc(heap, GC_LEAF, 16), raise_if_handled, NULL) == 0);
  error_handler = &handler;
  if (setjmp(handler)) return error_handler = NULL, 1;
  gc_heap_collect(heap);
  return error_handler = NULL, 0;
}

// A private heap is exact, so there the finalizer must run, whatever earlier ones did on this thread.
static void jump_out_of_finalizers(void) {
  collect_with_a_handler(NULL);
  gc_heap *heap = heap_rooted_at(NULL, 0);
  for (int i = 0; i < 2; i++) CHECKF(collect_with_a_handler(heap), "finalizers no longer run after a longjmp");
  gc_heap_destroy(heap);
}
