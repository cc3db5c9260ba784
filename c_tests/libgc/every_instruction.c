// A collection after each instruction of a call loses neither the block that it makes, nor one that only its argument
// holds.
// not on Boehm: it crashes
// timeout: 300
#include "libgc.h"
#include "stepping.h"

enum { SIZE = 40, FILLING = 0x5a };
static void *arguments[9];
static int finalized;

static void *filled(void *block) { return memset(block, FILLING, SIZE); }
static int lives(void *block) { return block && GC_base(block) && all_bytes(block, SIZE, FILLING); }
static void finalize(void *block, void *data UNUSED) { finalized += lives(block); }
static void collect_at(int halt UNUSED) { must_collect(); }

static void allocate(int is_stepped) {
  GC_descr descriptor = GC_make_descriptor((GC_word[]){3}, 3);
  scrub();
  if (is_stepped) toggle_stepping();
  void *volatile blocks[] = {
      GC_malloc(SIZE),
      GC_malloc_atomic(SIZE),
      GC_malloc_atomic(100 * KIB),
      GC_malloc_atomic_uncollectable(SIZE),
      GC_malloc_explicitly_typed(SIZE, descriptor),
      GC_calloc_explicitly_typed(2, 24, descriptor),
      GC_memalign(256, SIZE),
      GC_debug_malloc(SIZE, __FILE__, __LINE__),
      GC_strdup("text"),
      GC_malloc_many(1000),
  };
  if (is_stepped) toggle_stepping();
  for (size_t i = 0; i < COUNT(blocks); i++) CHECKF(GC_base(blocks[i]), "block %zu is dead", i);
}

static NOINLINE void make_arguments(void) {
  for (size_t i = 0; i < COUNT(arguments); i++)
    arguments[i] = filled(i < 7 ? GC_malloc_atomic(SIZE) : GC_debug_malloc_atomic(SIZE, __FILE__, __LINE__));
}

static inline char *take(int i) { return EXCHANGE(arguments[i], NULL); }

static void pass_blocks(int is_stepped) {
  make_arguments();
  scrub();
  if (is_stepped) toggle_stepping();
  void *volatile blocks[] = {
      GC_base(take(0) + 8),
      GC_realloc(take(1), SIZE + 1),
      GC_realloc(take(2), 4 * SIZE),
      GC_debug_realloc(take(7), 4 * SIZE, __FILE__, __LINE__),
  };
  size_t size = GC_size(take(3)), other_size;
  int kind = GC_get_kind_and_size(take(4), &other_size);
  GC_free(take(5));
  GC_register_finalizer(take(6), finalize, NULL, NULL, NULL);
  GC_debug_register_finalizer(take(8), finalize, NULL, NULL, NULL);
  if (is_stepped) toggle_stepping();
  for (size_t i = 0; i < COUNT(blocks); i++) CHECKF(lives(blocks[i]), "block %zu is dead", i);
  CHECK(size >= SIZE && other_size == size && kind == GC_I_PTRFREE);
}

SCENARIO(new_blocks) {
  GC_INIT();
  step_through(allocate, (action *[]){collect_at, NULL});
}

SCENARIO(blocks_that_only_an_argument_holds) {
  GC_INIT();
  step_through(pass_blocks, (action *[]){collect_at, NULL});
  collect();
  CHECKF(finalized == 4, "%d were finalized", finalized);
}
