// Tells which collectable blocks lived and which died.
#pragma once
#include "check.h"
#include <hunkgc.h>

// A stale word on a stack may keep any one block of the process heap, so only most garbage is required to die.
#define MOST_OF(count) ((count)*9 / 10)

// A hidden address keeps nothing.
static inline uintptr_t hide(const void *pointer) { return ~(uintptr_t)pointer; }
static inline void *show(uintptr_t hidden) { return (void *)~hidden; }

// Clears dead stack, so that stale words keep nothing.
static NOINLINE UNUSED void scrub(void) {
  volatile char pad[16384];
  for (size_t i = 0; i < sizeof pad; i++) pad[i] = 0;
}

// A 48-byte leaf whose contents follow from `id`.
static NOINLINE UNUSED void *stamped(uint64_t id) {
  uint64_t *words = (uint64_t *)gc_alloc_leaf(48);
  CHECK(words);
  for (int i = 0; i < 6; i++) words[i] = ~(id * 8 + i);
  return words;
}

static inline int intact(const void *block, uint64_t id) {
  const uint64_t *words = (const uint64_t *)block;
  if (!block || gc_base(block) != block) return 0;
  for (int i = 0; i < 6; i++)
    if (words[i] != ~(id * 8 + i)) return 0;
  return 1;
}

// How many of the blocks stamped first, first + 1, ... no longer exist.
static inline int gone(const uintptr_t *hidden, int count, uint64_t first) {
  int total = 0;
  for (int i = 0; i < count; i++) total += !intact(show(hidden[i]), first + i);
  return total;
}

// Collects, requires that fresh garbage died, then overwrites whatever was freed.
static NOINLINE UNUSED void collect_checked(void) {
  uintptr_t garbage[500];
  for (int i = 0; i < 500; i++) garbage[i] = hide(stamped(900000 + i));
  scrub();
  gc_collect();
  CHECK(gone(garbage, 500, 900000) >= MOST_OF(500));
  for (int i = 0; i < 5000; i++) stamped(999999);
}

// Fills slots with blocks stamped first, first + 1, ..., and notes their hidden addresses unless `hidden` is NULL.
static NOINLINE UNUSED void stamp_into(void *volatile *slots, uintptr_t *hidden, int count, uint64_t first) {
  for (int i = 0; i < count; i++) {
    slots[i] = stamped(first + i);
    if (hidden) hidden[i] = hide(slots[i]);
  }
}

static inline int all_intact(void *volatile *slots, int count, uint64_t first) {
  for (int i = 0; i < count; i++)
    if (!intact(slots[i], first + i)) return 0;
  return 1;
}

static inline uint64_t live_bytes(const gc_heap *heap) { return gc_heap_stat(heap, GC_STAT_LIVE_BYTES); }
static inline uint64_t committed_bytes(const gc_heap *heap) { return gc_heap_stat(heap, GC_STAT_COMMITTED_BYTES); }
static inline uint64_t moved_bytes(const gc_heap *heap) { return gc_heap_stat(heap, GC_STAT_MOVED_BYTES); }
static inline uint64_t collection_count(const gc_heap *heap) { return gc_heap_stat(heap, GC_STAT_COLLECTIONS); }

// A collection or a pack that is refused keeps every block, so a test that blocks survive needs these.
static inline size_t must_collect(gc_heap *heap) {
  uint64_t before = collection_count(heap);
  size_t reclaimed = gc_heap_collect(heap);
  CHECKF(collection_count(heap) > before, "a collection was refused");
  return reclaimed;
}

static inline size_t must_pack(gc_heap *heap) {
  uint64_t before = gc_heap_stat(heap, GC_STAT_PACKS);
  size_t given_back = gc_heap_pack(heap);
  CHECKF(gc_heap_stat(heap, GC_STAT_PACKS) > before, "a pack was refused");
  return given_back;
}

// How many blocks have leaked. A check that is refused returns 0 too, and only errno tells.
static inline size_t must_check_leaks(void) {
  errno = 0;
  size_t leaked = gc_check_leaks();
  CHECKF(errno == 0, "a leak check was refused with errno %d", errno);
  return leaked;
}

// How many findings there are, which are printed.
static inline size_t must_audit(gc_heap *heap) {
  errno = 0;
  size_t findings = gc_heap_audit(heap, 0, NULL, NULL);
  CHECKF(errno == 0, "an audit was refused with errno %d", errno);
  return findings;
}
