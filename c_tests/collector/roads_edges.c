// In a road, older blocks can be grown and freed, collections work, and leave keeps pinned blocks even in a full heap.
#include "collector.h"

enum { N = 200, LIMIT = 8 << 20 };
struct cell {
  struct cell *next;
  uint64_t id;
};
static struct cell *grown[N], *freed[N], *pinned[N], *result;
static int finalized;

static void keep(gc_visitor *visitor, void *context UNUSED) { result = gc_visit(visitor, result); }

static void roots(gc_visitor *visitor, void *context) {
  for (int i = 0; i < N; i++) grown[i] = gc_visit(visitor, grown[i]);
  keep(visitor, context);
}

static void finalize(void *block, void *context) {
  CHECK(((struct cell *)block)->id == (uintptr_t)context);
  finalized++;
}

int main(void) {
  gc_type_info info = {.name = "cell", .pointer_words = 1};
  gc_type type = gc_type_register(&info);
  gc_heap *heap = gc_heap_new(LIMIT, roots, NULL);
  CHECK(type && heap);
  for (int i = 0; i < N; i++) {
    CHECK((grown[i] = gc_heap_alloc(heap, type, 16)) && (freed[i] = gc_heap_alloc(heap, type, 16)));
    grown[i]->id = i;
  }
  CHECK(gc_heap_enter(heap) == 0);
  for (int i = 0; i < N; i++) {
    gc_free(freed[i]);
    CHECK(!gc_base(freed[i]) && (grown[i] = gc_realloc(grown[i], 1000)));
  }
  for (int i = 0; i < 1000; i++) {  // twice the limit
    CHECK(gc_heap_alloc(heap, GC_LEAF, 16384));
    if (i % 100 == 0) gc_heap_pack(heap);
  }
  for (uintptr_t i = 0; i < N; i++) {
    struct cell *doomed = gc_heap_alloc(heap, type, 16);
    CHECK(doomed && (pinned[i] = gc_heap_alloc(heap, type, 16)) && gc_pin(pinned[i]) == 0);
    doomed->id = pinned[i]->id = i;
    CHECK(gc_set_finalizer(doomed, finalize, (void *)i) == 0);
  }
  uint64_t count = 0;
  for (struct cell *cell; (cell = gc_heap_alloc(heap, type, 64)); result = cell) *cell = (struct cell){result, count++};
  CHECK(gc_heap_leave(heap, keep, NULL) == 0 && finalized == N);
  for (struct cell *cell = result; cell; cell = cell->next) CHECK(gc_base(cell) == cell && cell->id == --count);
  CHECK(count == 0);
  for (uint64_t i = 0; i < N; i++) {
    CHECK(gc_base(grown[i]) == grown[i] && grown[i]->id == i);
    CHECK(gc_base(pinned[i]) == pinned[i] && pinned[i]->id == i);
  }
  CHECK(gc_heap_verify(heap) == 0);
  return 0;
}
