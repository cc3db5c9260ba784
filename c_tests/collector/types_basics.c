// Typed and leaf blocks keep only what their type declares, also after gc_realloc, and other words are never rewritten.
#include "collector.h"

enum { N = 600 };
struct holder {
  uintptr_t decoy;
  void *kept;
};
static struct holder *holders[N];
static uintptr_t decoys[N];

static void trace(gc_visitor *visitor, void *block, void *context UNUSED) {
  struct holder *holder = block;
  holder->kept = gc_visit(visitor, holder->kept);
}

static NOINLINE void fill(gc_type type) {
  for (int i = 0; i < N; i++) {
    struct holder *holder = type == GC_LEAF ? gc_alloc_leaf(sizeof *holder) : gc_alloc_typed(type, sizeof *holder);
    CHECK(holder && (type == GC_LEAF || (!holder->decoy && !holder->kept)));
    if (i % 2) CHECK(holder = gc_realloc(holder, 200));
    holders[i] = holder;
    holder->kept = type == GC_LEAF ? NULL : stamped(i);
    holder->decoy = (uintptr_t)stamped(N + i);
    decoys[i] = hide((void *)holder->decoy);
  }
}

int main(void) {
  gc_type_info by_bits = {.name = "by bits", .pointer_words = 2}, by_call = {.name = "by call", .trace = trace};
  gc_type types[] = {gc_type_register(&by_bits), gc_type_register(&by_call), GC_LEAF};
  CHECK(types[0] && types[1] && types[0] != types[1]);
  for (int t = 0; t < 3; t++) {
    fill(types[t]);
    collect_checked();
    CHECK(gone(decoys, N, N) >= MOST_OF(N));
    gc_pack();
    for (int i = 0; i < N; i++) {
      CHECK(holders[i]->decoy == (uintptr_t)show(decoys[i]));
      CHECK(types[t] == GC_LEAF || intact(holders[i]->kept, i));
    }
  }
  return 0;
}
