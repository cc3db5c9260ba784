// What an audit counts as a reference, what it reports, what it prints and what repair touches.
#include "cells.h"
#include "manual.h"
#include "scenario.h"

struct noun {
  struct noun *head, *tail;
  uint64_t count, tag;
};

static gc_heap *heap;
static gc_type noun_type;
static struct noun *strong[4], *weak, *borrowed;
static size_t seen[GC_FINDING_DANGLING + 1];
static gc_finding last[GC_FINDING_DANGLING + 1];

static void roots(gc_visitor *visitor, void *context UNUSED) {
  for (size_t i = 0; i < COUNT(strong); i++) visit_slot(visitor, &strong[i]);
  weak = gc_visit_weak(visitor, weak);
  gc_visit_range(visitor, &borrowed, sizeof borrowed);
}

static void register_noun(void) {
  char name[] = "noun";
  noun_type = register_type(
      (gc_type_info){.name = name, .pointer_words = 3, .count_offset = offsetof(struct noun, count), .count_size = 8});
  memset(opaque_pointer(name), 'x', 4);
}

static void open_heap(void) {
  register_noun();
  CHECK(heap = gc_heap_new(0, roots, NULL));
}

static struct noun *noun(uint64_t count, struct noun *head, struct noun *tail) {
  struct noun *made = gc_heap_alloc(heap, noun_type, sizeof *made);
  CHECK(made);
  *made = (struct noun){head, tail, count, 0xfeedface};
  return made;
}

// Runs after the heap has resumed, so it may allocate, and before repair, so the block is still there.
static void note(const gc_finding *finding, void *context UNUSED) {
  free(need(100000));
  if (finding->kind != GC_FINDING_DANGLING)
    CHECK(gc_base(finding->block) == finding->block && finding->size == gc_size(finding->block));
  seen[finding->kind]++;
  last[finding->kind] = *finding;
}

static size_t audit(uint32_t flags) {
  memset(seen, 0, sizeof seen);
  size_t count = gc_heap_audit(heap, flags, note, NULL), noted = 0;
  for (size_t kind = 0; kind < COUNT(seen); kind++) noted += seen[kind];
  CHECK(count == noted);
  return count;
}

static int found_once(gc_finding_kind kind, const void *block) { return seen[kind] == 1 && last[kind].block == block; }

SCENARIO(only_exact_references_from_the_living_count) {
  open_heap();
  struct noun *shared = noun(4, NULL, NULL);
  strong[0] = shared;
  strong[1] = noun(1, shared, shared);
  strong[2] = (void *)((char *)shared + 8);
  weak = borrowed = shared;
  CHECK(gc_pin(shared) == 0 && audit(0) == 0);
  struct noun *leak = noun(9, shared, NULL);
  CHECK(audit(0) == 1 && found_once(GC_FINDING_LEAK, leak) && last[GC_FINDING_LEAK].type == noun_type);
  shared->count = 5;
  CHECK(audit(0) == 2 && found_once(GC_FINDING_WRONG_COUNT, shared));
  CHECK(last[GC_FINDING_WRONG_COUNT].stored == 5 && last[GC_FINDING_WRONG_COUNT].found == 4);
}

static void visit_weak_too(gc_visitor *visitor, void *block, void *context UNUSED) {
  struct noun *self = block;
  self->head = gc_visit(visitor, self->head);
  self->tail = gc_visit_weak(visitor, self->tail);
}

SCENARIO(an_audit_clears_and_finalizes_nothing) {
  int runs = 0;
  open_heap();
  struct noun *leak = weak = noun(0, NULL, NULL);
  strong[0] = (void *)gc_weak_new(leak, NULL);
  strong[1] = gc_heap_alloc(heap, register_type((gc_type_info){.name = "watcher", .trace = visit_weak_too}), 32);
  *strong[1] = (struct noun){noun(1, NULL, NULL), leak, 0, 0};
  CHECK(gc_set_finalizer(leak, count_run, &runs) == 0 && audit(0) == 1 && found_once(GC_FINDING_LEAK, leak));
  CHECK(runs == 0 && weak == leak && strong[1]->tail == leak && gc_weak_key((void *)strong[0]) == leak);
}

SCENARIO(counts_of_every_width) {
  open_heap();
  for (uint32_t width = 1; width <= 8; width *= 2) {
    gc_type type = register_type((gc_type_info){.name = "narrow", .count_offset = 8, .count_size = width});
    char *block = memset(gc_heap_alloc(heap, type, 32), 0xff, 32);
    strong[0] = strong[1] = (void *)block;
    CHECK(audit(GC_AUDIT_REPAIR) == 1 && last[GC_FINDING_WRONG_COUNT].stored == UINT64_MAX >> (64 - 8 * width));
    uint64_t count = 0;
    memcpy(&count, block + 8, width);
    CHECK(count == 2 && all_bytes(block, 8, 0xff) && all_bytes(block + 8 + width, 24 - width, 0xff) && audit(0) == 0);
    gc_free(block);
  }
}

SCENARIO(a_count_of_many_references) {
  open_heap();
  struct noun *shared = noun(100000, NULL, NULL);
  for (int i = 0; i < 100000; i++) strong[0] = noun(1, strong[0], shared);
  CHECK(audit(0) == 0);
  shared->count -= 65536;
  CHECK(audit(0) == 1 && last[GC_FINDING_WRONG_COUNT].found == 100000);
}

SCENARIO(an_alias_needs_two_exact_references) {
  open_heap();
  strong[0] = weak = borrowed =
      gc_heap_alloc(heap, register_type((gc_type_info){.name = "box", .flags = GC_TYPE_UNIQUE}), 16);
  CHECK(audit(0) == 0);
  strong[1] = noun(1, strong[0], strong[0]);
  CHECK(audit(0) == 1 && found_once(GC_FINDING_ALIAS, strong[0]) && last[GC_FINDING_ALIAS].found == 3);
}

SCENARIO(only_a_counted_block_can_be_only_borrowed) {
  open_heap();
  borrowed = gc_heap_alloc(heap, GC_LEAF, 16);
  CHECK(audit(0) == 0);
  gc_free(borrowed);
  borrowed = noun(1, noun(1, NULL, NULL), NULL);
  CHECK(audit(0) == 1 && found_once(GC_FINDING_ONLY_BORROWED, borrowed));
}

SCENARIO(a_dangling_reference_is_reported_by_its_address) {
  open_heap();
  for (size_t size = 32; size <= 4 * MIB; size *= 50) {
    char *freed = gc_heap_alloc(heap, GC_LEAF, size);
    gc_free(freed);
    strong[0] = borrowed = (void *)(freed + 16);
    CHECK(audit(0) == 1 && found_once(GC_FINDING_DANGLING, freed + 16));
  }
}

SCENARIO(one_head_for_each_leaked_structure) {
  open_heap();
  struct noun *self = noun(1, NULL, NULL), *list = NULL;
  self->head = self;
  CHECK(audit(GC_AUDIT_REPAIR) == 1 && found_once(GC_FINDING_LEAK, self));

  struct noun *ring = noun(1, NULL, NULL);
  ring->head = noun(1, ring, NULL);
  struct noun *upper = noun(1, NULL, ring);
  upper->head = noun(1, upper, NULL);
  CHECK(audit(0) == 4 && seen[GC_FINDING_LEAK] == 1);
  CHECK(last[GC_FINDING_LEAK].block == upper || last[GC_FINDING_LEAK].block == upper->head);
  struct noun *owner = noun(0, upper, NULL);
  CHECK(audit(GC_AUDIT_REPAIR) == 5 && found_once(GC_FINDING_LEAK, owner));

  for (int i = 0; i < 200000; i++) list = noun(1, list, NULL);
  CHECK(audit(GC_AUDIT_REPAIR) == 200000 && found_once(GC_FINDING_LEAK, list) && live_bytes(heap) == 0);
}

SCENARIO(repair_runs_no_finalizer_and_spares_held_counts) {
  int runs = 0;
  open_heap();
  for (int i = 0; i < 3; i++) strong[i] = noun(7, NULL, NULL);
  borrowed = strong[1];
  struct noun *leak = noun(0, NULL, NULL);
  strong[3] = (void *)gc_weak_new(leak, NULL);
  CHECK(gc_pin(strong[0]) == 0 && gc_set_finalizer(leak, count_run, &runs) == 0 && audit(GC_AUDIT_REPAIR) == 4);
  CHECK(strong[0]->count == 7 && strong[1]->count == 7 && strong[2]->count == 1);
  CHECK(!gc_base(leak) && !gc_weak_key((void *)strong[3]) && gc_heap_verify(heap) == 0);
  gc_heap_destroy(heap);
  CHECK(runs == 0);
}

static void print_findings(void *expected) { CHECK(gc_heap_audit(heap, 0, NULL, NULL) == (size_t)expected); }

SCENARIO(without_a_callback_findings_are_printed) {
  open_heap();
  CHECK(in_child(print_findings, (void *)0)->status == 0);
  struct noun *leak = noun(0, noun(1, NULL, NULL), NULL);
  strong[0] = noun(4242, NULL, NULL);
  borrowed = noun(1, NULL, NULL);
  gc_free(strong[1] = gc_heap_alloc(heap, GC_LEAF, MIB));
  const char *text = in_child(print_findings, (void *)5)->output;
  CHECKF(last_outcome->status == 0 && strstr(text, "noun") && strstr(text, "feedface") && strstr(text, "4242"), "%s",
         text);
  const void *named[] = {leak, leak->head, strong[0], strong[1], borrowed};
  for (size_t i = 0; i < COUNT(named); i++) CHECKF(names_address(text, named[i]), "no %p in: %s", named[i], text);
}

enum { N = 200 };

static NOINLINE void plant_process_faults(void) {
  static void *volatile kept[N];
  for (int i = 0; i < N; i++) {
    *(void **)filled(100, 0) = filled(200, 0);
    noun(1, NULL, NULL);
    stamped(i);  // garbage of a type without a count is no leak
    kept[i] = calloc(1, 16);
    *(void **)kept[i] = new_cell(NULL, (void *)filled(300, 0), i);
  }
}

static void note_process_finding(const gc_finding *finding, void *counted_leaks) {
  if (finding->kind == GC_FINDING_LEAK && finding->type == noun_type)
    ++*(int *)counted_leaks;
  else if (finding->type != noun_type)
    CHECK(finding->type == 0 && finding->size >= 100 && finding->size < 300);
  seen[finding->kind]++;
}

SCENARIO(in_the_process_heap_malloc_and_counted_blocks_leak) {
  int counted_leaks = 0;
  register_noun();
  CHECK(audit(0) == 0);
  plant_process_faults();
  scrub();
  CHECK(gc_heap_audit(NULL, 0, note_process_finding, &counted_leaks) <= 3 * N && counted_leaks >= MOST_OF(N));
  CHECK(seen[GC_FINDING_LEAK] >= MOST_OF(2 * N) && seen[GC_FINDING_INDIRECT_LEAK] >= MOST_OF(N));
}

SCENARIO(in_the_process_heap_counts_are_checked) {
  register_noun();
  CHECK(gc_add_root_callback(roots, NULL) == 0);
  strong[0] = noun(1, noun(3, NULL, NULL), NULL);
  CHECK(audit(0) == 1 && found_once(GC_FINDING_WRONG_COUNT, strong[0]->head) && strong[0]->head->count == 3);
}
