// A collection stops every thread and finds its roots, however it was started and whatever it is doing.
#include "coroutine.h"
#include "holder.h"
#include "manual.h"
#include "scenario.h"
#include <poll.h>
#include <threads.h>

static void collect_beside(void *(*body)(void *)) {
  pthread_t thread = start_thread(body, 0);
  collect_beside_holders(1);
  join_thread(thread);
  CHECK(holders_finished > 0 && gc_heap_verify(NULL) == 0);
}

static sigset_t block_every_signal(void) {
  sigset_t all;
  sigfillset(&all);
  sigdelset(&all, SIGALRM);  // the scenario's time limit
  CHECK(pthread_sigmask(SIG_BLOCK, &all, NULL) == 0);
  return all;
}

SCENARIO(all_signals_blocked) {
  block_every_signal();
  collect_beside(holder_thread);
  sigset_t pending;
  CHECK(sigemptyset(&pending) == 0 && sigpending(&pending) == 0 && sigisemptyset(&pending));
}

static void wait_for_any_signal(void) {
  sigset_t all = block_every_signal();
  int number;
  INCREMENT(holders_waiting);
  CHECK(sigwait(&all, &number) == 0);
  CHECKF(number == SIGUSR1, "sigwait took signal %d", number);
}

static void *signal_waiter(void *unused) { return hold_during(wait_for_any_signal), unused; }

SCENARIO(in_sigwait) {
  pthread_t thread = start_thread(signal_waiter, 0);
  collect_beside_holders(1);
  CHECK(pthread_kill(thread, SIGUSR1) == 0);
  join_thread(thread);
}

static void unexpected(int number) { FAIL("the program's handler got signal %d", number); }

SCENARIO(with_a_handler_for_every_signal) {
  for (int number = 1; number <= SIGRTMAX; number++) signal(number, unexpected);
  collect_beside(holder_thread);
  for (int number = 1; number <= SIGRTMAX; number++) {
    struct sigaction action;
    if (number != SIGKILL && number != SIGSTOP && sigaction(number, NULL, &action) == 0)
      CHECK(action.sa_handler == unexpected);
  }
}

// The markers must not take a signal that every thread of the program has blocked.
SCENARIO(markers_take_no_signals) {
  void **wide = gc_alloc(200000 * sizeof *wide);
  for (int i = 0; i < 200000; i++) wide[i] = gc_alloc(16);
  collect_checked();
  sigset_t all = block_every_signal();
  int number;
  CHECK(kill(getpid(), SIGUSR1) == 0);
  usleep(20000);
  CHECK(sigwait(&all, &number) == 0 && number == SIGUSR1 && gc_base(wide[0]));
}

static void (*handler_body)(void);
static char *signal_stack;  // or NULL for a new mapping
static void run_handler_body(int number UNUSED) { handler_body(); }

// Blocks are held on both stacks.
static void on_signal_stack(void (*body)(void)) {
  void *volatile interrupted[HELD];
  stamp_into(interrupted, NULL, HELD, 3000);
  handler_body = body;
  stack_t stack = {.ss_sp = signal_stack ? signal_stack : map_memory(256 * KIB), .ss_size = 256 * KIB};
  struct sigaction action = {.sa_handler = run_handler_body, .sa_flags = SA_ONSTACK};
  sigfillset(&action.sa_mask);
  CHECK(sigaltstack(&stack, NULL) == 0 && sigaction(SIGUSR1, &action, NULL) == 0 && raise(SIGUSR1) == 0);
  CHECK(all_intact(interrupted, HELD, 3000));
}

static void *signal_stack_holder(void *unused) { return on_signal_stack(hold), unused; }
static void hold_and_collect(void) { hold_during(collect_checked); }

SCENARIO(stopped_on_a_signal_stack) { collect_beside(signal_stack_holder); }
SCENARIO(collecting_on_a_signal_stack) { on_signal_stack(hold_and_collect); }

// The kernel merges neighbouring mappings, so one may hold both stacks.
SCENARIO(with_a_signal_stack_just_above_its_own) {
  char *both = map_memory(MIB + 256 * KIB);
  signal_stack = both + MIB;
  pthread_attr_t attributes;
  pthread_t thread;
  CHECK(pthread_attr_init(&attributes) == 0 && pthread_attr_setstack(&attributes, both, MIB) == 0);
  CHECK(pthread_create(&thread, &attributes, signal_stack_holder, NULL) == 0);
  collect_beside_holders(1);
  join_thread(thread);
}

// The stop signal's handler may run on the signal stack, while the roots are on the ordinary one.
static void *holder_with_idle_signal_stack(void *unused) {
  CHECK(sigaltstack(&(stack_t){.ss_sp = map_memory(64 * KIB), .ss_size = 64 * KIB}, NULL) == 0);
  return holder_thread(unused);
}

SCENARIO(with_an_idle_signal_stack) { collect_beside(holder_with_idle_signal_stack); }

static void *coroutine_holder(void *unused) {
  void *volatile left_behind[HELD];
  stamp_into(left_behind, NULL, HELD, 3000);
  on_coroutine(hold, 64 * KIB);
  CHECK(all_intact(left_behind, HELD, 3000));
  return unused;
}

SCENARIO(stopped_on_a_coroutine) { collect_beside(coroutine_holder); }

static void *collector_thread(void *unused) { return collect_beside_holders(1), unused; }

SCENARIO(main_thread_stopped_on_a_coroutine) {
  pthread_t thread = start_thread(collector_thread, 0);
  coroutine_holder(NULL);
  join_thread(thread);
}

static void collect_beside_thread_on(void *stack, size_t size) {
  pthread_attr_t attributes;
  pthread_t thread;
  CHECK(pthread_attr_init(&attributes) == 0);
  CHECK((stack ? pthread_attr_setstack(&attributes, stack, size) : pthread_attr_setstacksize(&attributes, size)) == 0);
  gc_inhibit();  // so that only the main thread collects
  CHECK(pthread_create(&thread, &attributes, holder_thread, NULL) == 0);
  await(&holders_waiting, 1);
  gc_allow();
  collect_beside_holders(1);
  join_thread(thread);
}

SCENARIO(on_a_mapped_stack) { collect_beside_thread_on(map_memory(256 * KIB), 256 * KIB); }
SCENARIO(on_a_malloc_stack) { collect_beside_thread_on(need(256 * KIB), 256 * KIB); }
SCENARIO(on_a_small_stack) { collect_beside_thread_on(NULL, PTHREAD_STACK_MIN + 16 * KIB); }

static int c11_holder(void *unused UNUSED) { return hold(), 0; }
static void timer_holder(union sigval unused UNUSED) { hold(); }

SCENARIO(started_by_c11_and_by_a_timer) {
  thrd_t thread;
  timer_t timer;
  struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = timer_holder};
  CHECK(thrd_create(&thread, c11_holder, NULL) == thrd_success && timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
  CHECK(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1}, NULL) == 0);
  collect_beside_holders(2);
  await(&holders_finished, 2);
}

SCENARIO(hundreds_of_threads) {
  for (int i = 0; i < 300; i++) start_thread(holder_thread, 0);
  collect_beside_holders(300);
  await(&holders_finished, 300);
}

static void *volatile handed_over[HELD];

static void *take_without_calling_the_library(void *unused) {
  void *volatile stack[HELD];
  for (int i = 0; i < HELD; i++) stack[i] = handed_over[i], handed_over[i] = NULL;
  wait_for_release();
  CHECK(all_intact(stack, HELD, 0));
  INCREMENT(holders_finished);
  return unused;
}

SCENARIO(a_thread_that_never_allocated) {
  stamp_into(handed_over, NULL, HELD, 0);
  collect_beside(take_without_calling_the_library);
}

static void spin_with_errno_set(void) {
  errno = EDOM;
  INCREMENT(holders_waiting);
  while (!LOAD(holders_released)) CHECK(*(volatile int *)&errno == EDOM);
}

static void *spinner(void *unused) { return hold_during(spin_with_errno_set), unused; }

SCENARIO(a_stop_keeps_errno) { collect_beside(spinner); }

static void hold_in_destructor(void *value UNUSED) { hold(); }

static void *end_at_once(void *unused) {
  pthread_key_t key;
  CHECK(stamped(0) && pthread_key_create(&key, hold_in_destructor) == 0 && pthread_setspecific(key, "set") == 0);
  return unused;
}

SCENARIO(in_a_key_destructor) { collect_beside(end_at_once); }

static void *outlive_main(void *main_thread) {
  join_thread((pthread_t)main_thread);
  collect_beside(holder_thread);
  exit(0);
}

SCENARIO(after_the_main_thread_ended) {
  collect_checked();
  start_thread(outlive_main, (uintptr_t)pthread_self());
  pthread_exit(NULL);
}

static void *poll_for_ever(void *unused) {
  INCREMENT(holders_waiting);
  for (;;) CHECK(poll(NULL, 0, -1) == -1 && errno == EINTR);
  return unused;
}

SCENARIO(cancellation_still_works) {
  pthread_t thread = start_thread(poll_for_ever, 0);
  collect_beside_holders(1);
  CHECK(pthread_cancel(thread) == 0 && join_thread(thread) == PTHREAD_CANCELED);
  collect_checked();
}

#ifdef __x86_64__
// Reveals four hidden pointers only in a scratch register, a saved one, a vector register and the red zone.
static NOINLINE void spin_holding(uintptr_t *hidden) {
  __asm__ volatile(
      "mov (%0), %%r10; not %%r10\n"
      "mov 8(%0), %%r13; not %%r13\n"
      "mov 16(%0), %%rax; not %%rax; movq %%rax, %%xmm9\n"
      "mov 24(%0), %%rax; not %%rax; mov %%rax, -120(%%rsp)\n"
      "xor %%eax, %%eax; lock incl %1\n"
      "1: pause; cmpl $0, %2; je 1b\n"
      :
      : "r"(hidden), "m"(holders_waiting), "m"(holders_released)
      : "rax", "r10", "r13", "xmm9", "memory", "cc");
}

static void *register_holder(void *hidden) { return spin_holding(hidden), NULL; }

// Reveals four hidden pointers only in the last 256-bit register.
static void *wide_register_holder(void *hidden) {
  __asm__ volatile(
      "vpcmpeqd %%ymm15, %%ymm15, %%ymm15; vpxor (%0), %%ymm15, %%ymm15; lock incl %1\n"
      "1: pause; cmpl $0, %2; je 1b; vzeroupper\n"
      :
      : "r"(hidden), "m"(holders_waiting), "m"(holders_released)
      : "xmm15", "memory", "cc");
  return NULL;
}

static NOINLINE void stamp_four(uintptr_t *hidden) {
  for (int i = 0; i < 4; i++) hidden[i] = hide(stamped(i));
}

static void collect_beside_four(void *(*holder)(void *)) {
  static uintptr_t hidden[4];
  gc_inhibit();
  stamp_four(hidden);
  scrub();
  pthread_t thread = start_thread(holder, address(hidden));
  await(&holders_waiting, 1);
  gc_allow();
  collect_beside_holders(1);
  CHECK(gone(hidden, 4, 0) == 0);
  join_thread(thread);
}

SCENARIO(pointers_only_in_registers) { collect_beside_four(register_holder); }

SCENARIO(pointers_only_in_a_wide_register) {
  if (!__builtin_cpu_supports("avx2")) skip("the processor has no AVX2");
  collect_beside_four(wide_register_holder);
}
#endif
