// Takes the steps that its arguments name, in order, and then returns 0. A step that makes a child has the child take
// the remaining steps, and prints its status. One that starts a program takes the next argument as that program.
#include "leaks.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define IS(name) (strcmp(*step, name) == 0)

NOINLINE static void lose_tickets(void) {
  for (int i = 0; i < 50; i++) lose(72);
  scrub();
}

static void await_child(pid_t child) {
  dprintf(1, "child ended with %#x\n", wait_for_child(child));
  exit(0);
}

static void (*volatile leave)(int);
static void leave_with_0(int number UNUSED) { leave(0); }

size_t gc_check_leaks(void) __attribute__((weak));
static void count_and_leave(int status) {
  errno = 0;
  size_t count = gc_check_leaks();
  char line[64];
  CHECK(write(1, line, snprintf(line, sizeof line, "%zu leaks, errno %d\n", count, errno)) > 0);
  _exit(status);
}

#pragma weak __lsan_do_leak_check
static void check_and_exit(int status) { __lsan_do_leak_check(), exit(status); }

// The filter turns the allocator's request for memory into a signal, so the handler is sure to run inside it.
static void filter(int call, unsigned action) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, action),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  struct sock_fprog program = {COUNT(rules), rules};
  // Only a sandbox is announced through the C library.
  if (action == SECCOMP_RET_KILL_PROCESS) CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  CHECK(syscall(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) != 0) skip("no seccomp");
}

static void leave_inside_malloc(void (*how)(int)) {
  leave = how;
  signal(SIGSYS, leave_with_0);
  filter(SYS_mmap, SECCOMP_RET_TRAP);
  for (;;) sink = malloc(64 * MIB);
}

static void leave_from_a_timer(void (*how)(int)) {
  leave = how;
  signal(SIGALRM, leave_with_0);
  ualarm(20000, 0);
  for (;;) {
    free(sink = malloc(MIB));
    for (int i = 0; i < 300; i++) free(sink = realloc(malloc(24), 400));
  }
}

// A crash handler leaves from a small stack of its own, while only the interrupted frame holds a block.
static void crash(void) {
  static char stack[32 << 10];
  leave = _exit;
  CHECK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL) == 0);
  CHECK(sigaction(SIGSEGV, &(struct sigaction){.sa_handler = leave_with_0, .sa_flags = SA_ONSTACK}, NULL) == 0);
  void *volatile in_frame = malloc(33);
  scrub();
  raise(SIGSEGV);
  free(in_frame);
}

// The moment of the process's end at which something else calls exit(0).
static const char *volatile interruption = "";
static void *exit_in_thread(void *unused UNUSED) { exit(0); }

static void interrupt_at(const char *moment) {
  leave = exit, interruption = moment;
  signal(SIGPIPE, leave_with_0);
  int is_stdout = strcmp(moment, "stdout") == 0;
  if (!is_stdout && strcmp(moment, "stream") != 0) return;
  int ends[2];
  CHECK(pipe(ends) == 0 && close(ends[0]) == 0);
  if (is_stdout) dup2(ends[1], 1);
  fputs("unread", is_stdout ? stdout : fdopen(ends[1], "w"));
}

__attribute__((destructor)) static void destroy(void) {
  if (strcmp(interruption, "destructor") == 0) raise(SIGPIPE);
}

// The library calls this as its check begins.
int __lsan_is_turned_off(void) {
  if (strcmp(interruption, "check") == 0) raise(SIGPIPE);
  if (strcmp(interruption, "thread") == 0) start_thread(exit_in_thread, 0), usleep(50000);
  return 0;
}

static void *volatile held;
static void free_held(void) { free(held), held = NULL; }
static void lose_held(void) { held = NULL; }

// Returns if no step of that name starts a program, or if the program cannot be run.
static int start_program(char **step) {
  char *path = step[1], **arguments = step + 1, *own[] = {"MARK=own", NULL};
  pid_t child = 0;
  if (IS("execve")) return execve(path, arguments, environ);
  if (IS("execv")) return execv(path, arguments);
  if (IS("execvp")) return execvp(path, arguments);
  if (IS("execvpe")) return execvpe(path, arguments, environ);
  if (IS("fexecve")) return fexecve(open(path, O_RDONLY), arguments, environ);
  if (IS("execveat")) return execveat(open(".", O_PATH), path, arguments, environ, 0);
  // These have more arguments than any processor passes in registers.
  if (IS("execl")) return execl(path, path, "say", "1", "say", "2", "say", "3", "say", "4", "say", "5", NULL);
  if (IS("execlp")) return execlp(path, path, "say", "1", "say", "2", "say", "3", "say", "4", "say", "5", NULL);
  if (IS("execle")) return execle(path, path, "say", "1", "say", "2", "say", "3", "say", "4", "mark", NULL, own);
  if (IS("posix_spawn")) CHECK(posix_spawn(&child, path, NULL, NULL, arguments, environ) == 0);
  if (IS("posix_spawnp")) CHECK(posix_spawnp(&child, path, NULL, NULL, arguments, environ) == 0);
  if (IS("system")) exit(system(path) != 0);
  if (IS("popen")) exit(pclose(popen(path, "w")) != 0);
  if (IS("vfork_exec") && (child = vfork()) == 0) execv(path, arguments), _exit(127);
  CHECKF(child, "no step is called %s", *step);
  await_child(child);
  return 0;
}

int main(int count UNUSED, char **step) {
  pid_t child = 0;
  while (!child && *++step) {
    // clang-format off
    if (IS("leak")) lose_tickets();
    else if (IS("hold")) held = malloc(31), scrub();
    else if (IS("say")) dprintf(1, "%s,", *++step);
    else if (IS("mark")) dprintf(1, "%s", getenv("MARK"));
    else if (IS("buffer")) printf("buffered");
    else if (IS("wait")) puts("ready"), fflush(stdout), getchar();
    else if (IS("fork")) child = fork();
    else if (IS("_Fork")) child = _Fork();
    else if (IS("vfork_exit")) { if ((child = vfork()) == 0) _exit(5); }
    else if (IS("_exit")) _exit(atoi(step[1]));
    else if (IS("_Exit")) _Exit(atoi(step[1]));
    else if (IS("quick_exit")) quick_exit(atoi(step[1]));
    else if (IS("free_quickly")) at_quick_exit(free_held);
    else if (IS("lose_quickly")) at_quick_exit(lose_held);
    else if (IS("crash")) crash();
    else if (IS("die")) raise(SIGKILL);
    else if (IS("exit_in_malloc")) leave_inside_malloc(exit);
    else if (IS("_exit_in_malloc")) leave_inside_malloc(_exit);
    else if (IS("exit_on_timer")) leave_from_a_timer(exit);
    else if (IS("count_on_timer")) leave_from_a_timer(count_and_leave);
    else if (IS("count_in_malloc")) leave_inside_malloc(count_and_leave);
    else if (IS("interrupt")) interrupt_at(*++step);
    else if (IS("check_in_malloc")) leave_inside_malloc(check_and_exit);
    else if (IS("sandbox")) filter(SYS_socket, SECCOMP_RET_KILL_PROCESS);
    else if (IS("clearenv")) clearenv();
    else if (IS("close")) closefrom(3);
    else if (IS("reuse")) for (int fd = 3; fd < 1010; fd++) dup2(1, fd);
    else if (IS("chdir")) CHECK(chdir("/") == 0);
    else if (IS("chroot")) CHECK(chroot(*++step) == 0);
    else if (IS("netns")) CHECK(unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0);
    else if (IS("pidns")) CHECK(unshare(CLONE_NEWUSER | CLONE_NEWPID) == 0);
    else CHECK(start_program(step++) == -1), dprintf(1, "%s\n", strerror(errno));
    // clang-format on
  }
  if (child) await_child(child);
}
