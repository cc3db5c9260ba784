// Whatever a process's seccomp filter forbids, a live check gives the right verdict and the process carries on.
// `hunkgc stacks` refuses where the filter is not known to bear what recording needs.
// timeout: 120
#include "live.h"
#include "scenario.h"

#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>

// The filter that the next target installs: `action` for the listed calls, which end at -1, and `otherwise` for the
// rest.
static struct {
  const int *calls;
  unsigned action, otherwise;
} rules;

#define CALLS(...) ((const int[]){__VA_ARGS__, -1})
#define FORBID(how, ...) (rules.calls = CALLS(__VA_ARGS__), rules.action = how, rules.otherwise = SECCOMP_RET_ALLOW)
#define ALLOW_ONLY(...) \
  (rules.calls = CALLS(__VA_ARGS__), rules.action = SECCOMP_RET_ALLOW, rules.otherwise = SECCOMP_RET_KILL_PROCESS)

static void install(struct sock_filter *program, unsigned short length) {
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){length, program})) skip("no seccomp");
}

static void install_rules(void) {
  struct sock_filter program[64] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
  unsigned short length = 1;
  for (const int *call = rules.calls; *call != -1; call++) {
    program[length++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, *call, 0, 1);
    program[length++] = (struct sock_filter)BPF_STMT(BPF_RET, rules.action);
  }
  program[length++] = (struct sock_filter)BPF_STMT(BPF_RET, rules.otherwise);
  install(program, length);
}

static void on_trap(int number UNUSED) { FAIL("the filter was tripped"); }

// At each order it loses a block.
static void filtered(void) {
  CHECK(signal(SIGSYS, on_trap) != SIG_ERR);
  install_rules();
  while (serve()) without_traces(lose_one, NULL);
}

// As Docker's default profile does, this refuses clone3, new namespaces and the kernel's administration.
static void enter_container(void) {
  struct sock_filter namespaces[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_clone3, 0, 1),
      BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | ENOSYS),
      BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_clone, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
      BPF_JUMP(BPF_JMP | BPF_JSET, CLONE_NEWNS | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET, 0, 1),
      BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
  };
  install(namespaces, COUNT(namespaces));
  FORBID(SECCOMP_RET_ERRNO | EPERM, SYS_unshare, SYS_setns, SYS_mount, SYS_bpf, SYS_userfaultfd, SYS_kcmp,
         SYS_perf_event_open, SYS_process_vm_readv, SYS_process_vm_writev);
  install_rules();
}

static void unfiltered(void) {
  while (serve()) without_traces(lose_one, NULL);
}

static void contained(void) {
  enter_container();
  unfiltered();
}

// Only root has it to drop.
static void drop_administration(void) { CHECK(prctl(PR_CAPBSET_DROP, CAP_SYS_ADMIN) == 0 || geteuid() != 0); }

static void need_to_read_filters(void) {
  errno = EPERM;
  if (geteuid() != 0 || prctl(PR_CAPBSET_READ, CAP_SYS_ADMIN) != 1 || prctl(PR_GET_SECCOMP) != 0)
    skip("reading a filter needs root outside a container");
}

static void check_recording(const struct target *target, const char *arguments) {
  ask(target->pid, arguments, 0, "every new block");
  order(target);
  ask(target->pid, "leaks", 23, "lose_one");
}

SCENARIO(every_way_to_forbid_clone) {
  const unsigned actions[] = {SECCOMP_RET_KILL_PROCESS,  SECCOMP_RET_KILL_THREAD, SECCOMP_RET_TRAP,
                              SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ERRNO,       SECCOMP_RET_TRACE};
  const int *clone = CALLS(SYS_clone);
  rules.calls = clone, rules.otherwise = SECCOMP_RET_ALLOW;
  for (size_t i = 0; i < COUNT(actions); i++) {
    rules.action = actions[i];
    FOR_BOTH_SIZES(size) CHECK(!check_target(size, filtered));
  }
}

SCENARIO(any_other_call_may_be_forbidden) {
  const int calls[] = {SYS_wait4, SYS_close_range, SYS_mmap, SYS_getpid, SYS_pipe2, SYS_prctl, SYS_rt_sigprocmask};
  for (size_t i = 0; i < COUNT(calls); i++) {
    FORBID(SECCOMP_RET_KILL_PROCESS, calls[i]);
    check_target(LARGE, filtered);
  }
}

SCENARIO(nothing_need_be_allowed) {
  ALLOW_ONLY(SYS_read, SYS_write, SYS_exit);
  FOR_BOTH_SIZES(size) {
    struct target target = start_target(size, filtered);
    ask(target.pid, "leaks", 23, ONE_LEAK);
    ask(target.pid, "growth --over 1ms", 0, "no growth");
    ask(target.pid, "stacks all", 2, "seccomp filter");
    ask(target.pid, "stacks off", 0, "no stacks");
    end_target(&target);
  }
}

static void strict(void) {
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT)) skip("no strict mode");
  serve();
}

SCENARIO(strict_mode) {
  FOR_BOTH_SIZES(size) {
    struct target target = start_target(size, strict);
    ask(target.pid, "leaks", 23, ONE_LEAK);
    ask(target.pid, "stacks all --force", 2, "forbids mmap");
    end_target(&target);
  }
}

static void waits_with_a_timeout(void) {
  install_rules();
  say_ready();
  CHECK(poll(&(struct pollfd){.fd = orders}, 1, 1000 * 1000) == 1);
}

static void *signal_the_end(void *sleeper) {
  CHECK(read(orders, &(char){0}, 1) == 0 && pthread_kill((pthread_t)sleeper, SIGUSR1) == 0);
  return NULL;
}

static void on_end(int number UNUSED) { _exit(0); }

static void sleeps_for_long(void) {
  CHECK(signal(SIGUSR1, on_end) != SIG_ERR);
  start_thread(signal_the_end, pthread_self());
  install_rules();
  say_ready();
  nanosleep(&(struct timespec){.tv_sec = 1000}, NULL);
  FAIL("the sleep ended");
}

// After a mere stop, the kernel would have the thread call restart_syscall.
SCENARIO(a_timed_wait_is_resumed_by_no_forbidden_call) {
  FORBID(SECCOMP_RET_KILL_PROCESS, SYS_restart_syscall);
  FOR_BOTH_SIZES(size) check_target(size, waits_with_a_timeout);
  FOR_BOTH_SIZES(size) check_target(size, sleeps_for_long);
  before_command = drop_administration;
  check_target(SMALL, waits_with_a_timeout);
}

SCENARIO(a_container_from_inside) {
  drop_administration();
  enter_container();
  FOR_BOTH_SIZES(size) {
    struct target target = start_target(size, unfiltered);
    ask(target.pid, "leaks", 23, ONE_LEAK);
    check_recording(&target, "stacks all");
    end_target(&target);
  }
}

SCENARIO(a_container_from_outside) {
  need_to_read_filters();
  struct target target = start_target(LARGE, contained);
  ask(target.pid, "leaks", 23, ONE_LEAK);
  CHECK(has_forked(target.pid));
  check_recording(&target, "stacks all");
  end_target(&target);
}

SCENARIO(a_filter_that_cannot_be_read) {
  before_command = drop_administration;
  struct target target = start_target(LARGE, contained);
  ask(target.pid, "leaks", 23, ONE_LEAK);
  CHECK(!has_forked(target.pid));
  ask(target.pid, "stacks all", 2, "--force");
  check_recording(&target, "stacks all --force");
  end_target(&target);
}

SCENARIO(recording_is_refused_by_the_name_of_the_call) {
  need_to_read_filters();
  FORBID(SECCOMP_RET_TRAP, SYS_readlinkat);
  struct target target = start_target(SMALL, filtered);
  ask(target.pid, "stacks sample", 2, "forbids readlinkat");
  order(&target);
  end_target(&target);
}

static void records_under_the_rules(void) {
  install_rules();
  while (serve()) free(realloc(opaque_pointer(malloc(100)), 100 * KIB));
}

// The list is the one in the command's message.
SCENARIO(recording_makes_no_call_but_those_that_were_judged) {
  ALLOW_ONLY(SYS_read, SYS_write, SYS_exit, SYS_mmap, SYS_munmap, SYS_madvise, SYS_rt_sigprocmask, SYS_readlinkat,
             SYS_getcwd);
  struct target target = start_target(SMALL, records_under_the_rules);
  const char *const changes[] = {"stacks sample --force", "stacks all --force", "stacks off"};
  for (size_t i = 0; i < COUNT(changes); i++) {
    ask(target.pid, changes[i], 0, "now records");
    for (int round = 0; round < 20; round++) order(&target);
  }
  end_target(&target);
}
