// The child of fork may use every function, although its markers and the other threads are gone.
#include "cells.h"
#include "holder.h"
#include "measure.h"
#include "scenario.h"

static struct cell *list, *private_list;
static gc_heap *heap;

static void use_everything(void *generations) {
  collect_checked();
  gc_pack();
  gc_heap_pack(heap);
  check_list(list, 50000);
  check_list(private_list, 1000);
  holders_waiting = holders_released = 0;
  pthread_t thread = start_thread(holder_thread, 0);
  collect_beside_holders(1);
  join_thread(thread);
  CHECK(gc_heap_verify(NULL) == 0 && gc_heap_verify(heap) == 0);
  if (!generations) return;
  pid_t child = fork();
  if (child == 0) use_everything((void *)((uintptr_t)generations - 1)), _exit(0);
  CHECK(wait_for_child(child) == 0);
}

static void *fork_from_here(void *unused) {
  heap = heap_rooted_at(&private_list, 0);
  private_list = sparse_list(heap, 1000, 10);
  list = sparse_list(NULL, 50000, 4);
  collect_checked();
  use_everything((void *)2);
  check_list(list, 50000);
  return unused;
}

SCENARIO(from_the_main_thread) { fork_from_here(NULL); }
SCENARIO(from_another_thread) { join_thread(start_thread(fork_from_here, 0)); }

static void collect_and_succeed(void *unused UNUSED) {
  hold_during(collect_checked);
  CHECK(gc_heap_verify(NULL) == 0);
}

SCENARIO(before_any_other_call) {
  CHECKF(in_child(collect_and_succeed, NULL)->status == 0, "%s", last_outcome->output);
}

SCENARIO(beside_threads_that_hold_blocks) {
  for (int i = 0; i < 4; i++) start_thread(holder_thread, 0);
  await(&holders_waiting, 4);
  CHECKF(in_child(collect_and_succeed, NULL)->status == 0, "%s", last_outcome->output);
  collect_beside_holders(4);
  await(&holders_finished, 4);
}
