/* Scopes of short-lived small blocks, as a request or a top-level form makes them. Arguments: how to allocate, and the
 * blocks in each scope. Under hunkgc a scope is a road, filled by gc_heap_alloc ("one"), gc_inline_alloc ("inline") or
 * gc_heap_alloc_many ("many"). Under -DPEER_MALLOC ("malloc") the same blocks are freed one by one. Figure: the time of
 * the whole run. */
#include "../malloc/malloc_workload.h"

enum { TOTAL_BLOCKS = 40000000, PATTERN = 1024, GRANULE = 16, LARGEST = 128 };

struct block {
  struct block *previous;
  uint64_t id;
};

/* Mostly pairs and small records, in an order too long for the branch predictor to learn at once. */
static uint8_t sizes[PATTERN];

static void choose_sizes(void) {
  static const uint8_t choices[16] = {16, 16, 16, 16, 16, 24, 24, 32, 32, 32, 40, 48, 48, 64, 96, LARGEST};
  uint64_t state = 7;
  for (int i = 0; i < PATTERN; i++) sizes[i] = choices[below(&state, 16)];
}

/* Inlined, so that each way of allocating gets a loop of its own with no indirect call. */
static inline __attribute__((always_inline)) uint64_t fill(long count, void *(*allocate)(size_t size, long index)) {
  struct block *last = NULL;
  for (long i = 0; i < count; i++) {
    struct block *block = must(allocate(sizes[i & (PATTERN - 1)], i));
    *block = (struct block){last, i};
    last = block;
  }
  return last->id + last->previous->id;
}

#ifdef PEER_MALLOC
/* Freeing from an array is the cheapest way: walking the list would charge malloc for the pointer chase. */
static void **held;

static inline void *allocate_held(size_t size, long index) { return held[index] = malloc(size); }

static uint64_t run_scope(const char *mode, long count) {
  CHECK(strcmp(mode, "malloc") == 0);
  if (!held) held = must(malloc(count * sizeof *held));
  uint64_t result = fill(count, allocate_held);
  for (long i = 0; i < count; i++) free(held[i]);
  return result;
}
#else
#include <hunkgc_inline.h>

static gc_heap *heap;
static gc_type type;

static inline void *allocate_one(size_t size, long index) {
  (void)index;
  return gc_heap_alloc(heap, type, size);
}

static inline void *allocate_inline(size_t size, long index) {
  (void)index;
  return gc_inline_alloc(heap, type, size);
}

/* The same blocks, but those of one size in a stretch of the pattern are asked for together. */
static uint64_t fill_in_batches(long count) {
  static size_t of_size[2][LARGEST + 1];
  static void *blocks[PATTERN];
  if (!of_size[0][GRANULE])
    for (int i = 0; i < PATTERN; i++) of_size[0][sizes[i]]++, of_size[1][sizes[i]] += i < count % PATTERN;
  struct block *last = NULL;
  for (long i = 0; i < count;) {
    const size_t *wanted = of_size[count - i < PATTERN];
    for (size_t size = GRANULE; size <= LARGEST; size += 8) {
      if (!wanted[size]) continue;
      CHECK(gc_heap_alloc_many(heap, type, size, wanted[size], blocks) == wanted[size]);
      for (void **at = blocks, **end = blocks + wanted[size]; at < end; last = *at++)
        *(struct block *)*at = (struct block){last, i++};
    }
  }
  return last->id + last->previous->id;
}

static uint64_t run_scope(const char *mode, long count) {
  if (!heap) {
    heap = must(gc_heap_new(0, NULL, NULL));
    type = gc_type_register(&(gc_type_info){.name = "block", .pointer_words = 1});
  }
  CHECK(gc_heap_enter(heap) == 0);
  uint64_t result = strcmp(mode, "many") == 0     ? fill_in_batches(count)
                    : strcmp(mode, "inline") == 0 ? fill(count, allocate_inline)
                                                  : fill(count, allocate_one);
  CHECK(gc_heap_leave(heap, NULL, NULL) == 0);
  return result;
}
#endif

int main(int argc, char **argv) {
  long count = number_argument(argc, argv, 2);
  CHECK(count >= 2);
  choose_sizes();
  uint64_t sum = 0;
  for (long done = 0; done < TOTAL_BLOCKS; done += count) sum = mix(sum, run_scope(argv[1], count));
  figure("blocks", TOTAL_BLOCKS);
  return finish("road", sum);
}
