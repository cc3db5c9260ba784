// Makes chosen system calls of a child fail. The library makes its own directly, so a seccomp filter hands each one to
// the parent, which lets it through or answers with an error.
#pragma once
#include "check.h"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <ucontext.h>

enum { MOST_CALLS = 4 };

struct fault {
  const char *name;
  int error;
  int calls[MOST_CALLS + 1];  // ends with 0
};

// Filters the calls of this thread, and of those that it starts.
static inline int install_filter(struct sock_filter *code, unsigned short length, unsigned flags) {
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  int result = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &(struct sock_fprog){length, code});
  CHECKF(result >= 0, "the filter is refused (errno %d)", errno);
  return result;
}

// Skips the test unless a filter can hand calls to another process, which can let them through.
static inline void need_seccomp(void) {
  pid_t child = fork();
  if (child == 0) {
    struct sock_fprog allow_all = {1, &(struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    struct seccomp_notif_resp to_nobody = {.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    int listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &allow_all);
    if (listener < 0 || (ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &to_nobody) != 0 && errno != ENOENT))
      skip("making calls fail needs seccomp's user notification, from Linux 5.5");
    _exit(0);
  }
  int status = wait_for_child(child);
  if (status) _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 1);
}

// Runs `handler` in place of `call` when its fourth argument passes `test`, such as BPF_JEQ, against `operand`.
static inline void trap(int call, int test, int operand, void (*handler)(int, siginfo_t *, void *)) {
  struct sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[3])),
      BPF_JUMP(BPF_JMP | test | BPF_K, operand, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  CHECK(sigaction(SIGSYS, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO}, NULL) == 0);
  install_filter(code, COUNT(code), 0);
}

#ifdef __x86_64__
static inline uintptr_t call_argument(ucontext_t *context, int index) {
  return context->uc_mcontext.gregs[(int[]){REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8}[index]];
}
static inline void set_call_result(ucontext_t *context, long result) { context->uc_mcontext.gregs[REG_RAX] = result; }
#else
static inline uintptr_t call_argument(ucontext_t *context, int index) { return context->uc_mcontext.regs[index]; }
static inline void set_call_result(ucontext_t *context, long result) { context->uc_mcontext.regs[0] = result; }
#endif

// Returns the descriptor on which these calls wait for an answer.
static inline int intercept(const int *calls) {
  struct sock_filter code[2 * MOST_CALLS + 2] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
  unsigned short length = 1;
  for (; *calls; calls++) {
    code[length++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, *calls, 0, 1);
    code[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF);
  }
  code[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  return install_filter(code, length, SECCOMP_FILTER_FLAG_NEW_LISTENER);
}

// Sends a descriptor, or with -1 receives one.
static inline int pass_descriptor(int socket, int descriptor) {
  union {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
  } control = {.header = {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
  struct iovec byte = {&(char){0}, 1};
  struct msghdr message = {
      .msg_iov = &byte, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
  memcpy(CMSG_DATA(&control.header), &descriptor, sizeof descriptor);
  CHECK((descriptor < 0 ? recvmsg(socket, &message, 0) : sendmsg(socket, &message, 0)) == 1);
  memcpy(&descriptor, CMSG_DATA(&control.header), sizeof descriptor);
  return descriptor;
}

// Shared with the child, which sets it to have no more calls fail.
static int *faults_are_over;

// A program that the child starts, such as the command, inherits the filter.
static inline int runs_this_program(pid_t thread) {
  char path[40];
  struct stat ours, theirs;
  snprintf(path, sizeof path, "/proc/%d/exe", thread);
  return stat("/proc/self/exe", &ours) || stat(path, &theirs) || ours.st_ino == theirs.st_ino;
}

// The snapshot of a live check runs this program's library, though the command starts it.
static inline int is_snapshot(pid_t thread) {
  char path[40], name[20] = "";
  snprintf(path, sizeof path, "/proc/%d/comm", thread);
  int file = open(path, O_RDONLY);
  ssize_t length = read(file, name, sizeof name - 1);
  close(file);
  return length > 0 && strcmp(name, "hunkgc-snapshot\n") == 0;
}

// Answers a child's calls until it ends, and returns how many it failed: those numbered `first` to `last`.
static inline long supervise(int listener, int alive, int error, long first, long last) {
  long seen = 0, failed = 0;
  struct pollfd waits[] = {{listener, POLLIN, 0}, {alive, POLLIN, 0}};
  while (poll(waits, COUNT(waits), -1) > 0 && !waits[1].revents) {
    struct seccomp_notif call = {0};
    if (!(waits[0].revents & POLLIN) || ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) continue;
    int counts = runs_this_program(call.pid) || is_snapshot(call.pid),
        fails = counts && seen >= first && seen <= last && !LOAD(*faults_are_over);
    struct seccomp_notif_resp answer = {call.id, 0, fails ? -error : 0, fails ? 0 : SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    // A signal may have withdrawn the call, which then comes again.
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer) == 0) seen += counts, failed += fails;
  }
  return failed;
}

// Runs `body` in a child whose calls `first` to `last` fail. It must succeed, and print nothing but the library's own
// lines. Returns how many calls failed.
static inline long survive(const struct fault *fault, long first, long last, void (*body)(void)) {
  if (!faults_are_over) {
    need_seccomp();
    faults_are_over = mmap(NULL, sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  }
  int pair[2], log = memfd_create("output", 0);
  CHECK(faults_are_over != MAP_FAILED && log >= 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
  *faults_are_over = 0;
  pid_t child = fork();
  if (child == 0) {
    CHECK(dup2(log, 2) == 2);
    alarm(patience(60));
    pass_descriptor(pair[1], intercept(fault->calls));
    body();
    _exit(0);
  }
  CHECK(child > 0 && close(pair[1]) == 0);
  int listener = pass_descriptor(pair[0], -1);
  long failed = supervise(listener, pair[0], fault->error, first, last);
  int status = wait_for_child(child);
  char output[800] = "";
  CHECK(pread(log, output, sizeof output - 1, 0) >= 0 && close(log) + close(listener) + close(pair[0]) == 0);
  CHECKF(status == 0 && (!*output || strstr(output, "hunkgc: ") == output), "%s %ld to %ld failed: status %#x: %s",
         fault->name, first, last, status, output);
  return failed;
}
