// A target for live checks: a child that has lost one block, and waits to be told to end. The command copies a small
// process and has a large one fork where that is safe, so most tests try both sizes.
#pragma once
#include "child.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum size { SMALL, LARGE };
#define FOR_BOTH_SIZES(size) for (enum size size = SMALL; size <= LARGE; size++)

#define ONE_LEAK "SUMMARY: hunkgc: 48 byte(s) leaked in 1 allocation"

struct target {
  pid_t pid;
  int orders, answers;
};

// In the target, its ends of the pipes.
static int orders, answers;

// Runs in the command's process before the exec, if set.
static void (*before_command)(void);

// Runs `body` in a thread whose stack then goes, with all stale copies of pointers.
static inline void without_traces(void *(*body)(void *), void *argument) {
  pthread_attr_t attributes;
  pthread_t thread;
  void *stack = map_memory(MIB);
  CHECK(pthread_attr_init(&attributes) == 0 && pthread_attr_setstack(&attributes, stack, MIB) == 0);
  CHECK(pthread_create(&thread, &attributes, body, argument) == 0);
  join_thread(thread);
  CHECK(pthread_attr_destroy(&attributes) == 0 && munmap(stack, MIB) == 0);
}

NOINLINE static void *lose_one(void *unused) {
  opaque_pointer(calloc(1, 48));
  return unused;
}

static inline void *fill_table(void *table) {
  for (int i = 0; i < 1000; i++) ((void **)table)[i * 16] = calloc(1, 96);
  return NULL;
}

// Called by the target: lets the test go on.
static inline void say_ready(void) { CHECK(write(answers, "", 1) == 1); }

// Called by the target: says that it is ready, and waits for the test's next order. Returns 0 if that is to end.
static inline int serve(void) {
  char order;
  say_ready();
  ssize_t count = read(orders, &order, 1);
  CHECKF(count >= 0, "the target's read was interrupted");
  return count;
}

static inline void await_ready(const struct target *target) {
  char answer;
  if (read(target->answers, &answer, 1) == 1) return;
  int status = wait_for_child(target->pid);
  if (status == W_EXITCODE(SKIPPED, 0)) _exit(SKIPPED);
  FAIL("the target ended early, with status %#x", status);
}

// `body` has to call serve or say_ready.
static inline struct target start_target(enum size size, void (*body)(void)) {
  int down[2], up[2];
  CHECK(pipe2(down, O_CLOEXEC) == 0 && pipe2(up, O_CLOEXEC) == 0);
  struct target target = {fork(), down[1], up[0]};
  if (target.pid == 0) {
    orders = down[0], answers = up[1];
    CHECK(close(down[1]) == 0 && close(up[0]) == 0 && setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    if (size == LARGE) {
      void *ballast = map_memory(140 * MIB);
      madvise(ballast, 140 * MIB, MADV_HUGEPAGE);
      memset(ballast, 1, 140 * MIB);
    }
    without_traces(lose_one, NULL);
    body();
    syscall(SYS_exit, 0);  // all that seccomp's strict mode allows
  }
  CHECK(close(down[0]) == 0 && close(up[1]) == 0);
  await_ready(&target);
  return target;
}

static inline void order(const struct target *target) {
  CHECK(write(target->orders, "", 1) == 1);
  await_ready(target);
}

static inline void exec_command(void *line) {
  if (before_command) before_command();
  unsetenv("LD_PRELOAD");
  execl("/bin/sh", "sh", "-c", (char *)line, (char *)NULL);
  FAIL("exec failed");
}

static inline char *command_line(const char *arguments, pid_t pid) {
  static char line[256];
  snprintf(line, sizeof line, "exec \"${TEST_PREFIX:-build}/bin/hunkgc\" %s --pid %d", arguments, pid);
  return line;
}

// The command must end with `status`, and print `text`.
static inline void ask(pid_t pid, const char *arguments, int status, const char *text) {
  const struct outcome *outcome = in_child_or_skip(exec_command, command_line(arguments, pid));
  CHECKF(outcome->status == W_EXITCODE(status, 0) && strstr(outcome->output, text), "%s: status %#x, or no '%s': %s",
         arguments, outcome->status, text, outcome->output);
}

// A field of /proc/PID/stat after the name, numbered as in proc(5). It is empty if the process has gone.
static inline const char *stat_field(pid_t pid, int field) {
  static char text[1024];
  snprintf(text, sizeof text, "/proc/%d/stat", pid);
  int file = open(text, O_RDONLY);
  ssize_t length = file < 0 ? 0 : read(file, text, sizeof text - 1);
  close(file);
  if (length <= 0) return "";
  text[length] = 0;
  const char *at = strrchr(text, ')');
  for (int i = 2; i < field; i++) at = strchr(at, ' ') + 1;
  return at;
}

// Whether the process has ever reaped a child, by the page faults that it has taken over from them.
static inline int has_forked(pid_t pid) { return atol(stat_field(pid, 11)) > 0; }

// The target must end well, as if nothing had happened.
static inline void end_target(const struct target *target) {
  CHECK(close(target->orders) == 0);
  int status = wait_for_child(target->pid);
  CHECKF(status == 0, "the target ended with status %#x", status);
  CHECK(close(target->answers) == 0);
}

// Checks a target, which must get the right verdict and then end well. Returns whether it was made to fork.
static inline int check_target(enum size size, void (*body)(void)) {
  struct target target = start_target(size, body);
  ask(target.pid, "leaks", 23, ONE_LEAK);
  int forked = has_forked(target.pid);
  end_target(&target);
  return forked;
}
