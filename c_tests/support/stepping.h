// Halts a thread after each instruction of some calls, so that another can act there.
//
// A halt lasts until the actions are done, however slow the machine is. The exception is a slow path, where an action
// waits for the halted thread to release a lock or to park. That thread then goes on for as long as it is waited for.
#pragma once
#include "check.h"
#include <sys/auxv.h>
#include <sys/syscall.h>

// What is done at a halt. It must fail the test if the library refuses.
typedef void action(int halt);

static int halts, actions_per_halt, actions_done, is_finished;
static int actor_system_call;  // the file in /proc that names the call in which the acting thread sleeps

static int is_actor_on_a_futex(void) {
  char text[16] = "";
  CHECK(pread(actor_system_call, text, sizeof text - 1, 0) > 0);
  return atoi(text) == SYS_futex;
}

// The library also sleeps on a futex between two stops, but not for this many polls.
static int is_waited_for(int action_number) {
  enum { POLLS = 100 };
  static int polled_action, polls;
  if (polled_action != action_number) polled_action = action_number, polls = 0;
  return is_actor_on_a_futex() && ++polls > POLLS && LOAD(actions_done) == action_number;
}

// `rep stosb` traps after every byte, so that clearing a page would take longer than a stop waits. This stores all the
// bytes but the last.
static void hasten_string_store(ucontext_t *context UNUSED) {
#ifdef __x86_64__
  greg_t *registers = context->uc_mcontext.gregs;
  const unsigned char *code = (void *)registers[REG_RIP];
  if (code[0] != 0xf3 || code[1] != 0xaa) return;
  for (; registers[REG_RCX] > 1; registers[REG_RCX]--) *(char *)registers[REG_RDI]++ = registers[REG_RAX];
#endif
}

static void on_step(int signal_number UNUSED, siginfo_t *info, void *context) {
  // The kernel's code for reading the clock starts over if the clock has ticked meanwhile.
  if ((uintptr_t)info->si_addr - getauxval(AT_SYSINFO_EHDR) < 16 * KIB) return;
  hasten_string_store(context);
  int saved_errno = errno;
  if (LOAD(actions_done) == halts * actions_per_halt) INCREMENT(halts);
  for (int done; (done = LOAD(actions_done)) < halts * actions_per_halt && !is_waited_for(done);) usleep(50);
  errno = saved_errno;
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

// Runs `calls(0)` to warm up and then `calls(1)`, which toggles stepping, on a new thread. At each halt this thread
// runs the `actions`, which end with NULL. Each may stop the world once.
static void step_through(void (*calls)(int is_stepped), action *const actions[]) {
  enum { FEWEST_HALTS = 300 };
  while (actions[actions_per_halt]) actions_per_halt++;
  actor_system_call = open("/proc/thread-self/syscall", O_RDONLY);
  if (actor_system_call < 0) skip("/proc does not say what a thread waits for");
  CHECK(sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL) == 0);
  pthread_t thread = start_thread(be_stepped, (uintptr_t)calls);
  while (!LOAD(is_finished)) {
    if (actions_done == LOAD(halts) * actions_per_halt) {
      usleep(20);
      continue;
    }
    deadline(60);
    actions[actions_done % actions_per_halt](1 + actions_done / actions_per_halt);
    INCREMENT(actions_done);
  }
  join_thread(thread);
  CHECKF(halts >= FEWEST_HALTS, "only %d halts", halts);
  if (getenv("SHOW_MEASURES")) fprintf(stderr, "halts: %d, at least %d\n", halts, FEWEST_HALTS);
}
