// Packing a 90% empty precise heap gives memory back, keeps contents, and leaves pinned and conservatively held blocks
// in place.
#include "collector.h"

enum { N = 400000, STEP = 10, FIXED = 8 };
struct node {
  struct node *next;
  char *inner;
  uint64_t id, fill[5];
};
static struct node *volatile head;
static uintptr_t before[N / STEP];
static struct node *volatile in_global[FIXED], *volatile *in_block, *volatile *in_malloc;

// The survivors that must stay are spread over the first and last 5% of the heap, wherever a pack takes from.
static int fixed(int kind, int i) {
  int place = (i / 2 * 5 + kind) * 100;
  return i % 2 ? place : N / STEP - 1 - place;
}

static NOINLINE void build(struct node *volatile *on_stack) {
  gc_type_info info = {.name = "node", .pointer_words = 3};
  gc_type type = gc_type_register(&info);
  for (int i = N - 1; i >= 0; i--) {
    struct node *node = gc_alloc_typed(type, sizeof *node);
    CHECK(node);
    *node = (struct node){head, (char *)node + 1 + i % 63, i, {~i, ~i, ~i, ~i, ~i}};
    head = node;
  }
  for (struct node *node = head; node; node = node->next) {
    before[node->id / STEP] = hide(node);
    for (int i = 1; i < STEP; i++) {
      struct node *dropped = node->next;
      node->next = dropped->next;
      dropped->next = NULL;
    }
  }
  CHECK((in_block = gc_alloc(FIXED * sizeof(void *))) && (in_malloc = calloc(FIXED, sizeof(void *))));
  for (int i = 0; i < FIXED; i++) {
    CHECK(gc_pin(show(before[fixed(0, i)])) == 0);
    in_global[i] = show(before[fixed(1, i)]);
    in_block[i] = show(before[fixed(2, i)]);
    in_malloc[i] = show(before[fixed(3, i)]);
    on_stack[i] = show(before[fixed(4, i)]);
  }
}

int main(void) {
  struct node *volatile on_stack[FIXED];
  build(on_stack);
  scrub();
  gc_collect();
  uint64_t committed = gc_heap_stat(NULL, GC_STAT_COMMITTED_BYTES), total = N * sizeof(struct node);
  CHECK(gc_pack() >= total / 2);
  CHECK(gc_heap_stat(NULL, GC_STAT_COMMITTED_BYTES) + total / 2 <= committed);
  CHECK(gc_heap_stat(NULL, GC_STAT_PACKS) >= 1 && gc_heap_stat(NULL, GC_STAT_MOVED_BYTES) > 0);

  static char stayed[N / STEP];
  int moved = 0;
  struct node *node = head;
  for (int i = 0; i < N; i += STEP, node = node->next) {
    CHECK(node && gc_base(node) == node && node->id == (uint64_t)i && node->inner == (char *)node + 1 + i % 63);
    for (int k = 0; k < 5; k++) CHECK(node->fill[k] == (uint64_t)~i);
    moved += !(stayed[i / STEP] = hide(node) == before[i / STEP]);
  }
  CHECK(!node && moved >= N / STEP / 3);
  for (int i = 0; i < FIXED; i++) {
    for (int kind = 0; kind < 5; kind++) CHECK(stayed[fixed(kind, i)]);
    CHECK(hide(in_global[i]) == before[fixed(1, i)] && hide(in_block[i]) == before[fixed(2, i)]);
    CHECK(hide(in_malloc[i]) == before[fixed(3, i)] && hide(on_stack[i]) == before[fixed(4, i)]);
  }
  CHECK(gc_heap_verify(NULL) == 0);
  return 0;
}
