// In leak-finding mode, a block that becomes unreachable without being freed is reported once, with its site.
#define GC_DEBUG
#include "libgc.h"

static void *volatile slots[MANY];

static NOINLINE void lose(int i) { slots[i] = GC_MALLOC(i < 20 ? 24 : 0), slots[i] = i < 20 ? NULL : slots[i]; }
static const int line_of_loss = __LINE__ - 1;

static void keep_or_free(int i) {
  slots[i] = GC_REALLOC(GC_MALLOC(24), 24 + 100 * i);
  GC_FREE(GC_STRDUP("text"));
  GC_free(GC_malloc(40));
  CHECK(GC_MALLOC_UNCOLLECTABLE(24));
}

static void start(void) {
  GC_set_find_leak(1);
  GC_INIT();
  CHECK(GC_get_find_leak());
}

static int names_the_site(const char *text) {
  char site[32];
  snprintf(site, sizeof site, "leaks.c:%d", line_of_loss);
  return strstr(text, site) != NULL;
}

static void behave(void *unused UNUSED) {
  start();
  repeat(keep_or_free);
  collect();
  exit(0);
}

SCENARIO(blocks_that_are_kept_or_freed_are_no_leaks) {
  const struct outcome *outcome = in_child(behave, NULL);
  CHECKF(outcome->status == 0 && !*outcome->output, "%s", outcome->output);
}

static void lose_and_collect(void *unused UNUSED) {
  start();
  repeat(lose);
  collect();
  fputs("again\n", stderr);
  collect();
}

SCENARIO(a_collection_reports_each_leak_once) {
  const struct outcome *outcome = in_child(lose_and_collect, NULL);
  const char *again = strstr(outcome->output, "again\n");
  CHECKF(outcome->status == 0 && again && names_the_site(outcome->output), "%s", outcome->output);
  CHECKF(strlen(again) < (size_t)(again - outcome->output), "%s", outcome->output);
}

static void lose_and_exit(void *unused UNUSED) {
  GC_INIT();
  repeat(lose);
  exit(5);
}

SCENARIO(the_environment_asks_for_a_report_at_exit) {
  given("GC_FIND_LEAK", "1");
  const struct outcome *outcome = in_child(lose_and_exit, NULL);
  CHECKF(outcome->status == W_EXITCODE(5, 0) && names_the_site(outcome->output), "%s", outcome->output);
  given("GC_ABORT_ON_LEAK", "1");
  CHECK(aborted(in_child(lose_and_exit, NULL)));
}

static void finalize(void *block UNUSED, void *data UNUSED) { FAIL("a finalizer ran"); }

static void attach(int i) {
  void *block = GC_malloc(24);
  GC_register_finalizer(block, finalize, NULL, NULL, NULL);
  CHECK(GC_general_register_disappearing_link((void **)&watches[i], block) == GC_UNIMPLEMENTED);
}

static void attach_and_collect(void *unused UNUSED) {
  start();
  repeat(attach);
  collect();
  GC_invoke_finalizers();
}

SCENARIO(there_are_no_finalizers_or_links) {
  const struct outcome *outcome = in_child(attach_and_collect, NULL);
  CHECKF(outcome->status == 0 && strcasestr(outcome->output, "leak"), "%s", outcome->output);
}

static int kind;

static void describe(void *block, char *text) { snprintf(text, GC_TYPE_DESCR_LEN, "widget of %d", *(int *)block); }
static void widget(int i UNUSED) { *(volatile int *)GC_debug_generic_or_special_malloc(24, kind, GC_EXTRAS) = 77; }

static void lose_widgets(void *unused UNUSED) {
  start();
  kind = GC_new_kind(GC_new_free_list(), GC_DS_LENGTH, 1, 1);
  GC_register_describe_type_fn(kind, describe);
  repeat(widget);
  collect();
}

SCENARIO(the_client_names_the_type) {
  const struct outcome *outcome = in_child(lose_widgets, NULL);
  CHECKF(strstr(outcome->output, "widget of 77"), "%s", outcome->output);
}
