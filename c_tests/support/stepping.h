// Halts a thread after each instruction of some calls, so that another can act there.
#pragma once
#include "check.h"
#include <sys/auxv.h>

static int steps, halts, halts_seen, is_finished;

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

static void *be_stepped(void *calls) {
  ((void (*)(int))calls)(0);
  ((void (*)(int))calls)(1);
  STORE(is_finished, 1);
  return NULL;
}

// Runs `calls(0)` to warm up and then `calls(1)`, which toggles stepping, on a new thread.
static void step_through(void (*calls)(int is_stepped), void (*at_halt)(int halt)) {
  deadline(120);
  CHECK(sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL) == 0);
  pthread_t thread = start_thread(be_stepped, (uintptr_t)calls);
  while (!LOAD(is_finished)) {
    int halt = LOAD(halts);
    if (halt == halts_seen) {
      usleep(20);
      continue;
    }
    at_halt(halt);
    STORE(halts_seen, halt);
  }
  join_thread(thread);
  CHECKF(steps > 300 && halts > 0, "only %d instructions", steps);
}
