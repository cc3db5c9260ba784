// A million-node list and a million-slot array survive collection without overflowing any stack, then die when cut up.
#include "collector.h"

enum { N = 1000000, STEP = 1000 };
struct node {
  struct node *next;
  uint64_t id;
};
static struct node *volatile head;
static struct node **volatile array;
static uintptr_t samples[N / STEP];

static void trace(gc_visitor *visitor, void *block, void *context UNUSED) {
  struct node *node = block;
  node->next = gc_visit(visitor, node->next);
}

int main(void) {
  gc_type_info by_bits = {.name = "by bits", .pointer_words = 1}, by_call = {.name = "by call", .trace = trace};
  gc_type types[] = {GC_CONSERVATIVE, gc_type_register(&by_bits), gc_type_register(&by_call)};
  for (int i = 0; i < N; i++) {
    struct node *node = gc_alloc_typed(types[i / (N / 3 + 1)], sizeof *node);
    CHECK(node);
    node->next = head;
    node->id = i;
    head = node;
  }
  collect_checked();

  CHECK(array = gc_alloc(N * sizeof *array));
  for (int i = N - 1; i >= 0; i--) {
    struct node *node = array[i] = head;
    CHECK(node && gc_base(node) == node && node->id == (uint64_t)i);
    head = node->next;
    node->next = NULL;
  }
  CHECK(!head);
  collect_checked();

  for (int i = 0; i < N; i++) {
    CHECK(gc_base(array[i]) == array[i] && array[i]->id == (uint64_t)i);
    if (i % STEP == 0) samples[i / STEP] = hide(array[i]);
    array[i] = NULL;
  }
  scrub();
  gc_collect();
  int died = 0;
  for (int i = 0; i < N / STEP; i++) died += !gc_base(show(samples[i]));
  CHECK(died >= MOST_OF(N / STEP));
  return 0;
}
