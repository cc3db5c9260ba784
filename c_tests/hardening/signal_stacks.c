// The stack that a handler interrupted is a root still, wherever the signal stack lies, and also when SS_AUTODISARM
// has made the kernel forget it.
#include "collector.h"
#include "coroutine.h"
#include "scenario.h"

#define AUTODISARM INT_MIN

enum { STACK = 256 * KIB };
static void (*interrupted)(void), (*in_handler)(void), (*collect)(void);
static int stack_flags, depth, step;

static void on_signal(int signal_number UNUSED) { in_handler(); }

static void handle_on(void *stack) {
  if (sigaltstack(&(stack_t){.ss_sp = stack, .ss_flags = stack_flags, .ss_size = STACK}, NULL) != 0 && stack_flags)
    skip("SS_AUTODISARM is refused");
  struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_ONSTACK | SA_NODEFER};
  CHECK(sigaction(SIGUSR1, &action, NULL) == 0);
}

// No neighbour shares its mapping, so finding one stack finds no other.
static void *lone_stack(void) {
  char *mapping = map_memory(3 * STACK);
  CHECK(mprotect(mapping, STACK, PROT_NONE) == 0 && mprotect(mapping + 2 * STACK, STACK, PROT_NONE) == 0);
  return mapping + STACK;
}

static NOINLINE void hold_blocks(void) {
  void *volatile slots[100];
  uint64_t first = 100 * depth++;
  stamp_into(slots, NULL, COUNT(slots), first);
  CHECK(raise(SIGUSR1) == 0 && all_intact(slots, COUNT(slots), first));
  depth--;
}

static void hold_blocks_on_a_coroutine(void) { on_coroutine(hold_blocks, STACK); }

static void *with_a_mapped_stack(void *argument UNUSED) {
  handle_on(lone_stack());
  interrupted();
  return NULL;
}

static void *with_a_stack_from_malloc(void *argument UNUSED) {
  static void *volatile stack;
  handle_on(stack = malloc(STACK));
  interrupted();
  return NULL;
}

static void *with_a_stack_in_a_frame(void *argument UNUSED) {
  char stack[STACK];
  handle_on(stack);
  interrupted();
  CHECK(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0);
  return NULL;
}

static void wait_for_collection(void) {
  STORE(step, 1);
  await(&step, 2);
}

// First the handler collects, and then another thread does.
static void check(void *(*body)(void *), int flags, void (*code)(void), void (*handler)(void)) {
  stack_flags = flags, interrupted = code, in_handler = handler;
  collect = collect_checked;
  body(NULL);
  collect = wait_for_collection;
  pthread_t thread = start_thread(body, 0);
  await(&step, 1);
  collect_checked();
  STORE(step, 2);
  join_thread(thread);
}

static void collect_here(void) { collect(); }

SCENARIO(over_a_coroutine) { check(with_a_mapped_stack, 0, hold_blocks_on_a_coroutine, collect_here); }
SCENARIO(in_a_frame) { check(with_a_stack_in_a_frame, 0, hold_blocks, collect_here); }
SCENARIO(disarmed) { check(with_a_mapped_stack, AUTODISARM, hold_blocks, collect_here); }
SCENARIO(disarmed_in_a_frame) { check(with_a_stack_in_a_frame, AUTODISARM, hold_blocks, collect_here); }
SCENARIO(disarmed_over_a_coroutine) {
  check(with_a_mapped_stack, AUTODISARM, hold_blocks_on_a_coroutine, collect_here);
}
SCENARIO(disarmed_in_a_frame_over_a_coroutine) {
  check(with_a_stack_in_a_frame, AUTODISARM, hold_blocks_on_a_coroutine, collect_here);
}

// Like any stack that no thread is on, the signal stack is then a root only as a block from malloc.
static void switch_away(void) {
  void *volatile slots[100];
  stamp_into(slots, NULL, COUNT(slots), 5000);
  on_coroutine(collect, STACK);
  CHECK(all_intact(slots, COUNT(slots), 5000));
}

SCENARIO(disarmed_and_left) { check(with_a_stack_from_malloc, AUTODISARM, hold_blocks, switch_away); }

static int deepest;

static void arm_another(void) {
  if (depth == deepest) return collect();
  handle_on(lone_stack());
  hold_blocks();
}

SCENARIO(one_over_another) {
  deepest = 3;
  check(with_a_mapped_stack, AUTODISARM, hold_blocks_on_a_coroutine, arm_another);
}

static void try_to_collect(void) { CHECK(gc_collect() == 0); }

static void nest_deeply(void *argument UNUSED) {
  deepest = 20, stack_flags = AUTODISARM, interrupted = hold_blocks, in_handler = arm_another, collect = try_to_collect;
  with_a_mapped_stack(NULL);
}

SCENARIO(too_many_to_follow) {
  const struct outcome *outcome = in_child_or_skip(nest_deeply, NULL);
  CHECKF(outcome->status == 0 && strstr(outcome->output, "signal stacks"), "it printed: %s", outcome->output);
}
