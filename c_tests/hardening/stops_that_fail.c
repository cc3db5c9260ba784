// A thread that cannot be stopped or found costs collections, and nothing else: no block dies, the other threads go on
// running, and collecting resumes once it can.
#include "collector.h"
#include "injector.h"
#include "measure.h"
#include "scenario.h"
#include "surroundings.h"
#include <sched.h>
#include <sys/syscall.h>

static int has_blocked, may_unblock, has_unblocked;

static void set_mask(uint64_t mask) { CHECK(syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, 8) == 0); }

static void *block_everything(void *unused) {
  void *volatile held[10];
  stamp_into(held, NULL, 10, 0);
  set_mask(~0ull);
  STORE(has_blocked, 1);
  await(&may_unblock, 1);
  set_mask(0);
  CHECK(all_intact(held, 10, 0));
  STORE(has_unblocked, 1);
  return unused;
}

SCENARIO(a_thread_that_blocks_the_signal_loses_nothing) {
  CHECK(freopen("/dev/null", "w", stderr));
  pthread_t thread = start_thread(block_everything, 0);
  await(&has_blocked, 1);
  for (int i = 0; i < 100; i++) CHECK(gc_collect() == 0);
  CHECK(collection_count(NULL) == 0);
  STORE(may_unblock, 1);
  await(&has_unblocked, 1);
  collect_checked();
  join_thread(thread);
}

// The straggler unblocks only once a third thread has run, which a stop that held the others would prevent.
static int is_stopping;

static void *release_during_the_stop(void *unused) {
  await(&is_stopping, 1);
  // A stop interrupts this sleep.
  while (nanosleep(&(struct timespec){1, 0}, NULL) == 0) continue;
  STORE(may_unblock, 1);
  return unused;
}

SCENARIO(the_others_run_while_a_stop_waits_for_a_straggler) {
  start_thread(block_everything, 0);
  start_thread(release_during_the_stop, 0);
  await(&has_blocked, 1);
  STORE(is_stopping, 1);
  usleep(50000);
  must_collect(NULL);
  await(&has_unblocked, 1);
}

// --- A thread of a bare clone is on no list of glibc's, and has no thread-local storage of its own.

static void *volatile handed_over[10];
static int has_taken, may_hand_back, has_handed_back;

static int hold_on_own_stack(void *unused UNUSED) {
  void *volatile held[10];
  for (int i = 0; i < 10; i++) held[i] = handed_over[i], handed_over[i] = NULL;
  STORE(has_taken, 1);
  while (!LOAD(may_hand_back)) sched_yield();
  for (int i = 0; i < 10; i++) handed_over[i] = held[i];
  STORE(has_handed_back, 1);
  return 0;
}

static void start_bare_thread(void) {
  enum { STACK = 256 << 10 };
  int flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM;
  stamp_into(handed_over, NULL, 10, 0);
  if (clone(hold_on_own_stack, (char *)map_memory(STACK) + STACK, flags, NULL) < 0) skip("clone is refused");
  await(&has_taken, 1);
  scrub();
}

static void end_bare_thread(void) {
  STORE(may_hand_back, 1);
  await(&has_handed_back, 1);
  CHECK(all_intact(handed_over, 10, 0));
}

SCENARIO(a_bare_thread_is_stopped_and_keeps_its_blocks) {
  start_bare_thread();
  collect_checked();
  end_bare_thread();
}

SCENARIO(a_bare_thread_that_was_met_before_is_stopped_without_proc) {
  start_bare_thread();
  collect_checked();
  lose_proc();
  collect_checked();
  end_bare_thread();
}

SCENARIO(nothing_dies_while_the_kernel_counts_a_thread_that_cannot_be_found) {
  CHECK(freopen("/dev/null", "w", stderr));
  start_thread(sleep_for_good, 0);
  start_bare_thread();
  use_up_descriptors();
  for (int i = 0; i < 10; i++) CHECK(gc_collect() == 0);
  CHECK(collection_count(NULL) == 0);
  end_bare_thread();
}

// To a stop, the bare thread is like one that is ending and gets no processor: counted, but on no list.
static void end_it_after_many_counts(int signal_number UNUSED, siginfo_t *info UNUSED, void *context) {
  static int counts;
  if (++counts == 300) STORE(may_hand_back, 1);
  long result = syscall(SYS_newfstatat, call_argument(context, 0), call_argument(context, 1), call_argument(context, 2),
                        AT_NO_AUTOMOUNT);
  set_call_result(context, result < 0 ? -errno : result);
}

SCENARIO(a_failure_of_another_kind_does_not_shorten_the_wait_for_a_thread_to_end) {
  need_seccomp();
  CHECK(freopen("/dev/null", "w", stderr));
  pthread_t thread = start_thread(block_everything, 0);
  await(&has_blocked, 1);
  CHECK(gc_collect() == 0 && collection_count(NULL) == 0);
  STORE(may_unblock, 1);
  join_thread(thread);
  start_bare_thread();
  use_up_descriptors();
  trap(SYS_newfstatat, BPF_JEQ, 0, end_it_after_many_counts);
  must_collect(NULL);
  end_bare_thread();
}

static void *collect_once_alone(void *unused UNUSED) {
  while (status_field("Threads:") == 2 && access("/proc/self/exe", F_OK) == 0) usleep(1000);
  use_up_descriptors();
  collect_checked();
  exit(0);
}

SCENARIO(a_first_thread_that_has_ended_is_not_missed_without_descriptors) {
  start_thread(collect_once_alone, 0);
  pthread_exit(NULL);
}
