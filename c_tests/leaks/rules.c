// The functions, the options and LeakSanitizer's conventions. Each scenario looks at a whole run of this program.
//
// options: leaks=0
// timeout: 180
#include "leaks.h"

#include "scenario.h"

#include <hunkgc.h>

static const char *defaults(const char *variable) { return getenv(variable) ?: ""; }
const char *__lsan_default_options(void) { return defaults("DEFAULT_OPTIONS"); }
const char *__lsan_default_suppressions(void) { return defaults("DEFAULT_SUPPRESSIONS"); }
int __lsan_is_turned_off(void) { return getenv("TURNED_OFF") != NULL; }

// --- Programs, which a scenario runs by name.

NOINLINE static void *holder_of_one(void) {
  void *volatile *block = malloc(16);
  *block = malloc(5);
  return (void *)block;
}

static void leaky(void) {
  printf("buffered output");
  lose(11);
  lose(22);
}

static void ignoring(void) {
  CHECK(gc_ignore_leak((char *)holder_of_one() + 3) == 0);
  CHECK_ERROR(gc_ignore_leak(&errno), -1, EINVAL);
  void *reused = malloc(48);
  CHECK(gc_ignore_leak(reused) == 0);
  free(reused);
  lose(48);
}

static void *lose_in_thread(void *unused) {
  lose(32);
  return unused;
}

static void *allocate_and_end(void *unused UNUSED) { return malloc(16); }

// Its first call takes over the cache of the thread that has ended.
static void *free_and_lose_unseen(void *block) {
  __lsan_disable();
  free(block);
  lose(16);
  __lsan_enable();
  return NULL;
}

static void disabling(void) {
  join_thread(start_thread(free_and_lose_unseen, address(join_thread(start_thread(allocate_and_end, 0)))));
  __lsan_ignore_object(holder_of_one());
  __lsan_disable();
  __lsan_disable();
  __lsan_enable();
  for (int i = 0; i < 100; i++) holder_of_one();
  join_thread(start_thread(lose_in_thread, 0));
  __lsan_enable();
  lose(16);
}

static void with_regions(void) {
  void **shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  shared[0] = malloc(1);
  shared[1] = malloc(2);
  __lsan_register_root_region(shared, 8);
  __lsan_register_root_region(shared + 1, 8);
  __lsan_unregister_root_region(shared + 1, 8);
}

NOINLINE static void point_to(void *target) {
  void *volatile *block = malloc(16);
  *block = target;
}

NOINLINE static void known_to_leak(void *target) {
  void *volatile *block = malloc(16);
  *block = target;
  opaque(0);
}

// Whichever leak a report lists a shared block under, the known one reaches it too.
static void sharing(void) {
  void *first = holder_of_one(), *second = holder_of_one();
  point_to(first), known_to_leak(first);
  known_to_leak(second), point_to(second);
}

static void keeping(void) {
  static void *volatile kept[3];
  for (size_t i = 0; i < opaque(COUNT(kept)); i++) kept[i] = malloc(160);
}

static void counting(void) {
  CHECK(gc_check_leaks() == 0);
  holder_of_one();
  scrub();
  errno = 0;
  CHECK(gc_check_leaks() == 2 && gc_check_leaks() == 2 && errno == 0);
  CHECK(wait(NULL) == -1 && errno == ECHILD);
  printf("recoverable=%d", __lsan_do_recoverable_leak_check());
}

static void checking_early(void) {
  if (getenv("LEAK_FIRST")) leaky();
  scrub();
  __lsan_do_leak_check();
  printf("went on");
  lose(7);
}

static void forking(void) {
  lose(160);
  pid_t child = fork();
  if (child == 0)
    lose(48);
  else
    printf("child status %d", wait_for_child(child));
}

static void forking_and_recording_less(void) {
  lose(160);
  pid_t child = fork();
  if (child != 0) _exit(wait_for_child(child) != 0);
  CHECK(gc_set_option("stacks", "off") == 0);
  lose(48);
}

static void unaligned(void) {
  static char packed[16];
  void *block = malloc(9);
  memcpy((char *)opaque_pointer(packed) + 1, &block, sizeof block);
}

static void closing_all(void) {
  lose(12);
  for (int descriptor = 3; descriptor < 2000; descriptor++) close(descriptor);
}

static void leaking_steadily(void) {
  for (int i = 0; i < 100000; i++) {
    free(opaque_pointer(malloc(64)));
    lose(64);
  }
}

static void switching_on(void) {
  lose(64);
  CHECK(gc_set_option("leaks", "1") == 0);
  lose(13);
}

static void counted(void) {
  gc_type type = gc_type_register(&(gc_type_info){.name = "widget", .count_size = 4});
  sink = gc_alloc_typed(type, 32);
  sink = gc_alloc(64);
  sink = NULL;
}

static void freeing_twice(void) {
  void *block = holder_of_one(), *again = opaque_pointer(block);
  free(block);
  free(again);
}

// The program's own functions are found by their distance from this one, which is the same in every run.
NOINLINE static void run_program(void) {
  const char *distance = getenv("PROGRAM");
  if (!distance) return;
  ((void (*)(void))((uintptr_t)run_program + atol(distance)))();
  scrub();
  exit(0);
}

SCENARIO(program) { run_program(); }

static void start_program(void *options) {
  unsetenv("HUNKGC_OPTIONS");
  exec_self(options, "program");
}

// Runs `body` in a new process. It must end with `status`, as the shell gives it, and print `wanted`.
static const char *expect(void (*body)(void), const char *options, int status, const char *wanted) {
  char distance[32];
  snprintf(distance, sizeof distance, "%ld", (long)((uintptr_t)body - (uintptr_t)run_program));
  setenv("PROGRAM", distance, 1);
  const struct outcome *run = in_child(start_program, options);
  int found = WIFSIGNALED(run->status) ? 128 + WTERMSIG(run->status) : WEXITSTATUS(run->status);
  CHECKF(found == status && strstr(run->output, wanted), "with %s: status %d, not %d and \"%s\": %s", options, found,
         status, wanted, run->output);
  return run->output;
}

#define LEAKED(bytes, blocks) " " #bytes " byte(s) leaked in " #blocks " allocation(s)"

// --- Rules.

SCENARIO(output_comes_first_and_the_status_is_as_asked) {
  expect(leaky, "leaks=1", 23, "buffered output==");
  expect(leaky, "leaks=1:exitcode=7", 7, LEAKED(33, 2));
  expect(leaky, "leaks=1:exitcode=0", 0, LEAKED(33, 2));
  expect(leaky, "leaks=1:format=json", 23, "\"hunkgc-report\"");
  expect(leaky, "leaks=1:log_path=/dev/null/log", 2, "/dev/null/log");
}

SCENARIO(without_stacks_sizes_are_usable_ones) { expect(leaky, "leaks=1:stacks=off", 23, LEAKED(48, 2)); }

SCENARIO(an_ignored_block_hides_what_it_holds_until_it_is_freed) {
  expect(ignoring, "leaks=1", 23, LEAKED(48, 1));
  expect(ignoring, "leaks=1:stacks=off", 23, LEAKED(48, 1));
}

SCENARIO(disabling_nests_and_is_per_thread) {
  expect(disabling, "leaks=1", 23, LEAKED(48, 2));
  expect(disabling, "leaks=1:stacks=off", 23, LEAKED(48, 2));
  CHECK(*expect(disabling, "", 0, "") == 0);
}

SCENARIO(root_regions_come_and_go) { expect(with_regions, "leaks=1", 23, LEAKED(2, 1)); }

SCENARIO(a_check_on_request_counts_blocks_and_leaves_no_trace) {
  expect(counting, "", 0, "recoverable=0");
  expect(counting, "leaks=1", 23, "recoverable=1");
}

SCENARIO(an_early_check_ends_the_program_or_is_the_last) {
  expect(checking_early, "leaks=1", 0, "went on");
  setenv("LEAK_FIRST", "1", 1);
  CHECK(!strstr(expect(checking_early, "leaks=1", 23, "buffered output"), "went on"));
  expect(checking_early, "", 0, "went on");
}

SCENARIO(a_child_reports_its_own_leaks_and_keeps_its_status) {
  const char *modes[] = {"leaks=1", "leaks=1:stacks=off"};
  for (size_t i = 0; i < COUNT(modes); i++) {
    const char *output = expect(forking, modes[i], 23, "child status 0");
    CHECKF(strstr(output, LEAKED(48, 1)) && strstr(output, LEAKED(160, 1)), "%s", output);
  }
}

SCENARIO(a_child_that_stops_recording_still_reports_its_own_leaks) {
  expect(forking_and_recording_less, "leaks=1", 0, LEAKED(48, 1));
}

static const char *with_lsan(const char *lsan, void (*body)(void), int status, const char *wanted) {
  setenv("LSAN_OPTIONS", lsan, 1);
  return expect(body, "leaks=1", status, wanted);
}

SCENARIO(lsan_options_apply) {
  with_lsan("detect_leaks=0", leaky, 0, "");
  with_lsan("leak_check_at_exit=false", leaky, 0, "");
  with_lsan("abort_on_error=1", leaky, 128 + SIGABRT, "buffered output");
  with_lsan("report_objects=1", leaky, 23, " (11 bytes)\n");
  with_lsan("use_unaligned=0", unaligned, 23, LEAKED(9, 1));
  with_lsan("use_unaligned=1", unaligned, 0, "");
  CHECK(!strstr(with_lsan("malloc_context_size=2", leaky, 23, "#1 lose"), "#2"));
  CHECK(!strstr(with_lsan("max_leaks=1:print_summary=0", leaky, 23, "leak of 22"), "leak of 11"));
  CHECK(!strstr(with_lsan("verbosity=1 exitcode=9", leaky, 9, ""), "verbosity"));
  expect(leaky, "leaks=1:exitcode=8", 8, "");
  setenv("LSAN_OPTIONS", "detect_leaks=1", 1);
  expect(leaky, "", 0, "");
}

SCENARIO(the_programs_defaults_apply) {
  setenv("DEFAULT_OPTIONS", "exitcode=5", 1);
  expect(leaky, "leaks=1", 5, "");
  with_lsan("exitcode=6", leaky, 6, "");
  setenv("DEFAULT_SUPPRESSIONS", "leak:^holder_of_one$\n", 1);
  expect((void (*)(void))holder_of_one, "leaks=1", 0, "holder_of_one");
  setenv("TURNED_OFF", "1", 1);
  expect(leaky, "leaks=1", 0, "");
}

SCENARIO(a_suppression_hides_what_its_blocks_share_with_other_leaks) {
  expect(sharing, "leaks=1", 23, LEAKED(106, 8));
  setenv("DEFAULT_SUPPRESSIONS", "leak:known_to_leak", 1);
  expect(sharing, "leaks=1", 23, LEAKED(32, 2));
}

SCENARIO(a_suppression_can_be_for_one_kind_of_leak) {
  setenv("DEFAULT_SUPPRESSIONS", "{\nx\nMemcheck:Leak\nmatch-leak-kinds: indirect\nfun:malloc\n}", 1);
  expect(sharing, "leaks=1", 23, LEAKED(64, 4));
}

SCENARIO(json_counts_the_reachable_heap) {
  expect(keeping, "leaks=1:format=json", 0, "\"bytes\":480,\"blocks\":3");
  expect(keeping, "leaks=1:format=json:stacks=off", 0, "\"160-byte blocks\",\"bytes\":480,\"blocks\":3");
}

SCENARIO(the_report_survives_closing_every_other_descriptor) { expect(closing_all, "leaks=1", 23, LEAKED(12, 1)); }

SCENARIO(a_sample_names_a_leak_that_reuses_a_temporary) {
  CHECK(strstr(expect(leaking_steadily, "leaks=1:stacks=sample", 23, LEAKED(6400000, 100000)), "#1 lose"));
}

SCENARIO(checking_can_be_turned_on_late) { expect(switching_on, "", 23, LEAKED(77, 2)); }

SCENARIO(counted_blocks_leak_by_type_and_garbage_does_not) {
  CHECK(strstr(expect(counted, "leaks=1", 23, LEAKED(32, 1)), "widget"));
}

SCENARIO(a_double_free_says_where_the_block_came_from) {
  expect(freeing_twice, "", 128 + SIGABRT, "set HUNKGC_OPTIONS=stacks=all");
  CHECK(count_of(expect(freeing_twice, "stacks=all", 128 + SIGABRT, "allocated from holder_of_one rules.c"), "\n") ==
        1);
}
