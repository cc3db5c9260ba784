// A gcj block is scanned by the descriptor in its class, or by the mark procedure that the client has numbered.
#include "libgc.h"
#include <gc/gc_gcj.h>

struct class {
  const char *name;
  GC_word descriptor;
};
struct instance {
  const struct class *class;
  void *traced, *ignored;
};

static struct instance *volatile slots[MANY];
static const struct class *chosen;
static int watches_traced, with_header, without_header;

static struct GC_ms_entry *mark(GC_word *block, struct GC_ms_entry *top, struct GC_ms_entry *limit,
                                GC_word environment) {
  struct instance *instance = environment == 1 ? GC_USR_PTR_FROM_BASE(block) : (void *)block;
  STORE(*(environment == 1 ? &with_header : &without_header), 1);
  return GC_MARK_AND_PUSH(instance->traced, top, limit, &instance->traced);
}

static void fill(int i, struct instance *instance) {
  CHECK(instance->class == chosen && !instance->traced && !instance->ignored);
  *(watches_traced ? &instance->traced : &instance->ignored) = watched(i);
  slots[i] = instance;
}

static void plain(int i) { fill(i, GC_gcj_malloc(sizeof(struct instance), (void *)chosen)); }
static void large(int i) { fill(i, GC_gcj_malloc_ignore_off_page(100 * KIB, (void *)chosen)); }
static void debugging(int i) { fill(i, GC_debug_gcj_malloc(sizeof(struct instance), (void *)chosen, GC_EXTRAS)); }

static void check_only_traced_keeps(void (*make)(int), GC_word descriptor) {
  static struct class class;
  for (int i = 0; i < MANY; i++) slots[i] = NULL;
  class = (struct class){"instance", descriptor};
  chosen = &class;
  watches_traced = 1;
  repeat(make);
  CHECK(deaths() == 0);
  watches_traced = 0;
  repeat(make);
  CHECK(deaths() >= MOST);
}

SCENARIO(the_class_says_where_the_pointers_are) {
  GC_INIT();
  GC_init_gcj_malloc(0, NULL);
  check_only_traced_keeps(plain, (GC_word)1 << 62 | GC_DS_BITMAP);
  check_only_traced_keeps(plain, 2 * sizeof(void *) | GC_DS_LENGTH);
  check_only_traced_keeps(large, (GC_word)1 << 62 | GC_DS_BITMAP);
  CHECK(GC_get_kind_and_size(slots[0], NULL) == GC_gcj_kind);
}

SCENARIO(a_class_can_name_the_last_reserved_procedure) {
  GC_INIT();
  GC_init_gcj_malloc(GC_RESERVED_MARK_PROCS - 1, (void *)mark);
  check_only_traced_keeps(plain, GC_MAKE_PROC(GC_RESERVED_MARK_PROCS - 1, 0));
  CHECK(without_header && !with_header);
}

SCENARIO(a_debugging_block_goes_to_the_procedure) {
  GC_INIT();
  GC_init_gcj_malloc(0, (void *)mark);
  check_only_traced_keeps(debugging, 0);
  CHECK(with_header && !without_header && GC_get_kind_and_size(GC_base(slots[0]), NULL) == GC_gcj_debug_kind);
}

static void use_a_wild_number(void *unused UNUSED) { GC_init_gcj_malloc(40, (void *)mark); }

SCENARIO(a_number_that_is_no_procedures_aborts) { CHECK(aborted(in_child(use_a_wild_number, NULL))); }
