// No profile is shared, truncated or lost, and whatever happens to its file costs the program nothing.
#include "live.h"
#include "profile.h"
#include "scenario.h"

#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

SITE(in_parent, malloc(size))
SITE(in_the_child, malloc(size))

static const char *with_pid(const char *format, pid_t pid) {
  static char name[64];
  snprintf(name, sizeof name, format, pid);
  return name;
}

static int exists(const char *path) { return access(path, F_OK) == 0; }

SCENARIO(the_file_is_private_and_holds_no_contents) {
  enter_folder();
  umask(0);
  CHECK(close(open("heap", O_CREAT | O_WRONLY, 0666)) == 0);
  start_profile("1");
  free(strdup("a secret")), opaque_pointer(strdup("a secret"));
  struct stat status;
  CHECK(stat("heap", &status) == 0 && (status.st_mode & 0777) == 0600 && status.st_blocks * 512 <= (long)MIB);
  CHECK(system("grep -aq secret heap") == W_EXITCODE(1, 0));
}

static void check_child(pid_t (*make)(void), const char *option, const char *parents, const char *childs) {
  enter_folder();
  CHECK(gc_set_option("profile_rate", "1") == 0 && gc_set_option("profile", option) == 0);
  void *shared = in_parent(100);
  in_parent(20), free(in_parent(3));
  pid_t child = make();
  if (child == 0) {
    CHECK(chdir("/") == 0);
    free(shared), in_the_child(7);
    raise(SIGKILL);
  }
  CHECK(wait_for_child(child) == SIGKILL);
  const char *json = read_profile(with_pid(parents, getpid()));
  CHECK_BYTES(json, in_parent, 120, 123, 123);
  CHECK_BYTES(json, in_the_child, 0, 0, 0);
  json = read_profile(with_pid(childs, child));
  CHECK(strstr(json, with_pid("\"pid\":%d,", child)) && strstr(json, "\"state\":\"ended\""));
  CHECK_BYTES(json, in_parent, 20, 20, 20);
  CHECK_BYTES(json, in_the_child, 7, 7, 7);
}

SCENARIO(the_child_of_a_fork_has_its_own_file) { check_child(fork, "heap", "heap", "heap.%d"); }
#if !GLIBC_BEFORE(34)
SCENARIO(also_if_no_handler_runs) { check_child(_Fork, "%p.heap", "%d.heap", "%d.heap"); }
#endif

// The other runs of this program, which are told what to do by their options.
static pid_t run_again(const char *scenario) {
  pid_t child = fork();
  if (child == 0) exec_self("profile=heap:profile_rate=1", scenario);
  CHECK(wait_for_child(child) ==
        (strcmp(scenario, "as_a_service") == 0 || strcmp(scenario, "as_a_wrapper") == 0 ? SIGKILL : 0));
  return child;
}

static int is_run_again(void) { return strstr(getenv("HUNKGC_OPTIONS") ?: "", "profile=heap") != NULL; }

SCENARIO(as_a_service) {
  if (is_run_again()) in_the_child(getpid()), raise(SIGKILL);
}

SCENARIO(as_a_wrapper) {
  if (is_run_again()) in_parent(5), run_self("as_a_service");
}

SCENARIO(as_a_command) {
  if (is_run_again()) in_the_child(9);
}

SCENARIO(as_a_shell) {
  if (is_run_again()) syscall(SYS_exit_group, 0);
}

SCENARIO(a_restart_keeps_the_last_run_even_through_a_wrapper) {
  enter_folder();
  pid_t first = run_again("as_a_service"), second = run_again("as_a_wrapper");
  CHECK_BYTES(read_profile("heap.previous"), in_the_child, first, first, first);
  CHECK_BYTES(read_profile("heap"), in_the_child, second, second, second);
  CHECK(figures_of(read_profile("heap.before-exec"), "in_parent").live.bytes == 5);
}

SCENARIO(a_command_before_the_restart_does_not_oust_the_killed_run) {
  enter_folder();
  pid_t killed = run_again("as_a_service");
  run_again("as_a_command"), run_again("as_a_command"), run_again("as_a_service");
  CHECK_BYTES(read_profile("heap.killed"), in_the_child, killed, killed, killed);
  CHECK_BYTES(read_profile("heap.previous"), in_the_child, 9, 9, 9);
}

SCENARIO(nor_does_a_shell) {
  enter_folder();
  pid_t killed = run_again("as_a_service"), shell = fork();
  if (shell == 0) exec_self("profile=heap:profile_rate=1T", "as_a_shell");
  CHECK(wait_for_child(shell) == 0);
  run_again("as_a_service");
  CHECK_BYTES(read_profile("heap.killed"), in_the_child, killed, killed, killed);
}

static void exit_at_once(int signal_number UNUSED) { exit(0); }

// Most of the time goes to samples, which are entered under a lock.
SCENARIO_WITH(a_signal_handler_may_exit_amid_a_sample, "stats=1") {
  enter_folder();
  deadline(20);
  for (int i = 0; i < 20; i++) {
    pid_t child = fork();
    if (child == 0) {
      CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && freopen("/dev/null", "w", stderr));
      start_profile("1");
      signal(SIGALRM, exit_at_once), ualarm(2000 + 37 * i, 0);
      for (;;) free(in_the_child(i % 2 ? MIB : 16));
    }
    CHECK(wait_for_child(child) == 0);
  }
}

SCENARIO(a_program_that_inherits_the_option_has_its_own_file) {
  enter_folder();
  start_profile("1");
  in_parent(100);
  const char *json = read_profile(with_pid("heap.%d", run_again("as_a_command")));
  CHECK(figures_of(json, "in_the_child").live.bytes == 9 && strstr(json, "\"state\":\"exited\""));
  CHECK(figures_of(read_profile("heap"), "in_parent").live.bytes == 100 && !exists("heap.previous"));
}

// Many stacks, so that the file has to grow.
__attribute__((noipa)) static void branch(int depth) {
  if (depth == 0) return free(in_parent(100));
  branch(depth - 1);
  opaque(0);
  branch(depth - 1);
  opaque(0);
}

// `body` must end well, after one line from the library that holds `words`.
static void check_survives(void (*body)(void *), const void *argument, const char *words) {
  const struct outcome *outcome = in_child_or_skip(body, argument);
  CHECKF(outcome->status == 0 && strstr(outcome->output, words) && count_of(outcome->output, "\n") == 1,
         "status %#x: %s", outcome->status, outcome->output);
}

static void fail_to_start(void *path) {
  CHECK(gc_set_option("profile_rate", "1") == 0 && gc_set_option("profile", path) == -1);
  branch(3);
  CHECK_ERROR(gc_write_profile("out"), -1, EINVAL);
}

static void start_beside(void *unused UNUSED) {
  start_profile("1");
  CHECK(exists(with_pid("heap.%d", getpid())));
}

SCENARIO(what_is_no_profile_is_left_alone) {
  enter_folder();
  CHECK(system("echo precious >heap && ln -s heap link && mkfifo pipe") == 0);
  check_survives(fail_to_start, "missing/heap", "missing/heap: its folder does not exist");
  const char *paths[] = {"link", "pipe", "."};
  for (size_t i = 0; i < COUNT(paths); i++) check_survives(fail_to_start, paths[i], "not a plain file");
  check_survives(start_beside, NULL, "left alone");
  CHECK(system("test $(cat heap) = precious && test -L link && test -p pipe") == 0);
}

static void be_truncated(void *size) {
  start_profile("1");
  void *block = in_parent(1);
  CHECK(truncate("heap", (off_t)size) == 0);
  free(block), branch(10);
}

SCENARIO(the_file_is_truncated) {
  enter_folder();
  check_survives(be_truncated, (void *)0, "the profile ends here");
  check_survives(be_truncated, (void *)(64 * KIB), "no room for more stacks");
}

static void fill_up(void) {
  start_profile("1");
  branch(12);
  const char *json = read_profile("heap");
  long listed = figures_of(json, "in_parent").allocated.bytes, others = figures_of(json, "stacks").allocated.bytes;
  CHECKF(listed > 0 && others > 0 && listed + others == 100 << 12, "%ld and %ld", listed, others);
}

static void limit_files(void *size) {
  CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){(rlim_t)size, (rlim_t)size}) == 0);
  fail_to_start("heap");
  CHECK(!exists("heap"));
}

SCENARIO(files_are_limited_in_size) {
  enter_folder();
  check_survives(limit_files, (void *)KIB, "no room");
}

static void on_small_disk(void *is_full) {
  char map[32];
  snprintf(map, sizeof map, "0 %d 1", geteuid());
  if (unshare(CLONE_NEWNS) &&
      (unshare(CLONE_NEWUSER | CLONE_NEWNS) || dprintf(open("/proc/self/uid_map", O_WRONLY), "%s", map) < 0))
    skip("no mount namespace");
  if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) || mount("none", folder, "tmpfs", 0, "size=128k"))
    skip("no tmpfs");
  CHECK(chdir(folder) == 0);
  if (!is_full) return fill_up();
  for (int file = open("filler", O_CREAT | O_WRONLY, 0600); write(file, map, sizeof map) > 0;) {
  }
  fail_to_start("heap");
}

SCENARIO(the_disk_fills_up) {
  enter_folder();
  check_survives(on_small_disk, NULL, "no room for more stacks");
  check_survives(on_small_disk, "full", "no room for it");
}

static void allocate_on_order(void) {
  while (serve()) {
    for (int i = 0; i < 1000; i++) free(in_parent(64));
    for (int i = 0; i < 3; i++) in_the_child(20 * MIB);
  }
}

SCENARIO(the_command_starts_and_stops_it_in_a_running_process) {
  char prefix[PATH_MAX];
  CHECK(realpath(getenv("TEST_PREFIX") ?: "build", prefix) && setenv("TEST_PREFIX", prefix, 1) == 0);
  enter_folder();
  CHECK(gc_set_option("profile_rate", "1") == 0);
  struct target target = start_target(SMALL, allocate_on_order);
  order(&target);
  ask(target.pid, "profile --force missing/heap", 2, "has no folder");
  ask(target.pid, "profile --force heap", 0, "at its next allocation");
  ask(target.pid, "leaks", 23, "SUMMARY");
  order(&target);
  ask(target.pid, "leaks", 23, "As a sample, that stands for about");
  ask(target.pid, "profile off", 0, "no profile");
  order(&target);
  end_target(&target);
  const char *json = read_profile("heap");
  CHECK(figures_of(json, "in_parent").allocated.blocks == 1000 && figures_of(json, "in_the_child").live.blocks == 3);
}
