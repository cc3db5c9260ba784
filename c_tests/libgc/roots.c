// What is a root, and which pointers count.
// flags: -Wno-deprecated-declarations
#include "libgc.h"
#include <ucontext.h>

static void *volatile statics[MANY];
static void *volatile *slots;
static size_t offset, size = 40;

static void fill(int i) { slots[i] = (char *)watch(i, GC_malloc_atomic(size)) + offset; }

static void fill_at(void *volatile *place) {
  slots = place;
  repeat(fill);
}

SCENARIO(static_data_is_a_root_and_malloc_memory_is_not) {
  GC_INIT();
  GC_clear_roots();
  fill_at(statics);
  CHECK(deaths() == 0);
  fill_at(malloc(sizeof statics));
  CHECK(deaths() >= MOST);
}

SCENARIO(no_dls_leaves_static_data_out) {
  GC_no_dls = 1;
  GC_INIT();
  fill_at(statics);
  CHECK(GC_get_no_dls() == 1 && deaths() >= MOST);
}

SCENARIO(excluded_data_is_no_root) {
  GC_INIT();
  GC_exclude_static_roots((void *)&statics[10], (void *)&statics[MANY - 10]);
  fill_at(statics);
  CHECK(deaths() >= MOST - 20);
  for (int i = 0; i < 10; i++) CHECK(watches[i] && watches[MANY - 1 - i]);
}

SCENARIO(added_ranges_are_roots_until_removed_or_cleared) {
  char *range = map_memory(sizeof statics), *end = range + sizeof statics;
  GC_INIT();
  GC_add_roots(range, range + 8);
  GC_add_roots(range, end);
  fill_at((void *)range);
  CHECK(deaths() == 0);
  GC_remove_roots(range + 8, end);  // holds only part of it
  CHECK(deaths() == 0);
  GC_remove_roots(range - 8, end + 8);
  CHECK(deaths() >= MOST);
  GC_add_roots(range, end);
  fill_at((void *)range);
  GC_clear_roots();
  CHECK(deaths() >= MOST);
}

static GC_push_other_roots_proc earlier;
static int manner;

static void push(void) {
  void *start = (void *)slots, *end = (void *)(slots + MANY);
  if (manner == 0) GC_push_all(start, end);
  if (manner == 1) GC_push_all_eager(start, end);
  if (manner == 2) GC_push_conditional(start, end, 1);
  for (int i = 0; manner == 3 && i < MANY; i++) GC_set_mark_bit(slots[i]);
  earlier();
}

SCENARIO(a_client_pushes_other_roots) {
  GC_INIT();
  void *range = map_memory(sizeof statics);
  GC_disable();
  earlier = GC_get_push_other_roots();
  GC_set_push_other_roots(push);
  fill_at(range);
  GC_enable();
  for (manner = 0; manner < 4; manner++) CHECKF(deaths() == 0, "manner %d", manner);
  CHECK(deaths() >= MOST);
}

SCENARIO(without_interior_pointers_only_displacements_count_outside_stacks) {
  GC_all_interior_pointers = 0;
  GC_INIT();
  GC_register_displacement(3);
  GC_register_displacement(72);
  CHECK(GC_size(GC_malloc(32)) == 32);
  void *volatile locals[MANY];
  for (size = 96; size < MIB; size *= 60) {
    for (offset = 0; offset < 96; offset += offset < 4 ? 1 : 34) {
      fill_at(statics);
      int died = deaths();
      CHECKF(offset == 0 || offset == 3 || offset == 72 ? died == 0 : died >= MOST, "%zu in %zu", offset, size);
      for (int i = 0; i < MANY; i++) statics[i] = NULL;
    }
    offset = 38;
    fill_at(locals);
    CHECK(deaths() == 0);
    for (int i = 0; i < MANY; i++) locals[i] = NULL;
  }
}

static ucontext_t home, away;

static void *switch_bottom(void *bottom) {
  GC_set_stackbottom(NULL, &(struct GC_stack_base){bottom});
  return NULL;
}

static void on_coroutine(void) {
  void *volatile locals[MANY];
  fill_at(locals);
  CHECK(deaths() == 0);
}

SCENARIO(a_coroutine_whose_bottom_is_set_is_a_root) {
  struct GC_stack_base own, told;
  GC_INIT();
  CHECK(GC_get_my_stackbottom(&own) && own.mem_base == GC_stackbottom && (void *)&own < own.mem_base);
  CHECK(getcontext(&away) == 0);
  away.uc_stack = (stack_t){.ss_sp = map_memory(MIB), .ss_size = MIB};
  away.uc_link = &home;
  makecontext(&away, on_coroutine, 0);
  GC_call_with_alloc_lock(switch_bottom, (char *)away.uc_stack.ss_sp + MIB);
  CHECK(swapcontext(&home, &away) == 0);
  GC_get_my_stackbottom(&told);
  CHECK(told.mem_base == (char *)away.uc_stack.ss_sp + MIB);
  GC_call_with_alloc_lock(switch_bottom, own.mem_base);
}
