/* One pass over a private heap of counted blocks of 32 to 96 bytes, whose survivors form a binary tree.
 * Arguments: the pass (collect, pack or audit), the number of blocks, and N, where one block in N survives.
 * Each pass gets a process of its own, so that all three see the same heap and none inherits another's working memory.
 * Figures: the pass's time, how far it raised resident memory, and the heap's size before it. */
#include "../malloc/malloc_workload.h"
#include <hunkgc.h>
#include <stddef.h>
#include <sys/mman.h>

struct node {
  struct node *children[2];
  uint32_t references, id;
};

static struct node *root;

static void visit_root(gc_visitor *visitor, void *context) {
  (void)context;
  root = gc_visit(visitor, root);
}

/* Returns how many blocks are reachable. */
static uint32_t build(gc_heap *heap, long blocks, uint32_t keep_one_in) {
  gc_type type = gc_type_register(&(gc_type_info){
      .name = "node", .pointer_words = 3, .count_offset = offsetof(struct node, references), .count_size = 4});
  /* Mapped, not allocated: memory that malloc gave back during the pass would hide some of what the pass takes. */
  size_t index_bytes = blocks * sizeof(struct node *);
  struct node **index = mmap(NULL, index_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(index != MAP_FAILED);
  uint64_t state = 8;
  uint32_t kept = 0;
  for (long i = 0; i < blocks; i++) {
    struct node *node = must(gc_heap_alloc(heap, type, 32 + 16 * below(&state, 1 + below(&state, 5))));
    *node = (struct node){.references = 1, .id = kept};
    if (below(&state, keep_one_in)) continue;
    if (kept) index[(kept - 1) / 2]->children[(kept - 1) % 2] = node;
    index[kept++] = node;
  }
  root = index[0];
  munmap(index, index_bytes);
  return kept;
}

static uint32_t count_intact(const struct node *node, uint32_t id) {
  if (!node) return 0;
  CHECK(node->id == id);
  return 1 + count_intact(node->children[0], 2 * id + 1) + count_intact(node->children[1], 2 * id + 2);
}

static void expect_leak(const gc_finding *finding, void *context) {
  (void)context;
  CHECK(finding->kind == GC_FINDING_LEAK);
}

static void reset_peak_resident(void) {
  FILE *file = must(fopen("/proc/self/clear_refs", "w"));
  CHECK(fputs("5", file) >= 0 && fclose(file) == 0);
}

int main(int argc, char **argv) {
  long blocks = number_argument(argc, argv, 2);
  gc_heap *heap = must(gc_heap_new(0, visit_root, NULL));
  uint32_t kept = build(heap, blocks, number_argument(argc, argv, 3));
  figure("heap_mib", gc_heap_stat(heap, GC_STAT_COMMITTED_BYTES) / 1048576.0);

  reset_peak_resident();
  double before = status_mib("VmRSS:");
  uint64_t start = now_ns();
  if (strcmp(argv[1], "collect") == 0) {
    gc_heap_collect(heap);
  } else if (strcmp(argv[1], "pack") == 0) {
    gc_heap_pack(heap);
  } else {
    CHECK(strcmp(argv[1], "audit") == 0);
    CHECK(gc_heap_audit(heap, 0, expect_leak, NULL) == (size_t)(blocks - kept));
  }
  figure("pass_ms", ms_since(start));
  double peak = status_mib("VmHWM:");
  figure("working_mib", peak > before ? peak - before : 0);

  CHECK(count_intact(root, 0) == kept);
  return finish("pass", kept);
}
