// A thread that holds the only pointers to some blocks while it waits, in some awkward state, for another to collect.
#pragma once
#include "collector.h"

enum { HELD = 100 };
static int holders_waiting, holders_released, holders_finished;

static inline void wait_for_release(void) {
  INCREMENT(holders_waiting);
  await(&holders_released, 1);
}

// Keeps blocks on the current stack and in thread-local storage across a call of `wait`.
static NOINLINE UNUSED void hold_during(void (*wait)(void)) {
  static __thread void *volatile local[HELD];
  void *volatile stack[HELD];
  stamp_into(stack, NULL, HELD, 1000);
  stamp_into(local, NULL, HELD, 2000);
  wait();
  CHECK(all_intact(stack, HELD, 1000));
  CHECK(all_intact(local, HELD, 2000));
  INCREMENT(holders_finished);
}

static inline void hold(void) { hold_during(wait_for_release); }
static inline void *holder_thread(void *unused) { return hold(), unused; }

// Collects and packs once `count` holders wait, and then lets them go on.
static inline void collect_beside_holders(int count) {
  await(&holders_waiting, count);
  usleep(2000);  // time to get from announcing the wait into it
  for (int i = 0; i < 3; i++) collect_checked();
  gc_pack();
  collect_checked();
  STORE(holders_released, 1);
}
