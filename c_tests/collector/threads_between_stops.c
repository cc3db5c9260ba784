// With more threads than processors, many are still parked from one stop when the next begins.
#include "collector.h"
#include "scenario.h"
#include <sched.h>

enum { THREADS = 16, HELD = 20 };
static int started, is_over, rounds[THREADS];

static void *renew_blocks(void *argument) {
  uintptr_t number = address(argument);
  void *volatile held[HELD];
  INCREMENT(started);
  while (!LOAD(is_over)) {
    stamp_into(held, NULL, HELD, number * HELD);
    for (int i = 0; i < 100; i++) CHECK(all_intact(held, HELD, number * HELD));
    INCREMENT(rounds[number]);
  }
  return NULL;
}

static void beside_a_crowd(void (*work)(void)) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
  pthread_t threads[THREADS];
  started = 0;
  for (int i = 0; i < THREADS; i++) threads[i] = start_thread(renew_blocks, i);
  await(&started, THREADS);
  work();
  STORE(is_over, 1);
  for (int i = 0; i < THREADS; i++) join_thread(threads[i]);
  CHECK(gc_heap_verify(NULL) == 0);
}

// Gives the processor to any thread that was woken after the last stop, and has not run yet.
static void check_that_all_stand_still(gc_visitor *visitor UNUSED, void *context UNUSED) {
  int before[THREADS];
  for (int i = 0; i < THREADS; i++) before[i] = LOAD(rounds[i]);
  usleep(200);
  for (int i = 0; i < THREADS; i++) CHECK(LOAD(rounds[i]) == before[i]);
}

static void collect_until_each_has_gone_on(void) {
  CHECK(gc_add_root_callback(check_that_all_stand_still, NULL) == 0);
  for (int i = 0; i < THREADS; i++)
    for (int before = LOAD(rounds[i]); LOAD(rounds[i]) < before + 2;) gc_collect();
  for (int i = 0; i < 5; i++) collect_checked();
}

SCENARIO(none_starves_or_loses_a_block) { beside_a_crowd(collect_until_each_has_gone_on); }

// The child's threads get the stacks on which the parent's were parked.
static void fork_at_once(void) {
  for (int i = 0; i < 3; i++) {
    gc_collect();
    pid_t child = fork();
    if (child == 0) {
      deadline(10);
      beside_a_crowd(collect_checked);
      _exit(0);
    }
    CHECK(wait_for_child(child) == 0);
  }
}

SCENARIO(a_child_has_none_of_them) { beside_a_crowd(fork_at_once); }

// It shares the heap with threads that it cannot stop.
static void collect_in_a_vfork_child(void) {
  int log = memfd_create("output", 0);
  char output[200] = "";
  gc_collect();
  pid_t child = vfork();
  if (child == 0) _exit(dup2(log, STDERR_FILENO) < 0 || gc_collect() != 0);
  CHECK(wait_for_child(child) == 0 && pread(log, output, sizeof output - 1, 0) > 0);
  CHECKF(strstr(output, "a child of vfork"), "%s", output);
  collect_checked();
}

SCENARIO(a_vfork_child_is_refused) { beside_a_crowd(collect_in_a_vfork_child); }
