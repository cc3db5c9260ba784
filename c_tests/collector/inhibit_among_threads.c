// One thread's gc_inhibit holds off the others' collections and checks, but only for as long as its update lasts.
#include "cells.h"
#include "garbage.h"
#include "scenario.h"
#include <sched.h>

static int is_updating, traces, is_asking;

static void trace(gc_visitor *visitor UNUSED, void *block UNUSED, void *context UNUSED) {
  CHECKF(!LOAD(is_updating), "a trace callback ran during an update");
  INCREMENT(traces);
}

static void *ask(void *request) {
  STORE(is_asking, 1);
  ((void (*)(void))request)();
  return NULL;
}

static void ask_during_an_update(void (*request)(void)) {
  static void *volatile root;
  CHECK(root = gc_alloc_typed(register_type((gc_type_info){.name = "record", .trace = trace}), 32));
  gc_inhibit();
  STORE(is_updating, 1);
  pthread_t thread = start_thread(ask, (uintptr_t)request);
  await(&is_asking, 1);
  usleep(500 * 1000);  // the update
  STORE(is_updating, 0);
  gc_allow();
  join_thread(thread);
  request();
  CHECKF(traces > 0, "the request is refused after the update too");
}

static void collect(void) { gc_collect(); }
static void check_leaks(void) { gc_check_leaks(); }
static void audit(void) { gc_heap_audit(NULL, 0, NULL, NULL); }

SCENARIO(a_collection_sees_no_update) { ask_during_an_update(collect); }
SCENARIO(a_leak_check_sees_no_update) { ask_during_an_update(check_leaks); }
SCENARIO(an_audit_sees_no_update) { ask_during_an_update(audit); }

enum { GARBAGE = 400 * MIB, SIZE = 256, PEAK_MIB = 48 };

// Each block is allocated outside the two calls, and filled between them.
static void *update_briefly(void *bytes) {
  for (size_t i = 0; i < (size_t)bytes / SIZE; i++) {
    volatile size_t *block = gc_alloc(SIZE);
    CHECK(block);
    gc_inhibit();
    for (size_t word = 0; word < SIZE / sizeof *block; word++) block[word] = word;
    if (i % 256 == 0) sched_yield();  // as when a thread is preempted, which would be left to chance
    gc_allow();
  }
  return NULL;
}

SCENARIO(threads_that_take_turns_do_not_starve_collection) {
  pthread_t threads[8];
  for (size_t i = 0; i < COUNT(threads); i++) threads[i] = start_thread(update_briefly, GARBAGE / COUNT(threads));
  for (size_t i = 0; i < COUNT(threads); i++) join_thread(threads[i]);
  expect_peak_mib(PEAK_MIB);
}

static int has_forked;

static void *update_across_the_fork(void *unused) {
  gc_inhibit();
  STORE(is_updating, 1);
  await(&has_forked, 1);
  gc_allow();
  return unused;
}

SCENARIO(a_child_does_not_inherit_another_threads_inhibition) {
  pthread_t thread = start_thread(update_across_the_fork, 0);
  await(&is_updating, 1);
  pid_t child = fork();
  if (child == 0) {
    update_briefly((void *)GARBAGE);
    expect_peak_mib(PEAK_MIB);
    _exit(0);
  }
  STORE(has_forked, 1);
  join_thread(thread);
  CHECK(wait_for_child(child) == 0);
}

static void allocate_only_inside(void *unused UNUSED) {
  for (size_t i = 0; i < 100 * MIB / 256; i++) {
    gc_inhibit();
    CHECK(gc_alloc_leaf(256));
    gc_allow();
  }
  CHECK(collection_count(NULL) == 0);
}

static void allocate_in_one_long_inhibition(void *unused UNUSED) {
  gc_inhibit();
  make_garbage(100 * MIB, 256);
  gc_allow();
}

SCENARIO(a_program_that_only_allocates_inside_is_told_once_and_never_collects) {
  const struct outcome *outcome = in_child(allocate_only_inside, NULL);
  CHECKF(outcome->status == 0 && count_of(outcome->output, "gc_inhibit") == 1, "it printed: %s", outcome->output);
  outcome = in_child(allocate_in_one_long_inhibition, NULL);
  CHECKF(outcome->status == 0 && !*outcome->output, "it printed: %s", outcome->output);
}

// The small block's bin would be refilled only once in a few hundred MiB.
SCENARIO(a_rare_allocation_outside_is_enough) {
  for (int i = 0; i < 4000; i++) {
    gc_inhibit();
    make_garbage(100 * KIB, 100 * KIB);
    gc_allow();
    CHECK(gc_alloc(16));
  }
  expect_peak_mib(16);
}
