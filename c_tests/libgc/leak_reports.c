// Leak finding gives hunkgc's own reports: stacks, exact sizes, indirect leaks, suppressions and options.
// not on Boehm: its reports are its own
#include "libgc.h"

static void *volatile held;

static NOINLINE void *make_text(void) { return opaque_pointer(GC_realloc(GC_malloc_atomic(5), 1001)); }

static NOINLINE void make_owner(void) {
  held = GC_malloc(24);
  *(void **)held = make_text();
  held = NULL;
}

// On a thread that ends, so that no stale word keeps the blocks.
static void *lose(void *unused UNUSED) {
  make_owner();
  return NULL;
}

static void lose_and_exit(void *unused UNUSED) {
  GC_set_find_leak(1);
  GC_INIT();
  join_thread(start_thread(lose, 0));
  exit(0);
}

SCENARIO(a_report_has_stacks_and_exact_sizes) {
  const struct outcome *outcome = in_child(lose_and_exit, NULL);
  const char *text = outcome->output;
  const char *parts[] = {"Direct leak of 24 byte", "Indirect leak of 1001 byte",
                         "#0 GC_malloc\n",         "from make_text",
                         "#1 make_owner",          "1025 byte(s) leaked in 2 allocation"};
  for (size_t i = 0; i < COUNT(parts); i++) CHECKF(strstr(text, parts[i]), "no %s in: %s", parts[i], text);
  CHECK(outcome->status == 0);
}

SCENARIO_WITH(options_choose_the_format_and_the_status, "format=json:exitcode=9") {
  const struct outcome *outcome = in_child(lose_and_exit, NULL);
  CHECKF(outcome->status == W_EXITCODE(9, 0) && *outcome->output == '{' && strstr(outcome->output, "\"make_text\""),
         "%s", outcome->output);
}

SCENARIO_WITH(a_suppression_covers_what_its_block_holds, "exitcode=9") {
  char options[64];
  int file = memfd_create("suppressions", 0);
  CHECK(dprintf(file, "leak:make_owner\n") > 0);
  snprintf(options, sizeof options, "suppressions=/proc/%d/fd/%d", getpid(), file);
  given("LSAN_OPTIONS", options);
  given("GC_ABORT_ON_LEAK", "1");
  const struct outcome *outcome = in_child(lose_and_exit, NULL);
  CHECKF(outcome->status == 0 && !strstr(outcome->output, "leak of"), "%s", outcome->output);
}
