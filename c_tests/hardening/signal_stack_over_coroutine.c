// A handler on a signal stack may have interrupted a coroutine, whose stack is then a root still.
#include "collector.h"
#include "coroutine.h"
#include "scenario.h"

static void (*in_handler)(void);
static int step;

static void on_signal(int signal_number UNUSED) { in_handler(); }

static void hold_blocks(void) {
  void *volatile slots[100];
  stamp_into(slots, NULL, COUNT(slots), 0);
  CHECK(raise(SIGUSR1) == 0 && all_intact(slots, COUNT(slots), 0));
}

static void *run_on_three_stacks(void *argument UNUSED) {
  CHECK(sigaltstack(&(stack_t){.ss_sp = map_memory(MIB), .ss_size = MIB}, NULL) == 0);
  CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL) == 0);
  on_coroutine(hold_blocks, 256 * KIB);
  return NULL;
}

SCENARIO(the_handler_collects) {
  in_handler = collect_checked;
  run_on_three_stacks(NULL);
}

static void wait_for_collection(void) {
  STORE(step, 1);
  await(&step, 2);
}

SCENARIO(another_thread_collects) {
  in_handler = wait_for_collection;
  pthread_t thread = start_thread(run_on_three_stacks, 0);
  await(&step, 1);
  collect_checked();
  STORE(step, 2);
  join_thread(thread);
}
