// Weak references and weak visits under collection, free, realloc, pack and finalization.
#include "cells.h"
#include "scenario.h"

enum { N = 1000 };
static gc_heap *heap;
static struct cell *keys[N], *weakly[N];
static gc_weak *weaks[N];
static void *extra;

static void roots(gc_visitor *visitor, void *context UNUSED) {
  for (int i = 0; i < N; i++) {
    weakly[i] = gc_visit_weak(visitor, weakly[i]);
    visit_slot(visitor, &keys[i]);
    visit_slot(visitor, &weaks[i]);
  }
  visit_slot(visitor, &extra);
}

// Keys, values and the references themselves are all spread thinly, so that a pack moves them.
static void make_pairs(void) {
  for (int i = 0; i < N; i++)
    for (int copy = 0; copy < 10; copy++) {
      keys[i] = new_cell(heap, NULL, i);
      CHECK(weaks[i] = gc_weak_new(keys[i], new_cell(heap, keys[i], N + i)));
    }
}

static void make_private_pairs(void) {
  CHECK(heap = gc_heap_new(0, roots, NULL));
  make_pairs();
}

static int is_pair(int i) {
  struct cell *value = gc_weak_value(weaks[i]);
  return is_cell(keys[i], i) && gc_weak_key(weaks[i]) == keys[i] && is_cell(value, N + i);
}

static int is_cleared(const gc_weak *weak) { return !gc_weak_key(weak) && !gc_weak_value(weak); }

SCENARIO(a_value_lives_exactly_as_long_as_its_key) {
  make_private_pairs();
  for (int i = 0; i < N; i += 2) keys[i] = NULL;
  must_pack(heap);
  CHECK(moved_bytes(heap) > 0);
  for (int i = 0; i < N; i++) CHECK(i % 2 ? is_pair(i) : is_cleared(weaks[i]));
  CHECK(live_bytes(heap) == N * (gc_size(weaks[0]) + sizeof(struct cell)));
}

SCENARIO(a_dead_reference_keeps_no_value) {
  make_private_pairs();
  CHECK(gc_base(weaks[0]) == weaks[0] && (size_t)((char *)weaks[0] - (char *)gc_heap_base(heap)) <= UINT32_MAX);
  for (int i = 0; i < N; i++) {
    if (i % 2) gc_free(weaks[i]);
    weaks[i] = NULL;
  }
  must_collect(heap);
  CHECK(live_bytes(heap) == N * sizeof(struct cell));
  for (int i = 0; i < N; i++) gc_free(keys[i]), keys[i] = NULL;
  CHECK(gc_heap_verify(heap) == 0);
}

static void check_free_and_realloc(void) {
  gc_weak *second = extra = gc_weak_new(keys[0], NULL);
  for (int i = 0; i < N; i++) {
    if (i % 2)
      CHECK(keys[i] = gc_realloc(keys[i], i % 101 ? 300 : 100000));
    else
      gc_free(keys[i]), keys[i] = NULL;
    CHECK(i % 2 ? is_pair(i) : is_cleared(weaks[i]));
    if (i % 2) ((struct cell *)gc_weak_value(weaks[i]))->next = NULL;
  }
  CHECK(is_cleared(second));
  for (int i = 0; i < N; i += 2) keys[i] = new_cell(heap, NULL, i);  // likely at the freed addresses
  must_pack(heap);
  for (int i = 0; i < N; i++) CHECK(i % 2 ? is_pair(i) : is_cleared(weaks[i]));
  CHECK(gc_heap_verify(heap) == 0);
}

SCENARIO(free_clears_and_realloc_follows_in_a_private_heap) { make_private_pairs(), check_free_and_realloc(); }
SCENARIO(free_clears_and_realloc_follows_in_the_process_heap) { make_pairs(), check_free_and_realloc(); }

SCENARIO(a_value_is_followed_through_realloc) {
  make_private_pairs();
  for (int i = 0; i < N; i++) {
    void *larger = gc_realloc(gc_weak_value(weaks[i]), 300);
    CHECK(larger && gc_weak_value(weaks[i]) == larger);
  }
  must_pack(heap);
  for (int i = 0; i < N; i++) CHECK(is_pair(i));
}

SCENARIO(a_value_in_the_end_of_a_block_that_shrinks_stays_inside_it) {
  make_private_pairs();
  char *block = gc_heap_alloc(heap, GC_LEAF, MIB);
  CHECK((weaks[0] = gc_weak_new(keys[0], block + MIB - 8)) && gc_realloc(block, 768 * KIB) == block);
  must_collect(heap);
  CHECK(gc_base(gc_weak_value(weaks[0])) == block);
}

SCENARIO(a_pin_keeps_a_key) {
  make_private_pairs();
  struct cell *key = keys[0];
  keys[0] = NULL;
  CHECK(gc_pin(key) == 0);
  must_pack(heap);
  CHECK(gc_weak_key(weaks[0]) == key && is_cell(gc_weak_value(weaks[0]), N));
}

static void resurrect_key(void *block, void *context UNUSED) {
  struct cell *holder = block;
  CHECK(is_cleared(weaks[0]) && !weakly[0] && is_cell(holder->next, 0));
  keys[0] = holder->next;
}

SCENARIO(cleared_before_finalizers_and_for_good) {
  make_private_pairs();
  CHECK(gc_set_finalizer(new_cell(heap, keys[0], 0), resurrect_key, NULL) == 0);
  weakly[0] = keys[0];
  keys[0] = NULL;
  for (int round = 0; round < 2; round++) {
    must_collect(heap);
    CHECK(is_cell(keys[0], 0) && is_cleared(weaks[0]) && !weakly[0]);
  }
}

static void resurrect_reference(void *block, void *context UNUSED) { weaks[0] = (void *)((struct cell *)block)->next; }

SCENARIO(a_reference_that_only_a_dying_block_holds_stays_valid) {
  make_private_pairs();
  CHECK(gc_set_finalizer(new_cell(heap, (void *)weaks[0], 0), resurrect_reference, NULL) == 0);
  weaks[0] = NULL;
  must_pack(heap);
  CHECK(weaks[0] && is_pair(0));
}

// Each key is reachable only as the value of the link before it. A pass for each link would never end in time.
static void check_chain(int shuffled) {
  enum { LINKS = 200000 };
  static void *chain[LINKS + 1];
  static uint32_t order[LINKS];
  CHECK(heap = gc_heap_new(0, roots, NULL));
  gc_weak **table = extra =
      gc_heap_alloc(heap, register_type((gc_type_info){.name = "table", .pointer_words = UINT64_MAX}), LINKS * 8);
  uint64_t state = 1;
  for (int i = 0; i <= LINKS; i++) chain[i] = new_cell(heap, NULL, i);
  for (int i = 0; i < LINKS; i++) order[i] = LINKS - 1 - i;
  for (int i = 1; shuffled && i < LINKS; i++) {
    uint32_t other = next_random(&state) % (i + 1), held = order[i];
    order[i] = order[other], order[other] = held;
  }
  for (int i = 0; i < LINKS; i++) CHECK(table[i] = gc_weak_new(chain[order[i]], chain[order[i] + 1]));
  keys[0] = chain[0];
  must_collect(heap);
  for (int i = 0; i < LINKS; i++) CHECK(is_cell(gc_weak_value(table[i]), order[i] + 1));
  keys[0] = chain[LINKS / 2];
  must_collect(heap);
  for (int i = 0; i < LINKS; i++) CHECK(is_cleared(table[i]) == (order[i] < LINKS / 2));
}

SCENARIO(a_long_chain_made_backwards) { check_chain(0); }
SCENARIO(a_long_chain_made_in_random_order) { check_chain(1); }

SCENARIO(a_chain_through_the_references_themselves) {
  CHECK(heap = gc_heap_new(0, roots, NULL));
  keys[0] = new_cell(heap, NULL, 0);
  for (int i = 0; i < 200000; i++) CHECK(extra = gc_weak_new(keys[0], extra));
  must_pack(heap);
  int length = 0;
  for (gc_weak *weak = extra; weak; weak = gc_weak_value(weak)) length += gc_weak_key(weak) == keys[0];
  CHECK(length == 200000);
}

SCENARIO(a_weak_visit_in_roots_follows_or_clears) {
  make_private_pairs();
  for (int i = 0; i < N; i++) weakly[i] = (void *)((char *)gc_weak_value(weaks[i]) + 8);
  for (int i = 0; i < N; i += 2) keys[i] = NULL;
  must_pack(heap);
  for (int i = 0; i < N; i++) CHECK((char *)weakly[i] == (i % 2 ? (char *)gc_weak_value(weaks[i]) + 8 : NULL));
}

static void trace_weak_other(gc_visitor *visitor, void *block, void *context UNUSED) {
  struct cell *cell = block;
  cell->other = gc_visit_weak(visitor, cell->other);
  cell->next = gc_visit(visitor, cell->next);
}

static NOINLINE void make_watchers(void) {
  gc_type type = register_type((gc_type_info){.name = "watcher", .trace = trace_weak_other});
  gc_inhibit();
  for (struct cell *cell = keys[0] = sparse_list(heap, N, 50); cell; cell = cell->next) {
    struct cell *watcher = gc_heap_alloc(heap, type, sizeof *watcher);
    *watcher = (struct cell){extra, cell->id % 2 ? cell : new_cell(heap, NULL, 0), cell->id, ~cell->id};
    extra = watcher;
  }
  gc_allow();
}

static int watchers_cleared_by_a_pack(void) {
  make_watchers();
  scrub();
  must_pack(heap);
  int cleared = 0;
  for (struct cell *watcher = extra; watcher; watcher = watcher->next) {
    if (watcher->id % 2)
      CHECK(is_cell(watcher->other, watcher->id));
    else
      CHECK(!watcher->other || is_cell(watcher->other, 0));
    cleared += !watcher->other;
  }
  check_list(keys[0], N);
  return cleared;
}

SCENARIO(a_weak_visit_in_a_private_trace) {
  CHECK((heap = gc_heap_new(0, roots, NULL)) && watchers_cleared_by_a_pack() == N / 2);
}
SCENARIO(a_weak_visit_in_a_process_trace) { CHECK(watchers_cleared_by_a_pack() >= MOST_OF(N / 2)); }
