// Marking finds all of a graph of any shape, finds nothing else, and works when memory is short.
#include "cells.h"
#include "manual.h"
#include "measure.h"
#include "scenario.h"

static void **tree(int depth) {
  void **node = gc_alloc(16);
  CHECK(node);
  if (depth) node[0] = tree(depth - 1), node[1] = tree(depth - 1);
  return node;
}

static size_t tree_size(void **node) {
  if (!node) return 0;
  CHECK(gc_base(node) == node);
  return 1 + tree_size(node[0]) + tree_size(node[1]);
}

SCENARIO(a_full_tree) {
  void **root = tree(18);
  collect_checked();
  CHECK(tree_size(root) == (2 << 18) - 1);
}

enum { WIDE = 1000000 };
static struct cell **wide;

static void trace_wide(gc_visitor *visitor, void *block, void *context UNUSED) {
  for (int i = 0; i < WIDE; i++) visit_slot(visitor, (void **)block + i);
}

// One callback floods the mark queue with cells that each have a child.
static void build_wide(void) {
  CHECK(wide = gc_alloc_typed(register_type((gc_type_info){.name = "wide", .trace = trace_wide}), WIDE * sizeof *wide));
  gc_inhibit();
  for (int i = 0; i < WIDE; i++) wide[i] = new_cell(NULL, i % 16 ? NULL : new_cell(NULL, NULL, i + 1), i);
  gc_allow();
}

static void check_wide(void) {
  for (int i = 0; i < WIDE; i++) CHECK(is_cell(wide[i], i) && (i % 16 || is_cell(wide[i]->next, i + 1)));
}

SCENARIO(a_million_references_from_one_callback) {
  build_wide();
  collect_checked();
  check_wide();
}

SCENARIO(with_no_address_space_left) {
  build_wide();
  static uintptr_t garbage[500];
  gc_inhibit();
  for (int i = 0; i < 500; i++) garbage[i] = hide(stamped(i));
  gc_allow();
  scrub();
  rlim_t limit = status_field("VmSize:") * KIB + 256 * KIB;
  CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit}) == 0);
  must_collect(NULL);
  CHECK(gone(garbage, 500, 0) >= MOST_OF(500));
  check_wide();
  must_pack(NULL);
  check_wide();
}

SCENARIO(with_no_file_descriptor_left) {
  void *volatile held[100];
  stamp_into(held, NULL, 100, 0);
  CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){32, 32}) == 0);
  while (open("/dev/null", O_RDONLY) >= 0) continue;
  for (int i = 0; i < 20000; i++) CHECK(gc_alloc_leaf(1000));
  must_collect(NULL);
  for (int i = 0; i < 5000; i++) stamped(999);
  CHECK(all_intact(held, 100, 0));
}

enum { NODES = 100000 };
static uint32_t edges[NODES][2];

SCENARIO(a_random_graph_exactly) {
  static struct cell *nodes[NODES], *root;
  static uint32_t queue[NODES];
  static char reachable[NODES] = {1};
  gc_heap *heap = heap_rooted_at(&root, 0);
  uint64_t state = 1;
  for (int i = 0; i < NODES; i++) CHECK(nodes[i] = try_cell(heap, 32 + i % 5 * 16, NULL, i));
  for (int i = 0; i < NODES; i++) {
    nodes[i]->next = nodes[edges[i][0] = next_random(&state) % NODES];
    nodes[i]->other = nodes[edges[i][1] = next_random(&state) % NODES];
  }
  size_t found = 1;
  for (size_t done = 0; done < found; done++)
    for (int k = 0; k < 2; k++) {
      uint32_t target = edges[queue[done]][k];
      if (!reachable[target]) reachable[target] = 1, queue[found++] = target;
    }
  CHECK(found > NODES / 2 && found < NODES);
  root = nodes[0];
  must_collect(heap);
  for (int i = 0; i < NODES; i++) CHECK(reachable[i] ? is_cell(nodes[i], i) : !gc_base(nodes[i]));
}

SCENARIO(a_pointer_deep_into_a_large_block) {
  static char *volatile inner[20];
  static size_t sizes[20];
  for (int i = 0; i < 20; i++) {
    void **block = gc_alloc(sizes[i] = (size_t)(i + 1) * 100000);
    block[0] = stamped(i);
    block[sizes[i] / 8 - 1] = stamped(100 + i);
    inner[i] = (char *)block + sizes[i] - 1;
  }
  collect_checked();
  for (int i = 0; i < 20; i++) {
    void **block = gc_base(inner[i]);
    CHECK(block && intact(block[0], i) && intact(block[sizes[i] / 8 - 1], 100 + i));
  }
}

SCENARIO(a_freed_malloc_block_keeps_nothing) {
  static uintptr_t hidden[500];
  for (size_t size = 4000; size <= 40 * MIB; size *= 100) {
    void **table = (void **)need(size);
    stamp_into(table, hidden, 500, 0);
    collect_checked();
    CHECK(gone(hidden, 500, 0) == 0);
    free(table);
    collect_checked();
    CHECK(gone(hidden, 500, 0) >= MOST_OF(500));
  }
}

static NOINLINE uintptr_t lost_table(void) {
  void **table = (void **)need(100 * sizeof *table);
  stamp_into(table, NULL, 100, 0);
  return hide(table);
}

SCENARIO(an_unreachable_malloc_block_stays_and_is_a_root) {
  volatile uintptr_t hidden = lost_table();
  collect_checked();
  must_pack(NULL);
  CHECK(gc_base(show(hidden)) == show(hidden) && all_intact(show(hidden), 100, 0));
}

SCENARIO(a_word_that_points_at_a_freed_block_revives_nothing) {
  static void *volatile stale[500];
  static uintptr_t children[500];
  for (int i = 0; i < 500; i++) children[i] = hide(*(void **)(stale[i] = gc_alloc(200)) = stamped(i));
  for (int i = 0; i < 500; i += 2) gc_free(stale[i]);
  collect_checked();
  for (int i = 0; i < 500; i++) CHECK(i % 2 ? intact(show(children[i]), i) : !gc_base(stale[i]));
  CHECK(gone(children, 500, 0) >= MOST_OF(250));
}
