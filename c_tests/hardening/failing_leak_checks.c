// Recording stacks and checking for leaks survive a lack of memory at any point. A check gives the right answer or says
// that it has none, and once there is memory again it gives the right answer.
//
// options: markers=1
// timeout: 300
#include "injector.h"
#include "leaks.h"
#include "scenario.h"

#include <hunkgc.h>

static const struct fault faults[] = {
    {"mmap", ENOMEM, {SYS_mmap}},
    {"munmap", ENOMEM, {SYS_munmap}},
    {"madvise", EAGAIN, {SYS_madvise, SYS_mremap}},
};

// Stacks that end before glibc's frames spare the command its debug data.
const char *__lsan_default_options(void) { return "malloc_context_size=4:report_objects=1"; }
const char *__lsan_default_suppressions(void) { return "leak:no_such_function"; }

static size_t lost;
static void *volatile kept;

// Loses two blocks and keeps one from each of 2^(depth + 1) - 1 stacks.
static NOINLINE void leak(int depth) {
  void *volatile *block = calloc(1, 24 + depth), *volatile *link = calloc(1, 16);
  if (block) lost += 1 + !!(*block = calloc(1, 40));
  if (link) *link = kept, kept = (void *)link;
  if (depth) leak(opaque(depth - 1));
  if (depth) leak(opaque(depth - 1));
  opaque(0);
}

static NOINLINE void leak_from_far_down(int depth, int frames) {
  frames ? leak_from_far_down(depth, opaque(frames - 1)) : leak(depth);
  opaque(0);
}

static void lose_blocks(int depth) {
  leak_from_far_down(depth, 4);
  scrub();
}

static void fail_each_call(size_t kinds, void (*body)(void)) {
  need_seccomp();
  // Each run has a limit of its own.
  alarm(0);
  for (const struct fault *fault = faults; fault < faults + kinds; fault++) {
    long runs = 0, stride = fault->calls[0] == SYS_madvise ? 16 : 1;
    for (long call = 0; survive(fault, call, call, body); call += stride, runs += 2)
      survive(fault, call, LONG_MAX, body);
    CHECKF(runs > 0, "%s is never called", fault->name);
    fprintf(stderr, "%s: %ld runs\n", fault->name, runs);
  }
}

// Returns whether there was an answer.
static int check_or_be_refused(void) {
  errno = 0;
  size_t found = gc_check_leaks();
  CHECKF(found == lost || (found == 0 && errno == ENOMEM), "%zu of %zu leaks, errno %d", found, lost, errno);
  return found == lost;
}

static void check_and_recover(void) {
  lose_blocks(8);
  check_or_be_refused();
  STORE(*faults_are_over, 1);
  lose_blocks(3);
  CHECK(check_or_be_refused());
}

SCENARIO_WITH(on_request, "stacks=all:log_path=/dev/null") { fail_each_call(COUNT(faults), check_and_recover); }

// The library takes small pieces from mappings of 256 KiB, which this refuses. Each step of the scenario leaves less of
// the last one, so that another piece is the first to fail. The command cannot start either, so the library writes the
// report.
static void check_with_no_new_mapping(void *unused UNUSED) {
  struct sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_execve, 4, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 0, 4),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
      BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, 256 * KIB, 0, 2),
      BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, MIB, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOMEM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  install_filter(code, COUNT(code), 0);
  lose_blocks(4);
  _exit(check_or_be_refused() ? 0 : 3);
}

SCENARIO_WITH(with_any_amount_of_room_left, "stacks=all:format=json") {
  need_seccomp();
  char path[400];
  int outcomes[2] = {0};
  memset(path, '/', sizeof path);
  strcpy(path + sizeof path - sizeof "dev/null", "dev/null");
  free(opaque_pointer(malloc(1)));
  for (int step = 0; step < 512; step++) {
    // The library keeps every value that a path has had.
    CHECK(gc_set_option("log_path", path) == 0);
    const struct outcome *run = in_child(check_with_no_new_mapping, NULL);
    CHECKF(run->status == 0 || (run->status == 3 << 8 && strstr(run->output, "because memory is short")),
           "step %d: status %#x: %s", step, run->status, run->output);
    outcomes[run->status == 0]++;
  }
  CHECKF(outcomes[0] && outcomes[1], "%d refusals and %d answers", outcomes[0], outcomes[1]);
}

// --- Whole runs of this program, and the command.

// With TO_LEAK set, it leaks before any scenario runs.
__attribute__((constructor)) static void leak_and_exit(void) {
  if (!getenv("TO_LEAK")) return;
  dprintf(1, "started\n");
  lose_blocks(6);
  dprintf(1, "lost %zu.\n", lost);
  exit(0);
}

static void shell(void *script) { execl("/bin/sh", "sh", "-c", script, (char *)NULL); }

// Takes the memory that `in_child(shell, ...)` needs, and sets $SELF to this program and $HUNKGC to the command.
static void prepare_shell(void) {
  char self[PATH_MAX] = "", command[PATH_MAX + 32];
  Dl_info library;
  CHECK(readlink("/proc/self/exe", self, sizeof self - 1) > 0 && dladdr(dlsym(RTLD_NEXT, "gc_alloc"), &library));
  int folder = strrchr(library.dli_fname, '/') - library.dli_fname;
  snprintf(command, sizeof command, "%.*s/../bin/hunkgc", folder, library.dli_fname);
  CHECK(setenv("SELF", self, 1) + setenv("HUNKGC", command, 1) == 0 && in_child(shell, "true")->status == 0);
}

static const char *script;

// Returns whether there was an answer.
static int run_script(void) {
  const struct outcome *run = in_child(shell, script);
  const char *count = strstr(run->output, "lost ");
  // The loader needs memory too.
  if (!strstr(run->output, "started") && !strstr(run->output, "cannot check")) return 0;
  CHECKF(count, "status %#x: %s", run->status, run->output);
  char summary[60];
  snprintf(summary, sizeof summary, " leaked in %ld allocation(s)", atol(count + strlen("lost ")));
  int is_refused = run->status == 2 << 8 && strstr(run->output, "because memory is short");
  int is_right = strstr(count, "lost 0.") ? run->status == 0 : run->status == 23 << 8 && strstr(run->output, summary);
  CHECKF((is_refused || is_right) && !strstr(run->output, "statically"), "status %#x: %s", run->status, run->output);
  return is_right;
}

static void try_script(void) { run_script(); }

static void fail_each_call_of(const char *text) {
  script = text;
  prepare_shell();
  CHECKF(run_script(), "there is no answer even when no call fails");
  fail_each_call(1, try_script);
}

SCENARIO(at_exit) { fail_each_call_of("TO_LEAK=1 HUNKGC_OPTIONS=leaks=1:suppressions=/dev/null $SELF"); }
SCENARIO(under_the_command) { fail_each_call_of("TO_LEAK=1 $HUNKGC run --top 1 $SELF"); }
SCENARIO(in_a_child_under_the_command) {
  fail_each_call_of("TO_LEAK=1 $HUNKGC run --top 1 --children --stacks off bash -c '$SELF; exit 0'");
}

static const char *ask(const char *request) {
  char text[100];
  snprintf(text, sizeof text, "exec $HUNKGC %s --top 1 --pid %d", request, getpid());
  const struct outcome *run = in_child(shell, text);
  if (run->status == 2 << 8 && strstr(run->output, "memory")) return NULL;
  CHECKF(strstr(run->output, "SUMMARY"), "%s: status %#x: %s", request, run->status, run->output);
  return run->output;
}

static int ask_for_leaks(void) {
  char summary[60];
  snprintf(summary, sizeof summary, " leaked in %zu allocation(s)", lost);
  const char *report = ask("leaks");
  CHECKF(!report || strstr(report, summary), "not %zu leaks: %s", lost, report);
  return report != NULL;
}

static void be_checked_and_recover(void) {
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  lose_blocks(6);
  if (lost) ask_for_leaks();
  ask("growth --over 0s");
  STORE(*faults_are_over, 1);
  lose_blocks(1);
  CHECK(ask_for_leaks());
}

SCENARIO_WITH(while_running, "stacks=all:leaks=1") {
  prepare_shell();
  fail_each_call(1, be_checked_and_recover);
}
