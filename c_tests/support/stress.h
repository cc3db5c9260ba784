// Threads that repeat some work while the calling thread stops them as often as it can.
#pragma once
#include "cells.h"

// Builds a list with a payload in each cell, and checks it.
static NOINLINE UNUSED void build_and_check(int length) {
  struct cell *list = NULL;
  for (int i = length - 1; i >= 0; i--) {
    list = new_cell(NULL, list, i);
    list->other = stamped(i);
  }
  check_list(list, length);
  for (; list; list = list->next) CHECK(intact(list->other, list->id));
}

typedef void (*stress_fn)(uint64_t *random_state);
static struct stressor {
  pthread_t thread;
  stress_fn work;
  int rounds;
} stressors[8];
static int stress_over;

static inline void *repeat_work(void *argument) {
  struct stressor *self = argument;
  for (uint64_t state = self - stressors; !LOAD(stress_over); INCREMENT(self->rounds)) self->work(&state);
  return NULL;
}

// The clock only bounds the effort. STRESS_MS raises it, for a soak run of one scenario.
static inline void stress(size_t count, const stress_fn *work) {
  const char *effort = getenv("STRESS_MS");
  long end = clock_ms(CLOCK_MONOTONIC) + (effort ? atol(effort) : 400);
  for (size_t i = 0; i < count; i++) {
    stressors[i].work = work[i];
    stressors[i].thread = start_thread(repeat_work, address(&stressors[i]));
  }
  uint64_t before = collection_count(NULL), stops = 0;
  // A thread that inhibits collections may be kept waiting for a processor all that time.
  for (; stops < 20 || clock_ms(CLOCK_MONOTONIC) < end || collection_count(NULL) == before; stops++) {
    if (stops % 8 == 7)
      gc_pack();
    else
      gc_collect();
    if (stops % 4 == 0) usleep(50);
  }
  for (size_t i = 0; i < count; i++) await(&stressors[i].rounds, 1);
  STORE(stress_over, 1);
  for (size_t i = 0; i < count; i++) join_thread(stressors[i].thread);
  collect_checked();
  CHECK(gc_heap_verify(NULL) == 0);
}

#define STRESS(...) stress(COUNT(((stress_fn[]){__VA_ARGS__})), (stress_fn[]){__VA_ARGS__})
