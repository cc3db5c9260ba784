// A thread is halted after each instruction of its calls. There a collection loses none of its blocks, a leak check
// finds none, the heap is sound, and in a forked child a thread that takes over its cache is given no block twice.
// options: markers=1
// timeout: 300
#include "collector.h"
#include "manual.h"
#include "scenario.h"
#include <sys/auxv.h>

enum { SIZE = 48, BLOCKS = 200 };
static int steps, halts, halts_seen, is_finished;
// Each holds the only pointer to a block, until that is handed to the library.
static void *own[3], *foreign[4];

// In a slow path the other thread may be waiting for a lock. This one then goes on until that has caught up.
static void on_step(int signal_number UNUSED, siginfo_t *info, void *context UNUSED) {
  steps++;
  // The kernel's code for reading the clock starts over if the clock has ticked meanwhile.
  int is_in_clock = (uintptr_t)info->si_addr - getauxval(AT_SYSINFO_EHDR) < 16 * KIB;
  if (is_in_clock || LOAD(halts_seen) < halts) return;
  int halt = INCREMENT(halts);
  for (long start = clock_ms(CLOCK_MONOTONIC); LOAD(halts_seen) < halt && clock_ms(CLOCK_MONOTONIC) < start + 50;)
    usleep(20);
}

static NOINLINE void toggle_stepping(void) {
#ifdef __x86_64__
  __asm__ volatile("pushfq; xorq $0x100, (%%rsp); popfq" ::: "cc", "memory");
#else
  errno = ENOTSUP;
  skip("only x86-64 lets a thread step itself");
#endif
}

static NOINLINE void fill(void **slots, size_t count, size_t size) {
  for (size_t i = 0; i < count; i++) slots[i] = need(size);
}

// Between them, the calls take from the just-freed hunks and from a bitmap, and free to both and to another thread.
static void use_fast_paths(int is_stepped) {
  static void *many[BLOCKS];
  fill(many, BLOCKS, 2 * SIZE);
  fill(own, COUNT(own), 2 * SIZE);
  for (int i = 0; i < BLOCKS; i++) free(EXCHANGE(many[i], NULL));
  scrub();
  if (is_stepped) toggle_stepping();
  void **first = malloc(SIZE), **second = calloc(1, SIZE), **third = is_stepped ? malloc(SIZE) : NULL;
  *first = stamped(1);
  free(second);
  free(third);
  free(EXCHANGE(own[0], NULL));
  free(realloc(EXCHANGE(own[1], NULL), 2 * SIZE - 1));
  free(realloc(EXCHANGE(own[2], NULL), SIZE / 2));
  free(EXCHANGE(foreign[is_stepped], NULL));
  free(realloc(EXCHANGE(foreign[2 + is_stepped], NULL), 4 * SIZE - 1));
  first = realloc(first, 2 * SIZE);
  void *kept = stamped(2);
  if (is_stepped) toggle_stepping();
  CHECK(intact(*first, 1) && intact(kept, 2));
  free(first);
}

static void use_slow_paths(int is_stepped) {
  if (is_stepped) toggle_stepping();
  CHECK(posix_memalign(own, 256, SIZE) == 0);
  own[1] = realloc(EXCHANGE(own[0], NULL), 300 * KIB);
  own[2] = realloc(EXCHANGE(own[1], NULL), SIZE);
  free(EXCHANGE(own[2], NULL));
  void *kept = gc_realloc(stamped(1), 4 * SIZE);
  gc_free(stamped(2));
  if (is_stepped) toggle_stepping();
  CHECK(intact(kept, 1));
}

static void *be_stepped(void *calls) {
  ((void (*)(int))calls)(0);
  ((void (*)(int))calls)(1);
  STORE(is_finished, 1);
  return NULL;
}

static void *take_over(void *unused) {
  static int *blocks[BLOCKS];
  for (size_t size = SIZE; size <= 2 * SIZE; size += SIZE) {
    for (int i = 0; i < BLOCKS; i++) *(blocks[i] = (int *)need(size)) = i;
    for (int i = 0; i < BLOCKS; i++) CHECKF(*blocks[i] == i, "a block was handed out twice");
    for (int i = 0; i < BLOCKS; i++) free(blocks[i]);
  }
  return unused;
}

static void step_through(void (*calls)(int)) {
  deadline(120);
  CHECK(sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL) == 0);
  fill(foreign, COUNT(foreign), 4 * SIZE);
  scrub();
  pthread_t thread = start_thread(be_stepped, (uintptr_t)calls);
  while (!LOAD(is_finished)) {
    int halt = LOAD(halts);
    if (halt == halts_seen) {
      usleep(20);
      continue;
    }
    gc_collect();
    CHECKF(gc_heap_verify(NULL) == 0 && gc_check_leaks() == 0, "after instruction %d", halt);
    pid_t child = fork();
    if (child == 0) {
      join_thread(start_thread(take_over, 0));
      _exit(gc_heap_verify(NULL));
    }
    CHECKF(wait_for_child(child) == 0, "in a child forked after instruction %d", halt);
    STORE(halts_seen, halt);
  }
  join_thread(thread);
  CHECKF(steps > 300 && halts > 0, "only %d instructions", steps);
}

SCENARIO(fast_paths) { step_through(use_fast_paths); }
SCENARIO(slow_paths) { step_through(use_slow_paths); }
SCENARIO_WITH(fast_paths_with_stacks, "stacks=all") { step_through(use_fast_paths); }
SCENARIO_WITH(slow_paths_with_stacks, "stacks=all") { step_through(use_slow_paths); }
SCENARIO_WITH(fast_paths_with_samples, "stacks=sample") { step_through(use_fast_paths); }
