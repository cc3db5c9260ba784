// Disclaim procedures hear of dead blocks with the world running, and may keep them.
#include "libgc.h"
#include <gc/gc_disclaim.h>

static int runs[MANY], kind, keeps;

static int count(int wanted) {
  int count = 0;
  for (int i = 0; i < MANY; i++) count += runs[i] == wanted;
  return count;
}

// Boehm sweeps lazily, and finishes that at the start of the next collection.
static void collect_and_sweep(void) {
  collect();
  collect();
}

struct node {
  int number;
  char *text;
};

static void finalize(void *block, void *data) {
  struct node *node = block;
  CHECK(data == runs && all_bytes(node->text, 40, 7));
  runs[node->number]++;
}

static struct node *volatile slots[MANY];

// The closure is in the heap, and only the block refers to it.
static void finalized(int i) {
  struct GC_finalizer_closure *closure = GC_malloc(sizeof *closure);
  *closure = (struct GC_finalizer_closure){finalize, runs};
  struct node *node = opaque_pointer(GC_finalized_malloc(i % 50 ? sizeof *node : 100 * KIB, closure));
  CHECK(all_bytes(node, sizeof *node, 0) && (char *)GC_base(node) + sizeof(void *) == (char *)node);
  *node = (struct node){i, memset(GC_malloc_atomic(40), 7, 40)};
  slots[i] = node;
}

static void check_finalized(void) {
  GC_INIT();
  GC_init_finalized_malloc();
  repeat(finalized);
  collect_and_sweep();
  CHECK(count(0) == MANY);
  for (int i = 0; i < MANY; i++) slots[i] = NULL;
  for (int round = 0; round < 3; round++) {
    collect();
    make_garbage(MIB);
  }
  CHECK(count(1) >= MOST && count(0) + count(1) == MANY);
}

SCENARIO(a_closure_runs_once_and_finds_its_referents) { check_finalized(); }

SCENARIO(the_same_without_interior_pointers) {
  GC_set_all_interior_pointers(0);
  check_finalized();
}

// Boehm also shows the procedure free hunks, whose first word is even.
static int disclaim(void *block) {
  GC_word *words = block;
  if (!(words[0] & 1)) return 0;
  CHECK(!GC_is_marked(block));
  runs[words[0] / 2]++;
  if (!keeps) words[0] = 0;
  return keeps;
}

static void start(int marks_from_all) {
  GC_INIT();
  kind = GC_new_kind(GC_new_free_list(), GC_DS_LENGTH, 1, 1);
  GC_register_disclaim_proc(kind, disclaim, marks_from_all);
}

static GC_word *of_kind(int i) {
  GC_word *block = opaque_pointer(GC_generic_malloc(24, kind));
  block[0] = 2 * i + 1;
  return block;
}

static void dropped(int i) { of_kind(i); }
static void freed(int i) {
  GC_word *block = of_kind(i);
  GC_free(block);
}

SCENARIO(a_block_that_is_kept_is_offered_again) {
  start(0);
  keeps = 1;
  repeat(dropped);
  collect_and_sweep();
  collect_and_sweep();
  CHECK(count(0) + count(1) <= MANY - MOST);
  keeps = 0;
  collect_and_sweep();
  memset(runs, 0, sizeof runs);
  collect_and_sweep();
  CHECK(count(0) >= MOST);
}

SCENARIO(a_free_does_not_ask) {
  start(0);
  repeat(freed);
  collect_and_sweep();
  CHECK(count(0) == MANY);
}

static void with_referent(int i) { of_kind(i)[1] = (GC_word)watched(i); }

SCENARIO(marking_from_all_keeps_the_links_to_referents) {
  start(1);
  keeps = 1;
  repeat(with_referent);
  CHECK(deaths() == 0 && deaths() == 0);
  keeps = 0;
  collect_and_sweep();
  CHECK(deaths() >= MOST);
}

static int beats, is_over, finalizations;

static void *beat(void *unused UNUSED) {
  while (!LOAD(is_over)) INCREMENT(beats), sched_yield();
  return NULL;
}

static void await_a_beat(void *block UNUSED, void *data UNUSED) {
  if (!finalizations++) await(&beats, LOAD(beats) + 1);
}

static const struct GC_finalizer_closure waiting = {await_a_beat, NULL};
static void waiter(int i UNUSED) { CHECK(GC_finalized_malloc(100, &waiting)); }

SCENARIO(other_threads_run_meanwhile) {
  GC_INIT();
  GC_init_finalized_malloc();
  pthread_t thread;
  CHECK(GC_pthread_create(&thread, NULL, beat, NULL) == 0);
  repeat(waiter);
  collect_and_sweep();
  STORE(is_over, 1);
  CHECK(GC_pthread_join(thread, NULL) == 0 && finalizations >= MOST);
}

SCENARIO(such_garbage_does_not_grow_the_heap) {
  GC_INIT();
  GC_init_finalized_malloc();
  finalizations = 1;
  for (int i = 0; i < 1000000; i++) waiter(i);
  CHECKF(GC_get_heap_size() < 8 * MIB && GC_get_gc_no() < 2000, "%zu bytes after %lu collections", GC_get_heap_size(),
         GC_get_gc_no());
}
