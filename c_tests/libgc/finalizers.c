// Finalizers run when and in the order that gc.h says, and links disappear around them.
#include "libgc.h"
#include <gc/javaxfc.h>
#include <setjmp.h>

typedef void registrar(void *, GC_finalization_proc, void *, GC_finalization_proc *, void **);

static registrar *enrol = GC_register_finalizer;
static int runs[3], warnings, notices;

static void count(void *block UNUSED, void *counter) { ++*(int *)counter; }
static void count_warning(char *format UNUSED, GC_word argument UNUSED) { warnings++; }
static void count_notice(void) { notices++; }

static void **finalizable(registrar *how, int counter, void *referent) {
  void **block = GC_malloc(32);
  block[1] = referent;
  how(block, count, &runs[counter], NULL, NULL);
  return block;
}

static void single(int i UNUSED) { finalizable(enrol, 0, NULL); }
static void pair(int i UNUSED) { finalizable(enrol, 0, finalizable(enrol, 1, NULL)); }

static void loop(int i UNUSED) {
  void **block = finalizable(enrol, 0, finalizable(enrol, 1, NULL));
  block[2] = &block[3];
}

SCENARIO(a_finalizer_runs_once_and_only_for_a_dead_block) {
  void *volatile kept = finalizable(enrol, 1, NULL);
  repeat(single);
  for (int i = 0; i < 3; i++) collect();
  CHECK(runs[0] >= MOST && runs[0] <= MANY && runs[1] == 0 && kept);
}

SCENARIO(finalizers_run_inside_allocation) {
  repeat(single);
  make_garbage(32 * MIB);
  CHECK(runs[0] >= MOST);
}

SCENARIO(on_demand_they_wait_and_the_client_is_notified_once) {
  GC_set_finalize_on_demand(1);
  GC_set_finalizer_notifier(count_notice);
  repeat(single);
  collect();
  GC_disable();
  make_garbage(MIB);
  GC_enable();
  CHECK(notices == 1 && runs[0] == 0 && GC_should_invoke_finalizers());
  collect();
  int ran = GC_invoke_finalizers();
  CHECK(ran >= MOST && ran == runs[0] && !GC_should_invoke_finalizers());
}

static void notice_and_allocate(void) {
  static int depth;
  CHECK(++depth == 1 && GC_malloc(8));
  depth--, notices++;
}

SCENARIO_WITH(a_notifier_whose_allocation_collects_is_not_called_again, "collect_every=1") {
  GC_set_finalize_on_demand(1);
  repeat(single);
  GC_set_finalizer_notifier(notice_and_allocate);
  collect();
  CHECK(notices > 0);
}

SCENARIO(registering_returns_the_old_finalizer_and_null_removes_it) {
  GC_finalization_proc old = count;
  void *data = runs, *block = GC_malloc(8);
  GC_register_finalizer(block, count, &runs[1], &old, &data);
  CHECK(!old && !data);
  GC_register_finalizer_no_order(block, NULL, NULL, &old, &data);
  CHECK(old == count && data == &runs[1]);
  GC_register_finalizer(runs, count, runs, &old, &data);  // not in the heap
  CHECK(!old && !data);
  GC_finalize_all();
  CHECK(runs[0] + runs[1] == 0);
}

SCENARIO(an_ordered_finalizer_waits_for_its_referrer) {
  repeat(pair);
  collect();
  CHECK(runs[0] >= MOST && runs[1] == 0);
  collect();
  CHECK(runs[1] >= MOST);
}

SCENARIO(unordered_finalizers_do_not_wait) {
  enrol = GC_register_finalizer_no_order;
  repeat(loop);
  collect();
  CHECK(runs[0] >= MOST && runs[1] >= MOST);
}

SCENARIO(an_ordered_cycle_is_never_finalized_and_draws_a_warning) {
  GC_set_warn_proc(count_warning);
  repeat(loop);
  for (int i = 0; i < 3; i++) collect();
  CHECK(runs[0] + runs[1] == 0 && warnings > 0 && GC_get_warn_proc() == count_warning);
  GC_finalize_all();
  CHECK(runs[0] == MANY && runs[1] == MANY);
}

SCENARIO(ignore_self_ignores_only_pointers_to_itself) {
  enrol = GC_register_finalizer_ignore_self;
  repeat(loop);
  collect();
  CHECK(runs[0] >= MOST && runs[1] == 0);
  collect();
  CHECK(runs[1] >= MOST);
}

static void guarded_resource(int i UNUSED) {
  finalizable(GC_register_finalizer_no_order, 0, finalizable(GC_register_finalizer_unreachable, 1, NULL));
  finalizable(GC_register_finalizer_unreachable, 2, NULL);
}

SCENARIO(an_unreachable_finalizer_waits_even_for_unordered_ones) {
  GC_set_java_finalization(1);
  repeat(guarded_resource);
  collect();
  CHECK(runs[0] >= MOST && runs[1] == 0 && runs[2] >= MOST);
  collect();
  CHECK(runs[1] >= MOST);
}

static jmp_buf escape;

static void leave_by_longjmp(void *block UNUSED, void *data UNUSED) {
  if (!runs[2]++) longjmp(escape, 1);
}

static void escaping(int i UNUSED) { GC_register_finalizer(GC_malloc(8), leave_by_longjmp, NULL, NULL, NULL); }

static NOINLINE void make_garbage_further_down(void) {
  char pad[4096];
  make_garbage(32 * MIB);
  opaque_pointer(pad);
}

SCENARIO(finalizers_go_on_after_one_has_left_by_longjmp) {
  repeat(escaping);
  if (!setjmp(escape)) collect();
  make_garbage_further_down();
  CHECK(runs[2] >= MOST);
}

static void *revived[MANY];

static void revive(void *block, void *data) {
  make_garbage(64 * KIB);
  CHECK(strcmp(data, "data") == 0 && strcmp(((char **)block)[1], "referent") == 0);
  revived[runs[0]++] = block;
}

static GC_word long_links[MANY];

static void phoenix(int i) {
  char **block = watch(i, GC_malloc(32));
  block[1] = GC_strdup("referent");
  long_links[i] = 1;
  CHECK(GC_register_long_link((void **)&long_links[i], block) == GC_SUCCESS);
  GC_register_finalizer_no_order(block, revive, GC_strdup("data"), NULL, NULL);
}

static int long_links_left(void) {
  int left = 0;
  for (int i = 0; i < MANY; i++) left += long_links[i];
  return left;
}

SCENARIO(short_links_clear_before_a_finalizer_and_long_ones_after_it) {
  repeat(phoenix);
  CHECK(deaths() >= MOST && runs[0] >= MOST);
  collect();
  CHECK(long_links_left() == MANY);
  memset(opaque_pointer(revived), 0, sizeof revived);
  collect();
  CHECK(long_links_left() <= MANY - MOST);
}

static void broken_loop(int i UNUSED) {
  void **block = finalizable(enrol, 0, NULL);
  block[2] = block;
  CHECK(GC_register_disappearing_link(&block[2]) == GC_SUCCESS);
}

SCENARIO(a_disappearing_link_breaks_a_cycle) {
  repeat(broken_loop);
  collect();
  CHECK(runs[0] >= MOST);
}

SCENARIO(links_are_registered_moved_and_unregistered) {
  static void *first, *second, *third;
  void *block = GC_malloc(8);
  CHECK(GC_general_register_disappearing_link(&first, block) == GC_SUCCESS);
  CHECK(GC_general_register_disappearing_link(&first, block) == GC_DUPLICATE);
  CHECK(GC_general_register_disappearing_link(&second, block) == GC_SUCCESS);
  CHECK(GC_move_disappearing_link(&first, &first) == GC_SUCCESS);
  CHECK(GC_move_disappearing_link(&first, &second) == GC_DUPLICATE);
  CHECK(GC_move_disappearing_link(&first, &third) == GC_SUCCESS);
  CHECK(GC_move_disappearing_link(&first, &third) == GC_NOT_FOUND);
  CHECK(!GC_unregister_disappearing_link(&first) && !GC_unregister_long_link(&third));
  CHECK(GC_unregister_disappearing_link(&third) == 1 && GC_unregister_disappearing_link(&third) == 0);
}

static void *volatile targets[MANY];

static void link_in_garbage(int i) {
  targets[i] = watched(i);
  CHECK(GC_general_register_disappearing_link(GC_malloc_atomic(200), targets[i]) == GC_SUCCESS);
}

SCENARIO(a_link_goes_with_the_block_that_holds_it) {
  static void *reusers[20 * MANY];
  repeat(link_in_garbage);
  CHECK(deaths() == 0);
  for (size_t i = 0; i < COUNT(reusers); i++) reusers[i] = memset(GC_malloc_atomic(200), 0x22, 200);
  for (int i = 0; i < MANY; i++) targets[i] = NULL;
  CHECK(deaths() >= MOST);
  for (size_t i = 0; i < COUNT(reusers); i++) CHECK(all_bytes(reusers[i], 200, 0x22));
}
