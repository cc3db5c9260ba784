// Heaps that are collected in slices.
#pragma once
#include "cells.h"

// So short that a heap of a few MiB needs dozens of slices, on any machine.
#define SHORT_PAUSE "pause=60us"

// The mode of a large heap for which the test itself declares no barrier: see barrier/reports.c.
#ifdef __SANITIZE_THREAD__
#define SLICED_MODE GC_PAUSE_BARRIER
#else
#define SLICED_MODE GC_PAUSE_SLICES
#endif

static inline uint64_t pause_mode(gc_heap *heap) { return gc_heap_stat(heap, GC_STAT_PAUSE_MODE); }
static inline int has_target(gc_heap *heap) { return pause_mode(heap) != GC_PAUSE_NO_TARGET; }
static inline uint64_t young_count(gc_heap *heap) { return gc_heap_stat(heap, GC_STAT_YOUNG_COLLECTIONS); }
static inline uint64_t whole_count(gc_heap *heap) { return collection_count(heap) - young_count(heap); }
static inline uint64_t slice_count(gc_heap *heap) {
  return gc_heap_stat(heap, GC_STAT_PAUSES) - collection_count(heap);
}

// The collections, and with a pause target the slices too, since one of those may come in a collection's place.
static inline uint64_t step_count(gc_heap *heap) {
  return has_target(heap) ? gc_heap_stat(heap, GC_STAT_PAUSES) : collection_count(heap);
}

// Allocates until the heap has made one more slice or collection.
static inline void until_next_pause(gc_heap *heap) {
  for (uint64_t before = gc_heap_stat(heap, GC_STAT_PAUSES); gc_heap_stat(heap, GC_STAT_PAUSES) == before;) {
    memset(new_cell(heap, NULL, 0), 0, sizeof(struct cell));
    if (heap) gc_heap_safepoint(heap);
  }
}

// Fails unless there were many slices for each collection, or skips if the kernel tracks no writes.
static inline void require_slices(gc_heap *heap) {
  errno = ENOSYS;
  if (pause_mode(heap) == GC_PAUSE_REFUSED) skip("the kernel does not track writes");
  CHECKF(slice_count(heap) > 4, "only %ju slices", slice_count(heap));
}

// Collects, and leaves no marks for young collections, so that the next slice starts on the whole heap.
static inline void collect_and_drop_marks(gc_heap *heap) {
  must_collect(heap);
  CHECK(gc_heap_verify(heap) == 0);
}

// Allocates until the next collection is some slices into its marking.
static inline void until_marking(gc_heap *heap) {
  collect_and_drop_marks(heap);
  for (int i = 0; i < 6; i++) until_next_pause(heap);
  require_slices(heap);
}

// Allocates until there have been so many more collections of the whole heap.
static inline void until_collections(gc_heap *heap, uint64_t count) {
  for (uint64_t end = whole_count(heap) + count; whole_count(heap) < end;) until_next_pause(heap);
}

// Allocates until there has been one more young collection. A whole one may come first.
static inline void until_young(gc_heap *heap) {
  for (uint64_t before = young_count(heap); young_count(heap) == before;) until_next_pause(heap);
}
