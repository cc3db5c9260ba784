// A thread that waits in the kernel cannot tell that a live check has stopped it, or has had it fork: the wait goes on,
// keeps its deadline, and still ends for a signal.
#include "live.h"
#include "measure.h"
#include "scenario.h"

#include <elf.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ptrace.h>
#include <sys/socket.h>

#define AGES 1000

static void handle(int number, void (*handler)(int)) {
  struct sigaction action = {.sa_handler = handler};
  CHECK(sigfillset(&action.sa_mask) == 0 && sigaction(number, &action, NULL) == 0);
}

static void await_state(pid_t pid, char state) {
  while (*stat_field(pid, 3) != state) usleep(200);
}

// Each of these waits until SIGUSR1 is handled, and then fails with EINTR.

static int in_epoll(void) { return epoll_wait(epoll_create(1), &(struct epoll_event){0}, 1, -1); }
static int in_poll(void) { return poll(NULL, 0, AGES * 1000); }

static int in_epoll_with_a_mask(void) {
  sigset_t all, before;
  CHECK(sigfillset(&all) == 0 && sigprocmask(SIG_SETMASK, &all, &before) == 0);
  int result = epoll_pwait(epoll_create(1), &(struct epoll_event){0}, 1, -1, &before);
  CHECKF(sigprocmask(SIG_SETMASK, &before, &all) == 0 && sigismember(&all, SIGUSR1), "the mask was not put back");
  return result;
}

static int in_sigtimedwait(void) {
  sigset_t other;
  CHECK(sigemptyset(&other) == 0 && sigaddset(&other, SIGUSR2) == 0);
  return sigtimedwait(&other, NULL, &(struct timespec){.tv_sec = AGES});
}

static int in_a_socket_with_a_timeout(void) {
  int ends[2];
  CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
  CHECK(setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = AGES}, sizeof(struct timeval)) == 0);
  return read(ends[0], &(char){0}, 1);
}

static int in_a_pipe(void) { return read(orders, &(char){0}, 1); }
static int in_a_sleep(void) { return nanosleep(&(struct timespec){.tv_sec = AGES}, NULL); }

static int (*const waits[])(void) = {
    in_a_socket_with_a_timeout, in_epoll, in_poll, in_epoll_with_a_mask, in_sigtimedwait, in_a_pipe, in_a_sleep};
static size_t chosen;
static volatile sig_atomic_t was_handled;

static void note_signal(int number UNUSED) { was_handled = 1; }

static void wait_for_the_signal(void) {
  was_handled = 0;
  handle(SIGUSR1, note_signal);
  say_ready();
  CHECKF(waits[chosen]() == -1 && errno == EINTR, "wait %zu ended with error %d", chosen, errno);
  CHECKF(was_handled, "wait %zu was broken", chosen);
}

static void waits_in_every_way(void) {
  for (; chosen < COUNT(waits); chosen++) wait_for_the_signal();
  serve();
}

// Whether a tracer can learn which descriptor a broken call was on. If not, the wait on a socket is known to be broken.
static int kernel_keeps_the_descriptor(void) {
#ifdef __aarch64__
  char path[64], text[256];
  int number = SYS_epoll_pwait;
  pid_t child = fork();
  if (child == 0) _exit(in_epoll());
  await_state(child, 'S');
  CHECK(ptrace(PTRACE_SEIZE, child, 0, 0) == 0 && ptrace(PTRACE_INTERRUPT, child, 0, 0) == 0 && wait(NULL) == child);
  CHECK(ptrace(PTRACE_SETREGSET, child, NT_ARM_SYSTEM_CALL, &(struct iovec){&number, sizeof number}) == 0);
  snprintf(path, sizeof path, "/proc/%d/syscall", child);
  long first = strtoul(strchr(read_text(path, text, sizeof text), ' '), NULL, 16);
  CHECK(kill(child, SIGKILL) == 0 && wait(NULL) == child);
  return first != -EINTR;
#else
  return 1;
#endif
}

SCENARIO(no_wait_is_broken) {
  chosen = !kernel_keeps_the_descriptor();
  FOR_BOTH_SIZES(size) {
    struct target target = start_target(size, waits_in_every_way);
    for (size_t i = chosen; i < COUNT(waits); i++) {
      await_state(target.pid, 'S');
      ask(target.pid, "leaks", 23, ONE_LEAK);
      await_state(target.pid, 'S');
      CHECK(kill(target.pid, SIGUSR1) == 0);
      await_ready(&target);
    }
    end_target(&target);
  }
}

static pid_t waiter;

static int signal_once_stopped(void *unused UNUSED) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  say_ready();
  await_state(waiter, 't');
  return syscall(SYS_tgkill, waiter, waiter, SIGUSR1);
}

// A thread cannot stop while it waits for such a child, so the pause lasts until the signal has been sent.
static void *prolong_the_pause(void *unused) {
  static char stack[1 << 16] __attribute__((aligned(16)));
  CHECK(clone(signal_once_stopped, stack + sizeof stack, CLONE_VFORK, NULL) > 0);
  for (;;) pause();
  return unused;
}

static void is_signalled_in_the_pause(void) {
  waiter = getpid();
  start_thread(prolong_the_pause, 0);
  wait_for_the_signal();
  serve();
  _exit(0);
}

SCENARIO(a_signal_that_comes_during_the_pause_ends_the_wait) {
  FOR_BOTH_SIZES(size) for (chosen = 0; chosen < COUNT(waits); chosen++) {
    struct target target = start_target(size, is_signalled_in_the_pause);
    await_ready(&target);
    await_state(target.pid, 'S');
    ask(target.pid, "leaks", 23, ONE_LEAK);
    await_ready(&target);
    end_target(&target);
  }
}

static void stop_on_return(int number) {
  note_signal(number);
  raise(SIGTSTP);
}

static void stops_after_a_handler(void) {
  // The kernel ignores SIGTSTP in a group that has no parent in its session.
  CHECK(setpgid(0, 0) == 0 && signal(SIGTSTP, SIG_DFL) != SIG_ERR);
  handle(SIGUSR1, stop_on_return);
  say_ready();
  CHECKF(in_epoll() == -1 && errno == EINTR, "the wait ended with error %d", errno);
}

// The thread then stands just where one does whose wait the stop has broken.
SCENARIO(a_wait_that_a_handler_has_ended_is_not_restarted) {
  struct target target = start_target(SMALL, stops_after_a_handler);
  await_state(target.pid, 'S');
  CHECK(kill(target.pid, SIGUSR1) == 0);
  await_state(target.pid, 'T');
  ask(target.pid, "leaks", 23, ONE_LEAK);
  CHECK(kill(target.pid, SIGCONT) == 0);
  end_target(&target);
}

// For how many milliseconds the target is known to have slept.
static long *slept;

static void sleeps(void) {
  struct timespec left;
  handle(SIGUSR1, note_signal);
  say_ready();
  CHECK(nanosleep(&(struct timespec){.tv_sec = AGES}, &left) == -1 && errno == EINTR);
  long passed = (AGES - left.tv_sec) * 1000 - left.tv_nsec / 1000000;
  CHECKF(passed + 2 >= LOAD(*slept), "only %ld of %ld ms have counted", passed, *slept);
}

SCENARIO(a_sleep_keeps_its_deadline) {
  errno = EPERM;
  if (prctl(PR_GET_SECCOMP) != 0) skip("a sleep starts anew under an unknown filter");
  slept = mmap(NULL, sizeof *slept, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  FOR_BOTH_SIZES(size) {
    struct target target = start_target(size, sleeps);
    await_state(target.pid, 'S');
    long start = clock_ms(CLOCK_MONOTONIC);
    usleep(50 * 1000);
    ask(target.pid, "leaks", 23, ONE_LEAK);
    await_state(target.pid, 'S');
    STORE(*slept, clock_ms(CLOCK_MONOTONIC) - start);
    CHECK(kill(target.pid, SIGUSR1) == 0);
    end_target(&target);
  }
}
