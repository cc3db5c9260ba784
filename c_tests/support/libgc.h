// For tests of Boehm's interface. They are compiled against Boehm's own headers, and run on both libraries.
#pragma once
#define GC_THREADS
#include "scenario.h"
#include <gc/gc.h>
#include <gc/gc_inline.h>
#include <gc/gc_mark.h>
#include <gc/gc_typed.h>

// Blocks in one experiment. A stale word may keep any one, so only most garbage is required to die.
#define MANY 200
#define MOST (MANY * 9 / 10)

// Clears dead stack, so that stale words keep nothing.
static NOINLINE UNUSED void scrub(void) {
  volatile char pad[16384];
  for (size_t i = 0; i < sizeof pad; i++) pad[i] = 0;
}

// A collection that is refused keeps every block, so a test that blocks survive needs this.
static inline void must_collect(void) {
  GC_word before = GC_get_gc_no();
  GC_gcollect();
  CHECKF(GC_get_gc_no() != before, "a collection was refused");
}

static NOINLINE UNUSED void collect(void) {
  scrub();
  must_collect();
}

// Runs `body(0)` to `body(MANY - 1)` in frames that are then wiped.
static NOINLINE UNUSED void repeat(void (*volatile body)(int)) {
  for (int i = 0; i < MANY; i++) body(i);
  scrub();
}

// Each is cleared when the block that it watches dies.
static GC_word watches[MANY];

static inline void *watch(int i, void *block) {
  CHECK(block);
  watches[i] = 1;
  CHECK(GC_general_register_disappearing_link((void **)&watches[i], block) <= GC_DUPLICATE);
  return block;
}

static inline void *watched(int i) { return watch(i, GC_malloc_atomic(40)); }

// Collects, and counts the watched blocks that have died.
static inline int deaths(void) {
  collect();
  int count = 0;
  for (int i = 0; i < MANY; i++) count += !watches[i];
  return count;
}

static NOINLINE UNUSED void make_garbage(size_t bytes) {
  for (size_t i = 0; i < bytes / 48; i++)
    memset(opaque_pointer(i % 2 ? GC_malloc(40) : GC_malloc_atomic(40)), 0x11, 40);
}

// Sets an environment variable, for a scenario that has not called the library yet.
static inline void given(const char *name, const char *value) { CHECK(setenv(name, value, 1) == 0); }
