// A thread is halted after each instruction of its calls. There neither a collection nor a trim loses any of its
// blocks, a leak check finds none, the heap is sound, and in a forked child a thread that takes over its cache is given
// no block twice.
//
// Halts take so long that housekeeping would be due in every call, so memory does not decay.
// options: markers=1:decay=never
// timeout: 300
#include "collector.h"
#include "measure.h"
#define HOSTS 256
#include "mixed.h"
#include "scenario.h"
#include "stepping.h"

enum { SIZE = 48, BLOCKS = 200 };
// Each holds the only pointer to a block, until that is handed to the library.
static void *own[3], *foreign[4], *arguments[6];

static NOINLINE void fill(void **slots, size_t count, size_t size) {
  for (size_t i = 0; i < count; i++) slots[i] = need(size);
}

// Between them, the calls take from the just-freed hunks and from a bitmap, and free to both and to another thread.
static void use_fast_paths(int is_stepped) {
  static void *many[BLOCKS];
  fill(many, BLOCKS, 2 * SIZE);
  fill(own, COUNT(own), 2 * SIZE);
  for (int i = 0; i < BLOCKS; i++) free(EXCHANGE(many[i], NULL));
  scrub();
  if (is_stepped) toggle_stepping();
  void **first = malloc(SIZE), **second = calloc(1, SIZE), **third = is_stepped ? malloc(SIZE) : NULL;
  *first = stamped(1);
  free(second);
  free(third);
  free(EXCHANGE(own[0], NULL));
  free(realloc(EXCHANGE(own[1], NULL), 2 * SIZE - 1));
  free(realloc(EXCHANGE(own[2], NULL), SIZE / 2));
  free(EXCHANGE(foreign[is_stepped], NULL));
  free(realloc(EXCHANGE(foreign[2 + is_stepped], NULL), 4 * SIZE - 1));
  first = realloc(first, 2 * SIZE);
  void *kept = stamped(2);
  if (is_stepped) toggle_stepping();
  CHECK(intact(*first, 1) && intact(kept, 2));
  free(first);
}

static void use_slow_paths(int is_stepped) {
  if (is_stepped) toggle_stepping();
  CHECK(posix_memalign(own, 256, SIZE) == 0);
  own[1] = realloc(EXCHANGE(own[0], NULL), 300 * KIB);
  own[2] = realloc(EXCHANGE(own[1], NULL), SIZE);
  free(EXCHANGE(own[2], NULL));
  void *kept = gc_realloc(stamped(1), 4 * SIZE);
  gc_free(stamped(2));
  if (is_stepped) toggle_stepping();
  CHECK(intact(kept, 1));
}

// The first guest turns a page of hosts into a mixed one, under a lock. The others come from its gaps.
static void use_mixed_pages(int is_stepped) {
  if (!is_stepped) return make_hosts();
  void **first = (void **)new_guest(SIZE);
  char **host = host_beside(first);
  *first = stamped(1), own[0] = stamped(2);
  scrub();
  toggle_stepping();
  void **second = malloc(SIZE);
  *second = EXCHANGE(own[0], NULL);
  free(EXCHANGE(*host, NULL));
  free(realloc(calloc(1, SIZE), SIZE - 1));
  free(EXCHANGE(arguments[0], NULL));
  free(EXCHANGE(arguments[1], NULL));
  toggle_stepping();
  CHECK(page_of(second) == page_of(first) && intact(*first, 1) && intact(*second, 2));
  free(first), free(second);
  check_hosts();
}

// Each block spans system pages, and is written as soon as it is given. They come from a bitmap, from the just-freed
// hunks and from a gap.
static void use_trimmable_blocks(int is_stepped) {
  enum { HUNK = 4096, GUEST = 9008, MIDDLE = GUEST / 2 };
  if (is_stepped) toggle_stepping();
  volatile char *blocks[4];
  for (int i = 0; i < 2; i++) {
    *(blocks[i] = aligned_alloc(HUNK, HUNK)) = 1;
    (blocks[2 + i] = malloc(GUEST))[MIDDLE] = 1;
  }
  uintptr_t hunk = address((char *)blocks[1]), guest = address((char *)blocks[3]);
  free((void *)hunk);
  *(blocks[1] = aligned_alloc(HUNK, HUNK)) = 1;
  int are_intact = *blocks[0] && *blocks[1] && blocks[2][MIDDLE] && blocks[3][MIDDLE];
  free((char *)blocks[1]);
  free((void *)guest);
  if (!is_stepped) return;
  toggle_stepping();
  CHECKF(are_intact && *blocks[0] && blocks[2][MIDDLE], "a live block was given back");
  CHECK(address((char *)blocks[1]) == hunk && guest == address((char *)blocks[2]) + GUEST);
  CHECKF(resident_in(hunk, HUNK) + resident_in(guest, GUEST) == 0, "the halted thread was not trimmed");
}

static void *take_over(void *unused) {
  static int *blocks[BLOCKS];
  for (size_t size = SIZE; size <= 2 * SIZE; size += SIZE) {
    for (int i = 0; i < BLOCKS; i++) *(blocks[i] = (int *)need(size)) = i;
    for (int i = 0; i < BLOCKS; i++) CHECKF(*blocks[i] == i, "a block was handed out twice");
    for (int i = 0; i < BLOCKS; i++) free(blocks[i]);
  }
  return unused;
}

static void collect(int halt UNUSED) { must_collect(NULL); }
static void trim(int halt UNUSED) { malloc_trim(0); }
static void verify(int halt) { CHECKF(gc_heap_verify(NULL) == 0, "unsound after instruction %d", halt); }
static void check_leaks(int halt) { CHECKF(must_check_leaks() == 0, "a leak after instruction %d", halt); }

static void fork_and_take_over(int halt) {
  pid_t child = fork();
  if (child == 0) {
    join_thread(start_thread(take_over, 0));
    _exit(gc_heap_verify(NULL));
  }
  CHECKF(wait_for_child(child) == 0, "in a child forked after instruction %d", halt);
}

static void examine_each_step(void (*calls)(int)) {
  fill(foreign, COUNT(foreign), 4 * SIZE);
  scrub();
  step_through(calls, (action *[]){trim, collect, verify, check_leaks, fork_and_take_over, NULL});
}

static int finalized;
static void finalize(void *block, void *context UNUSED) { finalized += intact(block, 4); }

static NOINLINE void stamp_arguments(void) {
  for (size_t i = 0; i < COUNT(arguments); i++) arguments[i] = stamped(i);
}

static void use_attachments(int is_stepped) {
  stamp_arguments();
  scrub();
  if (is_stepped) toggle_stepping();
  void *base = gc_base((char *)EXCHANGE(arguments[0], NULL) + 8);
  size_t size = gc_size(EXCHANGE(arguments[1], NULL));
  void *shrunk = gc_realloc(EXCHANGE(arguments[2], NULL), SIZE);
  gc_weak *weak = gc_weak_new(base, EXCHANGE(arguments[3], NULL));
  void *value = gc_weak_value(weak);
  int failures = gc_set_finalizer(EXCHANGE(arguments[4], NULL), finalize, NULL);
  uintptr_t pinned = hide(LOAD(arguments[5]));
  failures |= gc_pin(EXCHANGE(arguments[5], NULL));
  if (is_stepped) toggle_stepping();
  CHECK(!failures && size == SIZE && intact(base, 0) && intact(shrunk, 2) && intact(value, 3));
  CHECK(intact(show(pinned), 5));
}

static void pack(int halt UNUSED) { must_pack(NULL); }

SCENARIO(blocks_that_only_an_argument_holds) {
  step_through(use_attachments, (action *[]){pack, NULL});
  scrub();
  gc_collect();
  CHECK(finalized == 2);
}

SCENARIO(fast_paths) { examine_each_step(use_fast_paths); }
SCENARIO(trimmed_from_outside) { step_through(use_trimmable_blocks, (action *[]){trim, NULL}); }

// The halted thread also frees a host and a guest of this one's.
SCENARIO(mixed_pages) {
  make_hosts();
  arguments[0] = new_guest(2 * SIZE);
  arguments[1] = EXCHANGE(*host_beside(arguments[0]), NULL);
  static char *earlier_hosts[HOSTS];
  for (size_t i = 0; i < HOSTS; i++) STORE(earlier_hosts[i], hosts[i]);
  step_through(use_mixed_pages, (action *[]){trim, verify, NULL});
}

SCENARIO(slow_paths) { examine_each_step(use_slow_paths); }
SCENARIO_WITH(fast_paths_with_stacks, "stacks=all") { examine_each_step(use_fast_paths); }
SCENARIO_WITH(slow_paths_with_stacks, "stacks=all") { examine_each_step(use_slow_paths); }
SCENARIO_WITH(fast_paths_with_samples, "stacks=sample") { examine_each_step(use_fast_paths); }
