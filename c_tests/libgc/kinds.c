// Descriptors, kinds and mark procedures decide which words of a block keep others.
#include "libgc.h"

static void **volatile holders[MANY];
static void *(*make_holder)(void);
static size_t word, words;
static GC_descr descriptor;
static int kind;

static void fill(int i) {
  holders[i] = make_holder();
  holders[i][word] = watched(i);
}

static int keeps(size_t position) {
  word = position;
  repeat(fill);
  int died = deaths();
  CHECKF(died == 0 || died >= MOST, "word %zu: %d died", position, died);
  return died == 0;
}

static void *typed(void) { return GC_malloc_explicitly_typed(words * 8, descriptor); }
static void *typed_array(void) { return GC_calloc_explicitly_typed(100, words * 8, descriptor); }
static void *of_kind(void) { return GC_generic_malloc(words * 8, kind); }

static void describe(size_t length, size_t first, size_t second) {
  GC_word bitmap[8] = {0};
  GC_set_bit(bitmap, first);
  GC_set_bit(bitmap, second);
  descriptor = GC_make_descriptor(bitmap, words = length);
}

SCENARIO(a_typed_block_keeps_only_what_its_bitmap_says) {
  GC_INIT();
  make_holder = typed;
  describe(4, 0, 1);
  CHECK(keeps(0) && keeps(1) && !keeps(2) && !keeps(3));
  describe(62, 1, 61);
  CHECK(!keeps(0) && keeps(1) && !keeps(60) && keeps(61));
  describe(300, 63, 299);
  CHECK(!keeps(62) && keeps(63) && !keeps(64) && !keeps(298) && keeps(299));
}

SCENARIO(a_typed_array_repeats_its_bitmap) {
  GC_INIT();
  make_holder = typed_array;
  describe(3, 1, 1);
  CHECK(keeps(1) && !keeps(2) && !keeps(150) && keeps(151) && keeps(298));
}

static void add_kind(GC_word template, int adds_size) {
  kind = GC_new_kind(GC_new_free_list(), template, adds_size, 1);
  make_holder = of_kind;
  words = 6;
}

static void *self_described(void) {
  GC_word *block = of_kind();
  block[1] = descriptor;
  return block;
}

static void *with_class(void) {
  static GC_word class[2];
  void **block = of_kind();
  class[1] = descriptor;
  block[0] = class;
  return block;
}

SCENARIO(a_kind_has_a_length_a_bitmap_or_a_descriptor_in_each_block) {
  GC_INIT();
  add_kind(16 | GC_DS_LENGTH, 0);
  CHECK(keeps(1) && !keeps(2) && GC_get_kind_and_size(holders[0], NULL) == kind);
  add_kind(GC_DS_LENGTH, 1);
  CHECK(keeps(5));
  describe(6, 2, 4);
  add_kind(descriptor, 0);
  CHECK(keeps(2) && !keeps(3) && keeps(4));
  add_kind(8 | GC_DS_PER_OBJECT, 0);
  make_holder = self_described;
  CHECK(keeps(2) && !keeps(3));
  add_kind((GC_word)(-8 - GC_INDIR_PER_OBJ_BIAS) | GC_DS_PER_OBJECT, 0);
  make_holder = with_class;
  CHECK(keeps(2) && !keeps(3));
}

static pthread_t first_thread;

static struct GC_ms_entry *mark_one(GC_word *block, struct GC_ms_entry *top, struct GC_ms_entry *limit, GC_word which) {
  CHECK(pthread_equal(pthread_self(), first_thread));
  return GC_MARK_AND_PUSH((void *)block[which], top, limit, (void **)&block[which]);
}

SCENARIO(a_mark_procedure_gets_its_environment_and_stays_on_the_only_thread) {
  given("GC_MARKERS", "4");
  first_thread = pthread_self();
  GC_INIT();
  add_kind(GC_MAKE_PROC(GC_new_proc(mark_one), 3), 0);
  CHECK(keeps(3) && !keeps(2));
  size_t count = 500000;
  void **volatile *table = GC_malloc(count * 8);
  for (size_t i = 0; i < count; i++) {
    table[i] = of_kind();
    table[i][3] = GC_strdup("kept");
  }
  collect();
  make_garbage(8 * MIB);
  for (size_t i = 0; i < count; i++) CHECK(strcmp(table[i][3], "kept") == 0);
}
