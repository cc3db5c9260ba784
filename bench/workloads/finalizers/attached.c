/* Finalizers and weak references, through hunkgc's interface or Boehm's. The arguments are `finalizers` or `weak`, then
 * `short` for five million that die at once, or `million` for a million that stay while garbage is made beside them.
 * A weak reference of Boehm's is a word in a leaf, registered as a disappearing link. Figure: one collection. */
#include "../collector/gc_peer.h"

#ifdef PEER_BOEHM
typedef void *gc_weak;
#define gc_set_finalizer(block, finalizer, context) GC_REGISTER_FINALIZER_NO_ORDER(block, finalizer, context, 0, 0)
#define gc_run_finalizers() GC_invoke_finalizers()
#define gc_weak_key(weak) (*(weak))

static gc_weak *weak_to(void *key) {
  gc_weak *weak = must(gc_alloc_leaf(sizeof *weak));
  *weak = key;
  CHECK(GC_GENERAL_REGISTER_DISAPPEARING_LINK(weak, key) == GC_SUCCESS);
  return weak;
}
#else
static gc_weak *weak_to(void *key) { return must(gc_weak_new(key, NULL)); }
#endif

enum { SHORT_LIVED = 5000000, LIVE = 1000000, GARBAGE = 2000000, RUN_EVERY = 1024 };
static long finalized;
static void **volatile blocks;
static gc_weak **volatile weaks;

static void finalize(void *block, void *context) {
  (void)context;
  finalized += *(long *)block;
}

static void *new_block(void) {
  long *block = must(gc_alloc(sizeof *block));
  *block = 1;
  return block;
}

static void short_lived(int is_weak) {
  for (long i = 0; i < SHORT_LIVED; i++) {
    void *block = new_block();
    if (is_weak) CHECK(gc_weak_key(weak_to(block)) == block);
    if (!is_weak) gc_set_finalizer(block, finalize, NULL);
    if (i % RUN_EVERY == 0) gc_run_finalizers();
  }
  figure("collect_ms", best_collect_ms(1));
  gc_run_finalizers();
  CHECK(is_weak || finalized > SHORT_LIVED * 0.99);
}

static void million(int is_weak) {
  blocks = must(gc_alloc(LIVE * sizeof *blocks));
  if (is_weak) weaks = must(gc_alloc(LIVE * sizeof *weaks));
  for (long i = 0; i < LIVE; i++) {
    blocks[i] = new_block();
    if (is_weak) weaks[i] = weak_to(blocks[i]);
    if (!is_weak) gc_set_finalizer(blocks[i], finalize, NULL);
  }
  scribble(64, GARBAGE);
  figure("collect_ms", best_collect_ms(3));
  CHECK(finalized == 0);
  for (long i = 0; i < LIVE; i++) {
    CHECK(!is_weak || gc_weak_key(weaks[i]) == blocks[i]);
    blocks[i] = NULL;
  }
  gc_collect();
  gc_run_finalizers();
  long gone = finalized;
  for (long i = 0; is_weak && i < LIVE; i++) gone += !gc_weak_key(weaks[i]);
  CHECK(gone > LIVE * 0.99);
}

int main(int argc, char **argv) {
  CHECK(argc == 3);
  peer_start();
  (strcmp(argv[2], "short") == 0 ? short_lived : million)(strcmp(argv[1], "weak") == 0);
  return finish(0, 0);
}
