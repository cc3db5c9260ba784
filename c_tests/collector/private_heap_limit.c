// A full private heap gives ENOMEM without collecting, keeps its contents, and after a collection serves any size
// again.
#include "collector.h"

enum { LIMIT = 16 << 20 };
struct node {
  struct node *next;
  uint64_t id;
};
static struct node *head;
static gc_type type;

static void roots(gc_visitor *visitor, void *context UNUSED) { head = gc_visit(visitor, head); }

static size_t fill(gc_heap *heap, size_t size) {
  uint64_t collections = gc_heap_stat(heap, GC_STAT_COLLECTIONS);
  size_t count = 0;
  for (struct node *node; errno = 0, (node = gc_heap_alloc(heap, type, size));) {
    *node = (struct node){head, count++};
    head = node;
    CHECK(count * size <= LIMIT);
  }
  CHECK(errno == ENOMEM && gc_heap_stat(heap, GC_STAT_COLLECTIONS) == collections);
  CHECK(count * size >= LIMIT / 2);
  return count;
}

int main(void) {
  static const size_t sizes[] = {64, 2048, 1 << 20, 256};
  gc_type_info info = {.name = "node", .pointer_words = 1};
  gc_heap *heap = gc_heap_new(LIMIT, roots, NULL), *other = gc_heap_new(LIMIT, roots, NULL);
  CHECK((type = gc_type_register(&info)) && heap && other);
  for (int round = 0; round < 4; round++) {
    size_t count = fill(heap, sizes[round]);
    errno = 0;
    CHECK(gc_realloc(head, LIMIT / 2) == NULL && errno == ENOMEM);
    CHECK(gc_heap_alloc(other, GC_LEAF, 100) && gc_alloc(100));

    gc_heap_collect(heap);
    gc_heap_pack(heap);  // with no room at all
    CHECK(gc_heap_verify(heap) == 0);
    for (struct node *node = head; node; node = node->next) CHECK(gc_base(node) == node && node->id == --count);
    CHECK(count == 0);

    head = NULL;
    gc_heap_collect(heap);
    CHECK(gc_heap_stat(heap, GC_STAT_LIVE_BYTES) <= LIMIT / 10);
  }
  gc_heap_destroy(heap);
  gc_heap_destroy(other);
  return 0;
}
