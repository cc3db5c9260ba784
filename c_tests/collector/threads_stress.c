// Nothing is lost, handed out twice or deadlocked when threads are stopped again and again in the middle of any call.
#include "manual.h"
#include "scenario.h"
#include "stress.h"

static void lists(uint64_t *state) { build_and_check(1 + next_random(state) % 300); }
static void manual_blocks(uint64_t *state) { exercise(state, 17); }

SCENARIO(allocating) { STRESS(lists, lists, manual_blocks); }

static void resize_and_free(uint64_t *state) {
  size_t size = random_size(state, 18), larger = size + random_size(state, 18);
  char *block = gc_alloc(size);
  CHECK(block && all_bytes(block, gc_size(block), 0));
  block = gc_realloc(memset(block, 7, size), larger);
  CHECK(block && all_bytes(block, size, 7) && all_bytes(block + size, larger - size, 0));
  if (next_random(state) % 2) gc_free(block);
}

// While realloc copies or remaps it, the table is the only root of its blocks.
static void move_a_root_table(uint64_t *state) {
  void **table = (void **)need(50 * sizeof *table);
  stamp_into(table, NULL, 50, 0);
  for (int i = 0; i < 20; i++) CHECK(table = realloc(table, 50 * sizeof *table + random_size(state, 23)));
  CHECK(all_intact(table, 50, 0));
  free(table);
}

SCENARIO(resizing) { STRESS(resize_and_free, resize_and_free, move_a_root_table); }

static void trade_blocks(uint64_t *state) {
  static void **shared[64];
  size_t size = 16 + random_size(state, 12);
  void **mine = next_random(state) % 2 ? (void **)need(size) : gc_alloc(size);
  mine[0] = stamped(size);
  mine[1] = (void *)size;
  void **theirs = EXCHANGE(shared[next_random(state) % COUNT(shared)], mine);
  if (!theirs) return;
  CHECK(intact(theirs[0], (size_t)theirs[1]));
  if (next_random(state) % 2) gc_free(theirs[0]);
  free(theirs);
}

SCENARIO(freeing_each_others_blocks) { STRESS(trade_blocks, trade_blocks, trade_blocks); }

static void batches(uint64_t *state) {
  void *blocks[200];
  size_t size = random_size(state, 9);
  CHECK(gc_heap_alloc_many(NULL, GC_CONSERVATIVE, size, COUNT(blocks), blocks) == COUNT(blocks));
  for (size_t i = 0; i < COUNT(blocks); i++) {
    CHECK(gc_base(blocks[i]) == blocks[i] && all_bytes(blocks[i], size, 0));
    memset(blocks[i], 1, size);
  }
}

static void lists_and_collections(uint64_t *state) {
  lists(state);
  if (next_random(state) % 4)
    gc_collect();
  else
    gc_pack();
}

SCENARIO(several_collecting_at_once) { STRESS(lists_and_collections, lists_and_collections, batches); }

// Between pthread_create and the thread's first instruction, only glibc's descriptor holds the argument.
static void *brief(void *argument) {
  CHECK(intact(argument, 77));
  build_and_check(20);
  return NULL;
}

static void start_and_join(uint64_t *state UNUSED) { join_thread(start_thread(brief, address(stamped(77)))); }

static int detached_ended;
static void allocate_while_ending(void *value) {
  brief(value);
  INCREMENT(detached_ended);
}

static pthread_key_t ending_key;
static void *end_with_key_set(void *unused) { return pthread_setspecific(ending_key, stamped(77)), unused; }

// glibc's pthread_detach can read a thread's descriptor after the thread has ended and its stack is unmapped.
static void start_detached(uint64_t *state UNUSED) {
  int ended = LOAD(detached_ended);
  pthread_attr_t attributes;
  CHECK(pthread_attr_init(&attributes) == 0 && pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED) == 0);
  for (int i = 0; i < 4; i++) CHECK(pthread_create(&(pthread_t){0}, &attributes, end_with_key_set, NULL) == 0);
  CHECK(pthread_attr_destroy(&attributes) == 0);
  await(&detached_ended, ended + 4);
}

SCENARIO(starting_and_ending) {
  CHECK(pthread_key_create(&ending_key, allocate_while_ending) == 0);
  STRESS(start_and_join, start_and_join, start_detached);
}

static void fork_and_collect(uint64_t *state) {
  void *volatile held[50];
  stamp_into(held, NULL, 50, 0);
  pid_t child = fork();
  if (child == 0) {
    deadline(10);
    manual_blocks(state);
    collect_checked();
    _exit(!all_intact(held, 50, 0) || gc_heap_verify(NULL) != 0);
  }
  CHECK(wait_for_child(child) == 0);
}

SCENARIO(forking) { STRESS(fork_and_collect, lists, manual_blocks); }

// posix_spawn suspends its caller, with every signal blocked, until the child has called exec.
static void run_a_command(uint64_t *state UNUSED) { CHECK(system("exit 3") == 3 << 8); }

SCENARIO(spawning) {
  if (access("/bin/sh", X_OK) != 0) skip("system() needs /bin/sh");
  STRESS(run_a_command, lists);
}

// glibc carries out setgid by a signal to every thread, and installs its handler at the first pthread_create.
static void set_group(uint64_t *state UNUSED) { CHECK(setgid(getgid()) == 0); }

SCENARIO(calling_setgid) { STRESS(set_group, set_group, lists); }

SCENARIO(calling_setgid_after_an_early_collection) {
  collect_checked();
  STRESS(set_group, lists);
}

static void pins_roots_and_weaks(uint64_t *state UNUSED) {
  void **range = map_memory(4096), *pinned = stamped(1);
  CHECK(gc_add_roots(range, 4096) == 0 && gc_pin(pinned) == 0);
  *range = stamped(2);
  gc_weak *weak = gc_weak_new(*range, stamped(3));
  build_and_check(50);
  CHECK(intact(*range, 2) && gc_weak_key(weak) == *range && intact(gc_weak_value(weak), 3));
  CHECK(intact(pinned, 1) && gc_unpin(pinned) == 0 && gc_remove_roots(range) == 0 && munmap(range, 4096) == 0);
}

static void check_payload(void *block, void *context UNUSED) { CHECK(intact(*(void **)block, 4)); }

static void finalizable_garbage(uint64_t *state UNUSED) {
  void **block = gc_alloc(16);
  *block = stamped(4);
  CHECK(gc_set_finalizer(block, check_payload, NULL) == 0);
  build_and_check(50);
  gc_run_finalizers();
}

SCENARIO(using_the_side_tables) { STRESS(pins_roots_and_weaks, pins_roots_and_weaks, finalizable_garbage); }

static void inhibited_update(uint64_t *state) {
  gc_inhibit();
  uint64_t collections = collection_count(NULL);
  uintptr_t hidden = opaque(hide(stamped(5)));
  lists(state);
  CHECK(intact(show(hidden), 5) && collection_count(NULL) == collections);
  gc_allow();
  usleep(500);
}

SCENARIO(inhibiting) { STRESS(inhibited_update, lists); }

static void private_heap_life(uint64_t *state UNUSED) {
  struct cell *list = NULL;
  gc_heap *heap = heap_rooted_at(&list, 16 * MIB);
  list = sparse_list(heap, 1000, 5);
  gc_heap_pack(heap);
  check_list(list, 1000);
  gc_heap_destroy(heap);
}

static void ask_about_the_heap(uint64_t *state UNUSED) {
  CHECK(gc_heap_verify(NULL) == 0 && committed_bytes(NULL) > 0 && mallinfo2().uordblks > 0);
  malloc_trim(0);
  usleep(200);
}

SCENARIO(beside_private_heaps_and_inspection) {
  STRESS(private_heap_life, private_heap_life, ask_about_the_heap, lists);
}
