// Calls every function of the first release's header, which lies beside this file, and sets each of its options.
#include "check.h"

#include "hunkgc.h"

struct node {
  struct node *next;
  void *weak;
  uint32_t count;
  long value;
};

static gc_type node_type;
static struct node *root;
static void *fixed;
static int finalized;

static void trace(gc_visitor *visitor, void *block, void *context UNUSED) {
  struct node *node = block;
  node->next = gc_visit(visitor, node->next);
  node->weak = gc_visit_weak(visitor, node->weak);
}

static void visit_root(gc_visitor *visitor, void *slot) {
  *(void **)slot = gc_visit(visitor, *(void **)slot);
  gc_visit_range(visitor, &fixed, sizeof fixed);
}

static void visit_stack(gc_visitor *visitor, void *context UNUSED) { gc_visit_stack(visitor); }
static void finalize(void *block UNUSED, void *count) { ++*(int *)count; }
static void keep_finding(const gc_finding *finding, void *copy) { *(gc_finding *)copy = *finding; }

static struct node *push(gc_heap *heap, struct node *next, long value) {
  struct node *node = gc_heap_alloc(heap, node_type, sizeof *node);
  CHECK(node && !node->next);
  *node = (struct node){.next = next, .count = 1, .value = value};
  return node;
}

static void process_heap(void) {
  void **mapped = map_memory(page_size());
  CHECK(gc_add_roots(mapped, sizeof *mapped) == 0 && gc_add_root_callback(visit_root, mapped + 1) == 0);
  mapped[0] = gc_realloc(memset(gc_alloc_leaf(10), 7, 10), 5000);
  mapped[1] = gc_alloc_typed(node_type, sizeof(struct node));
  gc_weak *weak = gc_weak_new(mapped[0], mapped[1]);
  for (int i = 0; i < 100; i++) CHECK(gc_set_finalizer(gc_alloc(64), finalize, &finalized) == 0);
  gc_inhibit();
  CHECK(gc_collect() == 0 && gc_heap_stat(NULL, GC_STAT_COLLECTIONS) == 0);
  gc_allow();
  gc_collect();
  gc_pack();
  CHECK(finalized >= 90 && gc_run_finalizers() == 0 && gc_heap_stat(NULL, GC_STAT_PACKS) == 1);
  CHECK(gc_weak_key(weak) == mapped[0] && gc_weak_value(weak) == mapped[1] && all_bytes(mapped[0], 10, 7));
  CHECK(gc_base((char *)mapped[0] + 4999) == mapped[0] && gc_size(mapped[0]) >= 5000);
  gc_describe(mapped[0]);
  gc_free(mapped[0]);
  CHECK(!gc_weak_key(weak) && gc_remove_roots(mapped) == 0 && gc_remove_root_callback(visit_root, mapped + 1) == 0);
  CHECK_ERROR(gc_pin(mapped), -1, EINVAL);
}

static void private_heap(void) {
  gc_heap *heap = gc_heap_new(4 * MIB, visit_root, &root);
  CHECK(heap && gc_heap_enter(heap) == 0);
  for (long i = 1; i <= 1000; i++) root = push(heap, root, i), root->weak = gc_heap_alloc(heap, GC_LEAF, 100);
  CHECK(gc_heap_leave(heap, visit_root, &root) == 0 && gc_heap_stat(heap, GC_STAT_LIVE_BYTES) == 1000 * sizeof *root);

  void *blocks[3];
  CHECK(gc_heap_alloc_many(heap, GC_CONSERVATIVE, 48, 3, blocks) == 3 && gc_pin(blocks[0]) == 0);
  fixed = blocks[1];
  CHECK(gc_heap_collect(heap) == 48);
  gc_heap_pack(heap);
  gc_heap_safepoint(heap);
  CHECK(gc_base(blocks[0]) == blocks[0] && gc_base(fixed) == fixed && gc_unpin(blocks[0]) == 0);
  long wanted = 1000;
  for (struct node *node = root; node; node = node->next) CHECK(node->value == wanted-- && !node->weak);
  CHECK(wanted == 0 && address(root) - address(gc_heap_base(heap)) <= UINT32_MAX);
  CHECK_ERROR(gc_heap_alloc(heap, GC_LEAF, 8 * MIB), NULL, ENOMEM);

  gc_finding found;
  CHECK(gc_heap_audit(heap, GC_AUDIT_REPAIR, keep_finding, &found) == 1);
  CHECK(found.kind == GC_FINDING_LEAK && found.block == blocks[0] && found.size == 48 && found.type == GC_CONSERVATIVE);
  root->count = 3;
  CHECK(gc_heap_audit(heap, 0, keep_finding, &found) == 1 && found.kind == GC_FINDING_WRONG_COUNT);
  CHECK(found.block == root && found.type == node_type && found.stored == 3 && found.found == 1);
  CHECK(gc_heap_stat(heap, GC_STAT_COMMITTED_BYTES) >= gc_heap_stat(heap, GC_STAT_IDLE_BYTES) + 1000 * sizeof *root);
  CHECK(gc_heap_stat(heap, GC_STAT_PAUSE_TOTAL_NS) > gc_heap_stat(heap, GC_STAT_PAUSE_MAX_NS));
  CHECK(gc_heap_verify(heap) == 0);
  fixed = NULL;
  gc_heap_destroy(heap);
}

// Each type is laid out as the first release read it: by its words, and with its flag.
static void heap_with_a_stack(void) {
  gc_type pair = gc_type_register(&(gc_type_info){.name = "pair", .pointer_words = 3, .flags = GC_TYPE_UNIQUE});
  gc_heap *heap = gc_heap_new(0, visit_stack, NULL);
  void **volatile outer = gc_heap_alloc(heap, pair, 16);
  outer[0] = outer[1] = gc_heap_alloc(heap, pair, 16);
  gc_heap_collect(heap);
  gc_finding found;
  CHECK(gc_heap_audit(heap, 0, keep_finding, &found) == 1 && found.kind == GC_FINDING_ALIAS && found.block == outer[0]);
  gc_heap_destroy(heap);
}

static void *lose_two(void *argument UNUSED) {
  opaque_pointer(malloc(100));
  CHECK(gc_ignore_leak(malloc(200)) == 0);
  return NULL;
}

int main(void) {
  static const char *const options[][2] = {{"heap_limit", "1.5GiB"},
                                           {"markers", "2"},
                                           {"collect_every", "off"},
                                           {"pointer_mask", "0xffffffffffff"},
                                           {"stats", "no"},
                                           {"leaks", "0"},
                                           {"stacks", "all"},
                                           {"exitcode", "7"},
                                           {"format", "lsan"},
                                           {"log_path", "stderr"},
                                           {"suppressions", "/dev/null"}};
  for (size_t i = 0; i < COUNT(options); i++) CHECK(gc_set_option(options[i][0], options[i][1]) == 0);
  join_thread(start_thread(lose_two, 0));
  CHECK(gc_check_leaks() == 1);

  node_type = gc_type_register(
      &(gc_type_info){.name = "node", .trace = trace, .count_offset = offsetof(struct node, count), .count_size = 4});
  process_heap();
  private_heap();
  heap_with_a_stack();
}
