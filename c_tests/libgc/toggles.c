// A toggle reference is as strong as its callback last said.
#include "libgc.h"

static GC_ToggleRefStatus answer;
static int questions;

static GC_ToggleRefStatus decide(void *block) {
  CHECK(*(int *)block == 12345);
  questions++;
  return answer;
}

// What is watched is a block that the toggled one refers to.
static void toggled(int i) {
  void **block = GC_malloc(24);
  *(int *)block = 12345;
  block[1] = watched(i);
  CHECK(GC_toggleref_add(block, i % 2) == GC_SUCCESS);
}

static void start(void) {
  GC_INIT();
  GC_set_toggleref_func(decide);
  CHECK(GC_get_toggleref_func() == decide);
  answer = GC_TOGGLE_REF_STRONG;
  repeat(toggled);
  questions = 0;
  CHECK(deaths() == 0 && deaths() == 0 && questions == 2 * MANY);
}

SCENARIO(a_weak_one_ends_with_its_block) {
  start();
  answer = GC_TOGGLE_REF_WEAK;
  CHECK(deaths() >= MOST);
  questions = 0;
  collect();
  CHECK(questions <= MANY - MOST);
}

SCENARIO(a_dropped_one_is_forgotten) {
  start();
  answer = GC_TOGGLE_REF_DROP;
  CHECK(deaths() >= MOST);
  questions = 0;
  collect();
  CHECK(questions == 0);
}

SCENARIO(with_no_callback_nothing_is_added) {
  GC_INIT();
  repeat(toggled);
  CHECK(deaths() >= MOST);
}

static void answer_nonsense(void *unused UNUSED) {
  start();
  answer = 7;
  collect();
}

SCENARIO(a_status_that_is_none_aborts) { CHECK(aborted(in_child(answer_nonsense, NULL))); }
