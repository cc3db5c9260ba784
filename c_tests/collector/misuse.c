// A free or realloc of a collectable block that is not live prints one line and aborts, in any heap.
#include "cells.h"
#include "scenario.h"

static gc_heap *heap;
static gc_type type;
static size_t size;

static char *victim(void) {
  CHECK(gc_pin(gc_heap_alloc(heap, type, size)) == 0);
  return gc_heap_alloc(heap, type, size);
}

static void check_in(gc_heap *which, void (*fault)(void *), const char *words) {
  static const size_t sizes[] = {32, 1000, 20 * KIB, MIB, 64 * MIB};
  gc_type types[] = {GC_CONSERVATIVE, GC_LEAF, cell_type()};
  for (size_t t = 0; t < COUNT(types); t++)
    for (size_t s = 0; s < COUNT(sizes); s++) {
      char what[100];
      heap = which, type = types[t], size = sizes[s];
      snprintf(what, sizeof what, "%s heap, type %u, %zu bytes", heap ? "private" : "process", type, size);
      check_abort(in_child(fault, NULL), words, what);
    }
}

static void check_everywhere(void (*fault)(void *), const char *words) {
  check_in(heap_rooted_at(NULL, 0), fault, words);
  check_in(NULL, fault, words);
}

static void free_twice(void *unused UNUSED) {
  void *block = blame(victim());
  gc_free(block);
  gc_free(block);
}

static void free_around_a_collection(void *unused UNUSED) {
  void *block = blame(victim());
  gc_free(block);
  must_collect(heap);
  free(block);
}

static void *free_there(void *block) { return gc_free(block), NULL; }

static void free_remotely_then_locally(void *unused UNUSED) {
  void *block = blame(victim());
  join_thread(start_thread(free_there, address(block)));
  gc_free(block);
}

static void resize_freed(void *unused UNUSED) {
  void *block = blame(victim());
  gc_free(block);
  gc_realloc(block, size - 1);
}

static void free_interior(void *unused UNUSED) { gc_free(blame(victim() + 16)); }
static void resize_interior(void *unused UNUSED) { gc_realloc(blame(victim() + 16), 16); }

SCENARIO(double_free) { check_everywhere(free_twice, "double free"); }
SCENARIO(double_free_around_a_collection) { check_everywhere(free_around_a_collection, "double free"); }
SCENARIO(double_free_across_threads) { check_everywhere(free_remotely_then_locally, "double free"); }
SCENARIO(realloc_of_a_freed_block) { check_everywhere(resize_freed, "realloc"); }
SCENARIO(free_of_an_interior_pointer) { check_everywhere(free_interior, "invalid pointer"); }
SCENARIO(realloc_of_an_interior_pointer) { check_everywhere(resize_interior, "realloc"); }

// The next hunk is likely to be claimed for this thread, but it has not been handed out.
static void free_next_hunk(void *unused UNUSED) {
  char *block = victim();
  gc_free(blame(block + gc_size(block)));
}

SCENARIO(free_of_a_hunk_not_yet_given_out) { check_everywhere(free_next_hunk, "hunkgc: "); }

static void free_collected(void *unused UNUSED) {
  void *block = blame(victim());
  must_collect(heap);
  gc_free(block);
}

static void free_after_leave(void *unused UNUSED) {
  CHECK(gc_heap_enter(heap) == 0);
  void *block = blame(victim());
  CHECK(gc_heap_leave(heap, NULL, NULL) == 0);
  gc_free(block);
}

static void free_after_destroy(void *unused UNUSED) {
  void *block = blame(victim());
  gc_heap_destroy(heap);
  gc_free(block);
}

SCENARIO(free_of_a_block_that_died) {
  check_in(heap_rooted_at(NULL, 0), free_collected, "double free");
  check_in(heap_rooted_at(NULL, 0), free_after_leave, "double free");
  check_in(heap_rooted_at(NULL, 0), free_after_destroy, "hunkgc: ");
}

SCENARIO(writing_to_dead_blocks_corrupts_nothing) {
  static struct cell *blocks[2000], *list;
  gc_heap *heaps[] = {heap_rooted_at(&list, 0), NULL};
  for (size_t h = 0; h < COUNT(heaps); h++) {
    for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = new_cell(heaps[h], NULL, i);
    for (size_t i = 1; i < COUNT(blocks); i += 2) gc_free(blocks[i]), memset(blocks[i], 'p', sizeof *blocks[i]);
    list = sparse_list(heaps[h], 5000, 1);
    must_collect(heaps[h]);
    check_list(list, 5000);
    CHECK(gc_heap_verify(heaps[h]) == 0);
  }
}
