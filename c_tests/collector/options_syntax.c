// HUNKGC_OPTIONS takes every documented spelling in silence, and each mistake costs one line and nothing else.
#include "child.h"
#include "collector.h"
#include "manual.h"

// What the program under the options does. Its status is the number of collections in 100 allocations.
static int probe(void) {
  for (int i = 0; i < 100; i++) stamped(i);
  for (int i = 0; i < 1000; i++) need(640);
  return (int)collection_count(NULL);
}

static void run_probe(void *options) { exec_self(options, "probe"); }

static const char *output_with(const char *options, int collections) {
  const struct outcome *outcome = in_child(run_probe, options);
  CHECKF(outcome->status == collections << 8, "%.200s: status %#x: %s", options, outcome->status, outcome->output);
  return outcome->output;
}

static void check_silent(const char *options, int collections) {
  CHECKF(!*output_with(options, collections), "%s: %s", options, last_outcome->output);
}

static void check_complaint(const char *mistake, const char *named, const char *suggested) {
  char options[4096];
  snprintf(options, sizeof options, "%s:collect_every=10", mistake);
  const char *text = output_with(options, 10);
  CHECKF(strstr(text, "hunkgc: ") == text && count_of(text, "\n") == 1, "%.200s: not one line: %s", mistake, text);
  CHECKF(strstr(text, named) && strstr(text, suggested), "%.200s: no %s or no %s in: %s", mistake, named, suggested,
         text);
}

static void check_separators_and_quotes(void) {
  check_silent("", 0);
  check_silent("stats=0:collect_every=10", 10);
  check_silent("stats=0,collect_every=10", 10);
  check_silent("  stats=0   collect_every=10 ,:", 10);
  check_silent("collect_every=5:collect_every=20", 5);
  check_silent("collect_every=\"10\":stats='no'", 10);
  check_silent("suppressions='/dev/null':log_path=\"/dev/null\":collect_every=10", 10);
  check_silent("leaks=0:stacks=off:stacks=sample:stacks=all:exitcode=0:exitcode=7:format=text:format=json:format=lsan",
               0);
  check_silent("heap_limit=512M:heap_limit=2G:markers=4:pointer_mask=0xffffffffffffffff", 0);
  check_silent("huge_pages=always:huge_pages=never:huge_pages=auto:decay=0:decay=never:decay=1.5s:background=1", 0);
  check_complaint("format='a b:c,d'", "a b:c,d", "format");
}

static void check_switches(void) {
  static const char *const off[] = {"stats=0", "stats=no", "stats=FALSE", "stats=Off"};
  static const char *const on[] = {"stats=1", "stats=YES", "stats=true", "stats=oN"};
  for (int i = 0; i < 4; i++) {
    check_silent(off[i], 0);
    const char *text = output_with(on[i], 0);
    CHECKF(
        strstr(text, "hunkgc:") == text && strcasestr(text, "live") && strcasestr(text, "idle") && strstr(text, "640"),
        "%s: %s", on[i], text);
  }
}

static void check_mistakes(void) {
  check_complaint("huge_pages=sometimes", "huge_pages", "never");
  check_complaint("decay=10", "decay", "500ms");
  check_complaint("background=soon", "background", "soon");
  check_complaint("makrers=2", "makrers", "markers");
  check_complaint("heap_limt=1G", "heap_limt", "heap_limit");
  check_complaint("lekas=1", "lekas", "leaks");
  check_complaint("logpath=x", "logpath", "log_path");
  check_complaint("format=jsno", "jsno", "json");
  check_complaint("stacks=sampel", "sampel", "sample");
  check_complaint("stats=ture", "ture", "true");
  check_complaint("markers=many", "many", "markers");
  check_complaint("heap_limit=12Q", "12Q", "heap_limit");
  check_complaint("heap_limit", "heap_limit", "");
  check_complaint("\xff\xfe=1", "", "");
  char very_long[3000] = {0};
  check_complaint(memset(very_long, 'x', sizeof very_long - 1), "xxxx", "");
  CHECK(count_of(output_with("makrers=2 format=jsno", 0), "\n") == 2);
  CHECK(count_of(output_with("collect_every=10:format='unclosed", 10), "\n") == 1);
}

int main(int argc, char **argv UNUSED) {
  if (argc > 1) return probe();
  check_separators_and_quotes();
  check_switches();
  check_mistakes();
  return 0;
}
