// Whatever the program does between two slices of a collection, garbage dies and nothing else does.
#include "manual.h"
#include "measure.h"
#include "scenario.h"
#include "slices.h"
#include <sys/syscall.h>

enum { CELLS = 200000, TABLE = 2 * MIB / sizeof(void *) };
static struct cell *list;

static void start(gc_heap *heap) {
  list = NULL;
  for (size_t i = CELLS; i-- > 0;) list = new_cell(heap, list, i);
  until_marking(heap);
}

// Moves the end of the list, which is marked last, behind its start, which is marked first; and later back.
static void finish(gc_heap *heap) {
  struct cell *cut = list;
  while (cut->id != CELLS - 100) cut = cut->next;
  list->other = EXCHANGE(cut->next, NULL);
  scrub();
  until_collections(heap, 3);
  for (cut = list; cut->next;) cut = cut->next;
  cut->next = EXCHANGE(list->other, NULL);
  check_list(list, CELLS);
  CHECK(gc_heap_verify(heap) == 0);
}

SCENARIO_WITH(the_heap_keeps_its_usual_size, SHORT_PAUSE) {
  start(NULL);
  finish(NULL);
  until_collections(NULL, 5);
  at_most("percent of the live bytes", committed_bytes(NULL) * 100 / (CELLS * sizeof *list), 260);
  CHECK(pause_mode(NULL) == SLICED_MODE && slice_count(NULL) > 4 * whole_count(NULL));
  uint64_t median = gc_heap_stat(NULL, GC_STAT_PAUSE_MEDIAN_NS), high = gc_heap_stat(NULL, GC_STAT_PAUSE_P99_NS);
  CHECK(median > 0 && median <= high && high <= gc_heap_stat(NULL, GC_STAT_PAUSE_MAX_NS));
}

SCENARIO(it_is_off_by_default) {
  // Only a target that the whole suite was given is undone, so that other runs see the real default.
  if (strstr(getenv("TEST_OPTIONS") ?: "", "pause=")) CHECK(gc_set_option("pause", "off") == 0);
  list = sparse_list(NULL, CELLS, 4);
  CHECK(collection_count(NULL) > 0 && slice_count(NULL) == 0 && pause_mode(NULL) == GC_PAUSE_NO_TARGET);
  CHECK(gc_set_option("pause", "10m") == 0);
  until_collections(NULL, 2);
  CHECK(slice_count(NULL) == 0 && pause_mode(NULL) == GC_PAUSE_WITHIN_TARGET);
  CHECK_ERROR(gc_heap_set_option(NULL, "pause", "2"), -1, EINVAL);
}

SCENARIO_WITH(a_private_heap_makes_slices_at_safepoints, "pause=off") {
  gc_heap *heap = heap_rooted_at(&list, 0);
  CHECK(gc_heap_set_option(heap, "pause", "60us") == 0 && pause_mode(NULL) == GC_PAUSE_NO_TARGET);
  start(heap);
  CHECK(pause_mode(heap) == SLICED_MODE);
  finish(heap);
  until_marking(heap);
  CHECK(gc_heap_enter(heap) == 0);
  list->other = new_cell(heap, list->next, 7);
  CHECK(gc_heap_leave(heap, visit_slot, &list->other) == 0 && is_cell(list->other, 7));
  finish(heap);
  until_marking(heap);
  gc_heap_destroy(heap);
}

static int finalized;

SCENARIO_WITH(finalizers_and_weak_references_settle, SHORT_PAUSE) {
  static gc_weak *dead[100], *kept;
  start(NULL);
  kept = gc_weak_new(list->next, stamped(1));
  for (size_t i = 0; i < COUNT(dead); i++) {
    void *key = stamped(i);
    CHECK(gc_set_finalizer(key, count_run, &finalized) == 0 && (dead[i] = gc_weak_new(key, NULL)));
  }
  finish(NULL);
  gc_run_finalizers();
  int cleared = 0;
  for (size_t i = 0; i < COUNT(dead); i++) cleared += !gc_weak_key(dead[i]);
  CHECK(finalized >= MOST_OF(100) && cleared == finalized && intact(gc_weak_value(kept), 1));
}

// Each other sort of pause comes once after every slice of a collection, and during its sweep.
SCENARIO_WITH(other_pauses_come_between, "pause=1ms") {
  list = sparse_list(NULL, CELLS, 1);
  CHECK(gc_set_option("pause", "300us") == 0);
  for (int slices = 1, collections = 0; collections < 3; slices += 1 + slices / 4) {
    collect_and_drop_marks(NULL);
    uint64_t before = collection_count(NULL);
    for (int i = 0; i < slices; i++) until_next_pause(NULL);
    collections += collection_count(NULL) > before;
    CHECK(gc_heap_verify(NULL) == 0);
    until_next_pause(NULL);
    slices % 2 ? (void)must_pack(NULL) : CHECK(must_check_leaks() == 0);
    check_list(list, CELLS);
  }
  require_slices(NULL);
}

SCENARIO_WITH(blocks_are_freed_and_moved, SHORT_PAUSE) {
  static void **tables[2], *unmapped[4];
  for (size_t i = 0; i < COUNT(unmapped); i++) unmapped[i] = memset(i % 2 ? need(33 * MIB) : gc_alloc(MIB), 1, MIB);
  tables[0] = calloc(TABLE, sizeof(void *)), tables[1] = gc_alloc(TABLE * sizeof(void *));
  start(NULL);
  for (int i = 0; i < 40; i++) {
    void ***table = &tables[i % 2];
    // The obstacle makes the table move, which at this size is by mremap.
    CHECK(opaque_pointer(need(MIB)) && (*table = realloc(*table, (TABLE + (i + 1) * TABLE / 4) * sizeof(void *))));
    (*table)[i * 1000] = stamped(i);
    if (i < (int)COUNT(unmapped)) free(EXCHANGE(unmapped[i], NULL));
    until_next_pause(NULL);
  }
  finish(NULL);
  for (int i = 0; i < 40; i++) CHECK(intact(tables[i % 2][i * 1000], i));
}

// Early slices protect the heap piece by piece. These blocks are made meanwhile, and reach over the edge of that.
SCENARIO_WITH(long_blocks_are_made_between_the_first_slices, "pause=1us") {
  enum { SIZE = 31 * MIB, SLOTS = 31 };
  list = sparse_list(NULL, CELLS, 1);
  for (int slices = 1; slices <= 6; slices++) {
    collect_and_drop_marks(NULL);
    for (int i = 0; i < slices; i++) until_next_pause(NULL);
    void *volatile *block = (void **)need(SIZE);
    for (int i = 0; i < SLOTS; i++) block[i * MIB / sizeof *block] = stamped(i);
    scrub();
    until_collections(NULL, 2);
    for (int i = 0; i < SLOTS; i++)
      CHECKF(intact(block[i * MIB / sizeof *block], i), "the block at %d MiB was lost", i);
    free((void *)block);
  }
  require_slices(NULL);
}

static int is_list_reached;

static void trace_head(gc_visitor *visitor, void *head, void *context UNUSED) {
  STORE(is_list_reached, 1);
  visit_slot(visitor, head);
}

// The way to the list leads through the second system page of each vault. While their first pages cannot be read, the
// end of the list has the other pointer to what those hold.
static NOINLINE uintptr_t hide_list_behind(uintptr_t *vaults, size_t count, void **root) {
  const gc_type types[] = {GC_CONSERVATIVE, GC_CONSERVATIVE, register_type((gc_type_info){.pointer_words = ~0ull})};
  void **next = gc_alloc_typed(register_type((gc_type_info){.trace = trace_head}), sizeof *next);
  struct cell *end = *next = sparse_list(NULL, CELLS, 1);
  while (end->next) end = end->next;
  for (size_t i = 0; i < count; i++) {
    size_t size = i == 1 ? 2 * MIB : 2 * page_size();
    void **vault = i < COUNT(types) ? gc_alloc_typed(types[i], size) : aligned_alloc(size, size);
    end->other = new_cell(NULL, end->other, 0);
    end->other->other = vault[0] = stamped(i);
    vault[page_size() / sizeof *vault] = next;
    CHECK(mprotect(next = vault, page_size(), PROT_NONE) == 0);
    vaults[i] = hide(vault);
  }
  return *root = next, hide(end);
}

static NOINLINE void open_vaults(const uintptr_t *vaults, size_t count, uintptr_t end) {
  for (size_t i = 0; i < count; i++) CHECK(mprotect(show(vaults[i]), page_size(), PROT_READ | PROT_WRITE) == 0);
  ((struct cell *)show(end))->other = NULL;
}

SCENARIO_WITH(a_block_is_unreadable_when_a_slice_marks_it, SHORT_PAUSE) {
  static void *root;
  uintptr_t vaults[4], end = hide_list_behind(vaults, COUNT(vaults), &root);
  scrub();
  collect_and_drop_marks(NULL);
  for (STORE(is_list_reached, 0); !LOAD(is_list_reached);) until_next_pause(NULL);
  require_slices(NULL);
  open_vaults(vaults, COUNT(vaults), end);
  scrub();
  until_collections(NULL, 1);
  for (size_t i = 0; i < COUNT(vaults); i++) CHECKF(intact(*(void **)show(vaults[i]), i), "vault %zu", i);
  CHECK(root);
}

// Sizes just above a power of two get fitted classes, whose runs are the longest.
SCENARIO_WITH(every_malloc_block_of_a_long_run_is_a_root, SHORT_PAUSE) {
  static void **holders[4][40];
  const size_t sizes[COUNT(holders)] = {64 * KIB + 16, 128 * KIB + 16, 200000, 256 * KIB};
  for (size_t kind = 0; kind < COUNT(holders); kind++)
    for (size_t i = 0; i < COUNT(*holders); i++)
      (holders[kind][i] = memset(need(sizes[kind]), 0, sizes[kind]))[5000] = stamped(i);
  start(NULL);
  finish(NULL);
  for (size_t kind = 0; kind < COUNT(holders); kind++)
    for (size_t i = 0; i < COUNT(*holders); i++) CHECKF(intact(holders[kind][i][5000], i), "size %zu", sizes[kind]);
}

SCENARIO_WITH(a_child_collects_without_harming_its_parent, SHORT_PAUSE) {
  start(NULL);
  list->other = stamped(1);
  scrub();
  pid_t child = fork();
  if (child == 0) {
    uint64_t before = slice_count(NULL);
    finish(NULL);
    _exit(slice_count(NULL) < before + 8);
  }
  CHECK(wait_for_child(child) == 0);
  until_collections(NULL, 2);
  CHECK(intact(list->other, 1));
  finish(NULL);
}

SCENARIO_WITH(the_program_closes_and_reuses_every_descriptor, SHORT_PAUSE) {
  start(NULL);
  for (int descriptor = 3; descriptor < 20; descriptor++) CHECK(dup2(2, descriptor) == descriptor);
  finish(NULL);
  for (int descriptor = 3; descriptor < 20; descriptor++) CHECK(fcntl(descriptor, F_GETFD) == 0);
}

SCENARIO_WITH(no_descriptor_is_left, SHORT_PAUSE) {
  start(NULL);
  struct rlimit limit;
  CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0 && setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}) == 0);
  finish(NULL);
  CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
  uint64_t before = slice_count(NULL);
  finish(NULL);
  CHECK(slice_count(NULL) > before + 8);
}

SCENARIO_WITH(frequent_other_pauses_do_not_keep_it_from_ending, SHORT_PAUSE) {
  gc_heap *heap = heap_rooted_at(&list, 32 * MIB);
  start(heap);
  for (uint64_t end = whole_count(heap) + 3; whole_count(heap) < end;) {
    CHECK(gc_heap_enter(heap) == 0 && gc_heap_leave(heap, visit_slot, &list) == 0);
    until_next_pause(heap);
  }
  check_list(list, CELLS);
}
