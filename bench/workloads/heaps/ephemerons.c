/* A chain of ephemerons (its length is the argument) in which each one's value is the next one's key. They are made
 * and held in random order, so a collector that rescans them until nothing changes takes quadratic time.
 * Figure: the time of one collection with the whole chain alive. */
#include "../malloc/malloc_workload.h"
#include <hunkgc.h>

static long length;
static void *first_key;
static gc_weak **links;

static void visit_chain(gc_visitor *visitor, void *context) {
  (void)context;
  first_key = gc_visit(visitor, first_key);
  for (long i = 0; i < length; i++) links[i] = gc_visit(visitor, links[i]);
}

static void build(gc_heap *heap) {
  void **keys = must(malloc((length + 1) * sizeof *keys));
  long *order = must(calloc(length, sizeof *order));
  uint64_t state = 9;
  for (long i = 0; i <= length; i++) keys[i] = must(gc_heap_alloc(heap, GC_LEAF, 16));
  for (long i = 0; i < length; i++) {
    long other = below(&state, i + 1);
    order[i] = order[other];
    order[other] = i;
  }
  for (long i = 0; i < length; i++) links[i] = must(gc_weak_new(keys[order[i]], keys[order[i] + 1]));
  first_key = keys[0];
  free(order);
  free(keys);
}

static long count_alive(void) {
  long alive = 0;
  for (long i = 0; i < length; i++) alive += gc_weak_key(links[i]) != NULL;
  return alive;
}

int main(int argc, char **argv) {
  length = number_argument(argc, argv, 1);
  links = must(calloc(length, sizeof *links));
  gc_heap *heap = must(gc_heap_new(0, visit_chain, NULL));
  build(heap);

  uint64_t start = now_ns();
  gc_heap_collect(heap);
  figure("collect_ms", ms_since(start));
  CHECK(count_alive() == length);

  first_key = NULL;
  gc_heap_collect(heap);
  CHECK(count_alive() == 0);
  return finish("ephemerons", length);
}
