// Leaving nested roads keeps what keep reaches, with sharing and cycles, and drops the rest without any collection.
#include "collector.h"

enum { ROUNDS = 100, LIMIT = 32 << 20, LENGTH = 20 };
struct cell {
  struct cell *next, *other;
  uint64_t id;
};
static gc_heap *heap;
static gc_type type;
static struct cell *older;

static void keep_slot(gc_visitor *visitor, void *slot) {
  *(struct cell **)slot = gc_visit(visitor, *(struct cell **)slot);
}

static struct cell *cell(struct cell *next, struct cell *other, uint64_t id) {
  struct cell *made = gc_heap_alloc(heap, type, sizeof *made);
  CHECK(made && !made->next && !made->other && !made->id);
  *made = (struct cell){next, other, id};
  return made;
}

static void waste(void) {
  for (int i = 0; i < 2000; i++) cell(older, older, 7);
  for (int i = 0; i < 4; i++) CHECK(gc_heap_alloc(heap, GC_LEAF, 100000));
}

static void check(void) {
  struct cell *result = older->next;
  for (int round = ROUNDS - 1; round >= 0; round--, result = result->next) {
    CHECK(result && gc_base(result) == result && result->id == (uint64_t)round);
    struct cell *link = result->other;
    for (int i = LENGTH - 1; i >= 0; i--, link = link->next)
      CHECK(gc_base(link) == link && link->id == (uint64_t)round * 100 + i && link->other == result);
    CHECK(link == older);
  }
  CHECK(!result && older->id == 42 && gc_heap_verify(heap) == 0);
}

int main(void) {
  gc_type_info info = {.name = "cell", .pointer_words = 3};
  CHECK((type = gc_type_register(&info)) && (heap = gc_heap_new(LIMIT, keep_slot, &older)));
  older = cell(NULL, NULL, 42);
  for (int round = 0; round < ROUNDS; round++) {  // four times the limit in all
    CHECK(gc_heap_enter(heap) == 0);
    waste();

    CHECK(gc_heap_enter(heap) == 0);
    struct cell *list = older;
    for (int i = 0; i < LENGTH; i++) list = cell(list, NULL, round * 100 + i);
    waste();
    CHECK(gc_heap_leave(heap, keep_slot, &list) == 0);

    CHECK(gc_heap_enter(heap) == 0);
    waste();
    CHECK(gc_heap_leave(heap, NULL, NULL) == 0);

    older->next = cell(older->next, list, round);
    for (; list != older; list = list->next) list->other = older->next;
    CHECK(gc_heap_leave(heap, keep_slot, &older->next) == 0);
  }
  CHECK(gc_heap_stat(heap, GC_STAT_LIVE_BYTES) < 1 << 20);
  check();
  must_pack(heap);
  check();
  gc_heap_destroy(heap);
  return 0;
}
