// A live check gives the right verdict in any surroundings, and leaves nothing behind that the process could notice.
// timeout: 120
#include "live.h"
#include "scenario.h"

#include <dirent.h>
#include <hunkgc.h>
#include <link.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>

static void on_child(int number UNUSED) { FAIL("SIGCHLD arrived"); }

static void plain(void) {
  CHECK(signal(SIGCHLD, on_child) != SIG_ERR);
  serve();
  CHECKF(waitpid(-1, NULL, WNOHANG | __WALL) == -1, "a child was left behind");
}

// Returns one of the children of `parent`, dead or alive, or 0.
static pid_t child_of(pid_t parent) {
  DIR *all = opendir("/proc");
  pid_t found = 0;
  for (struct dirent *entry; !found && (entry = readdir(all));)
    if (atoi(entry->d_name) > 0 && atoi(stat_field(atoi(entry->d_name), 4)) == parent) found = atoi(entry->d_name);
  closedir(all);
  return found;
}

static void enter(int namespaces) {
  if (unshare(namespaces) != 0) skip("no namespaces");
}

SCENARIO(only_a_large_process_forks) {
  CHECK(!check_target(SMALL, plain));
  int forked = check_target(LARGE, plain);
  errno = EPERM;
  if (!forked && prctl(PR_GET_SECCOMP) != 0) skip("no process forks under an unknown filter");
  CHECK(forked);
}

static void forks_into_a_new_namespace(void) {
  enter(CLONE_NEWPID);
  serve();
  pid_t child = fork();
  if (child == 0) _exit(getpid() != 1);
  CHECK(wait_for_child(child) == 0);
}

SCENARIO(a_new_pid_namespace_still_gets_its_first_process) {
  FOR_BOTH_SIZES(size) check_target(size, forks_into_a_new_namespace);
}

static void sets_the_clocks_of_a_new_namespace(void) {
  enter(CLONE_NEWTIME);
  serve();
  CHECK(dprintf(open("/proc/self/timens_offsets", O_WRONLY), "monotonic 10 0\n") > 0);
}

SCENARIO(a_new_time_namespace_can_still_be_set) { check_target(LARGE, sets_the_clocks_of_a_new_namespace); }

static void jailed(void) {
  char jail[] = "/tmp/hunkgc-jail-XXXXXX";
  CHECK(mkdtemp(jail) && chdir(jail) == 0 && rmdir(jail) == 0);
  if (chroot(".") != 0) skip("no chroot");
  while (serve()) without_traces(lose_one, NULL);
}

SCENARIO(after_chroot) {
  FOR_BOTH_SIZES(size) {
    struct target target = start_target(size, jailed);
    ask(target.pid, "leaks", 23, ONE_LEAK);
    ask(target.pid, "stacks all", 0, "every new block");
    order(&target);
    ask(target.pid, "leaks", 23, "lose_one");
    end_target(&target);
  }
}

static void has_no_descriptor_left(void) {
  CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){32, 32}) == 0);
  while (dup(0) >= 0) {
  }
  plain();
}

SCENARIO(with_no_descriptor_left) { FOR_BOTH_SIZES(size) check_target(size, has_no_descriptor_left); }

static void has_no_room_left(void) {
  CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){MIB, MIB}) == 0);
  plain();
}

SCENARIO(with_no_address_space_left) { FOR_BOTH_SIZES(size) check_target(size, has_no_room_left); }

static void has_few_processes_left(void) {
  CHECK(setrlimit(RLIMIT_NPROC, &(struct rlimit){2, 2}) == 0);
  plain();
}

SCENARIO(the_last_processes_are_left_to_the_program) { CHECK(!check_target(LARGE, has_few_processes_left)); }

static void adopts_orphans(void) {
  CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
  plain();
}

SCENARIO(a_subreaper_gets_no_orphan) {
  CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
  FOR_BOTH_SIZES(size) {
    check_target(size, plain);
    check_target(size, adopts_orphans);
    CHECKF(waitpid(-1, NULL, WNOHANG | __WALL) == -1, "an orphan came to the target's parent");
  }
}

// Starts the first process of a namespace, which waits only for the one child that it starts.
static void starts_a_container(void) {
  enter(CLONE_NEWPID);
  pid_t first = fork();
  if (first == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    pid_t service = fork();
    if (service == 0) plain(), _exit(0);
    CHECK(wait_for_child(service) == 0);
    CHECKF(waitpid(-1, NULL, WNOHANG | __WALL) == -1, "the first process was left with a zombie");
    _exit(0);
  }
  CHECK(wait_for_child(first) == 0);
}

SCENARIO(a_containers_first_process_gets_no_zombie) {
  FOR_BOTH_SIZES(size) {
    struct target target = start_target(size, starts_a_container);
    pid_t first = child_of(target.pid), service = child_of(first);
    ask(service, "leaks", 23, ONE_LEAK);
    ask(first, "leaks", 23, ONE_LEAK);
    end_target(&target);
  }
}

SCENARIO(a_stopped_process_stays_stopped) {
  FOR_BOTH_SIZES(size) {
    struct target target = start_target(size, plain);
    int status;
    CHECK(kill(target.pid, SIGSTOP) == 0 && waitpid(target.pid, &status, WUNTRACED) == target.pid);
    ask(target.pid, "leaks", 23, ONE_LEAK);
    while (*stat_field(target.pid, 3) == 'R') usleep(200);
    CHECK(*stat_field(target.pid, 3) == 'T' && kill(target.pid, SIGCONT) == 0);
    end_target(&target);
  }
}

// Nobody serves it, so a fork or a touch of its memory would wait for ever.
static void has_a_userfaultfd(void) {
  int faults = syscall(SYS_userfaultfd, 0);
  struct uffdio_api api = {.api = UFFD_API, .features = UFFD_FEATURE_EVENT_FORK};
  if (faults < 0 || ioctl(faults, UFFDIO_API, &api) != 0) skip("no userfaultfd");
  struct uffdio_register range = {.range = {address(map_memory(MIB)), MIB}, .mode = UFFDIO_REGISTER_MODE_MISSING};
  CHECK(ioctl(faults, UFFDIO_REGISTER, &range) == 0);
  plain();
}

SCENARIO(beside_a_userfaultfd) { FOR_BOTH_SIZES(size) check_target(size, has_a_userfaultfd); }

#ifdef __x86_64__
// All of its system calls but those made in the C library would bring it a SIGSYS, as those of a program under Wine do.
static void dispatches_its_calls(void) {
  Dl_info libc;
  CHECK(dladdr(dlsym(RTLD_NEXT, "read"), &libc));
  size_t length = (char *)dlsym(RTLD_NEXT, "environ") - (char *)libc.dli_fbase;
  if (prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, libc.dli_fbase, length, NULL)) skip("no dispatch");
  plain();
}

// The command makes its calls from the loader's code, which with musl is the C library.
#ifdef __GLIBC__
SCENARIO(under_syscall_user_dispatch) { CHECK(!check_target(LARGE, dispatches_its_calls)); }
#else
SCENARIO(under_syscall_user_dispatch) { check_target(LARGE, dispatches_its_calls); }
#endif
#endif

// It stays in a restartable sequence, which only an abort may leave, until the pipe of orders is closed.
static void spins_in_a_sequence(void) {
  const ptrdiff_t *offset = dlsym(RTLD_DEFAULT, "__rseq_offset");
  const unsigned *size = dlsym(RTLD_DEFAULT, "__rseq_size");
  errno = ENOSYS;
  if (!size || !*size) skip("no restartable sequences");
  uint64_t *current = (uint64_t *)((char *)__builtin_thread_pointer() + *offset) + 1;
  CHECK(fcntl(orders, F_SETFL, O_NONBLOCK) == 0);
  say_ready();
  for (char order; read(orders, &order, 1) != 0;) {
    int was_aborted = 1;
#ifdef __x86_64__
    __asm__ volatile(
        ".pushsection .data\n.balign 32\n9: .long 0, 0\n.quad 1f, 2f - 1f, 4f\n.popsection\n"
        "lea 9b(%%rip), %%rax\n mov %%rax, (%1)\n"
        "1: cmpq $0, (%1)\n jne 1b\n"
        "2: mov $0, %0\n jmp 4f\n.long 0x53053053\n4:"
        : "+r"(was_aborted)
        : "r"(current)
        : "rax", "memory", "cc");
#else
    __asm__ volatile(
        ".pushsection .data\n.balign 32\n9: .long 0, 0\n.quad 1f, 2f - 1f, 4f\n.popsection\n"
        "adrp x9, 9b\n add x9, x9, :lo12:9b\n str x9, [%1]\n"
        "1: ldr x9, [%1]\n cbnz x9, 1b\n"
        "2: mov %w0, 0\n b 4f\n.inst 0xd428bc00\n4:"
        : "+r"(was_aborted)
        : "r"(current)
        : "x9", "memory");
#endif
    CHECKF(was_aborted, "the sequence went on after an interruption");
  }
}

SCENARIO(a_restartable_sequence_is_aborted) {
  FOR_BOTH_SIZES(size) {
    struct target target = start_target(size, spins_in_a_sequence);
    for (int i = 0; i < 3; i++) ask(target.pid, "leaks", 23, ONE_LEAK);
    CHECK(close(target.orders) == 0);
    // A signal that stops it makes sure of one more abort.
    int status;
    while (kill(target.pid, SIGSTOP) == 0 && waitpid(target.pid, &status, WUNTRACED) > 0 && WIFSTOPPED(status))
      kill(target.pid, SIGCONT), usleep(1000);
    CHECKF(status == 0, "the target ended with status %#x", status);
  }
}

static void never_returns(struct gc_visitor *visitor UNUSED, void *context UNUSED) {
  for (;;) opaque(0);
}

static void has_an_endless_check(void) {
  CHECK(gc_add_root_callback(never_returns, NULL) == 0);
  plain();
}

SCENARIO(killing_the_command_leaves_no_snapshot) {
  CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
  FOR_BOTH_SIZES(size) {
    struct target target = start_target(size, has_an_endless_check);
    pid_t command = fork(), snapshot = 0;
    if (command == 0) exec_command(command_line("leaks", target.pid));
    // Only the callback takes so much time.
    while (!snapshot || atol(stat_field(snapshot, 14)) < sysconf(_SC_CLK_TCK) / 4) {
      usleep(10 * 1000);
      if (!(snapshot = child_of(target.pid)) && child_of(command)) snapshot = child_of(child_of(command));
    }
    pid_t tracer = child_of(command);
    CHECK(kill(command, SIGKILL) == 0 && wait_for_child(command) == SIGKILL && wait_for_child(tracer) == SIGTERM);
    CHECKF(!*stat_field(snapshot, 3), "the snapshot is still there");
    end_target(&target);
  }
}

static char trace_of_callback[] = "/tmp/hunkgc-callback-XXXXXX";

static void reaches_outside(struct gc_visitor *visitor UNUSED, void *context UNUSED) {
  rmdir(trace_of_callback);
  ssize_t written UNUSED = write(answers, "", 1);
}

static void has_a_callback_with_effects(void) {
  CHECK(gc_add_root_callback(reaches_outside, NULL) == 0);
  plain();
}

// The command may have rights that the process has not.
SCENARIO(code_in_a_snapshot_affects_nothing_outside) {
  CHECK(mkdtemp(trace_of_callback));
  FOR_BOTH_SIZES(size) check_target(size, has_a_callback_with_effects);
  CHECK(rmdir(trace_of_callback) == 0);
}

// Shows the command control groups that the test makes up, in a file system of this process's own.
static void mock_control_groups(void) {
  enter(CLONE_NEWNS);
  CHECK(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
  // A process is in no group until a hierarchy has been mounted once.
  char groups[2];
  if (read(open("/proc/self/cgroup", O_RDONLY | O_CLOEXEC), groups, sizeof groups) <= 0 &&
      mount("none", "/sys/fs/cgroup", "cgroup2", 0, NULL) != 0)
    skip("no control groups");
  if (mount("none", "/sys/fs/cgroup", "tmpfs", 0, NULL) != 0) skip("no control groups");
}

static void freeze(void) {
  mock_control_groups();
  CHECK(dprintf(creat("/sys/fs/cgroup/cgroup.freeze", 0600), "1\n") > 0);
}

// It would make the call only once it is thawed.
SCENARIO(a_frozen_process_is_not_asked_to_fork) {
  before_command = freeze;
  CHECK(!check_target(LARGE, plain));
}

static void limit_memory(void) {
  mock_control_groups();
  CHECK(dprintf(creat("/sys/fs/cgroup/memory.max", 0600), "%zu\n", 300 * MIB) > 0);
  CHECK(dprintf(creat("/sys/fs/cgroup/memory.current", 0600), "%zu\n", 200 * MIB) > 0);
}

SCENARIO(a_copy_that_does_not_fit_is_refused) {
  before_command = limit_memory;
  check_target(SMALL, has_few_processes_left);
  struct target target = start_target(LARGE, has_few_processes_left);
  ask(target.pid, "leaks", 2, "only 100 MiB are free");
  end_target(&target);
}

// Rewrites the version in each of the library's notes to an earlier one.
static int backdate_note(struct dl_phdr_info *object, size_t size UNUSED, void *unused UNUSED) {
  int found = 0;
  for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum; segment++) {
    if (segment->p_type != PT_NOTE) continue;
    char *name = (char *)object->dlpi_addr + segment->p_vaddr, *end = name + segment->p_memsz;
    for (; (name = memmem(name, end - name, "hunkgc\0", 8)); name += 8, found = 1)
      CHECK(pwrite(open("/proc/self/mem", O_WRONLY), &(uint32_t){0}, 4, address(name + 8)) == 4);
  }
  return found;
}

static void runs_an_older_library(void) {
  CHECK(dl_iterate_phdr(backdate_note, NULL) == 1);
  plain();
}

SCENARIO(an_older_library_is_refused_and_left_alone) {
  struct target target = start_target(SMALL, runs_an_older_library);
  ask(target.pid, "leaks", 2, "an older release");
  ask(target.pid, "stacks all", 2, "an older release");
  ask(target.pid, "stats", 2, "an older release");
  end_target(&target);
}
