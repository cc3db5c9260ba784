// What the options huge_pages and decay do.
#include "collector.h"
#include "injector.h"
#include "manual.h"
#include "measure.h"
#include "scenario.h"

// Whether the mapping that holds `block` has this flag: "hg" asks for huge pages, and "nh" forbids them.
static int is_advised(const void *block, const char *flag) {
  if (access("/sys/kernel/mm/transparent_hugepage", F_OK) != 0 || getenv("TEST_EMULATOR"))
    skip("there are no huge pages");
  FILE *file = fopen("/proc/self/smaps", "r");
  char line[512];
  int is_inside = 0;
  for (uintptr_t start, end; CHECK(fgets(line, sizeof line, file)), !is_inside || !strstr(line, "VmFlags:");)
    if (sscanf(line, "%lx-%lx ", &start, &end) == 2) is_inside = address(block) - start < end - start;
  fclose(file);
  return strstr(line, flag) != NULL;
}

static char *last_of_many_dense(void) {
  for (int i = 0; i < 100000; i++) filled(256, 1);
  return need(256);
}

SCENARIO(huge_pages_only_where_they_are_filled) {
  CHECK(is_advised(need(8 * MIB) + 4 * MIB, " nh") && is_advised(last_of_many_dense(), " hg"));
}

SCENARIO_WITH(huge_pages_always, "huge_pages=always") { CHECK(is_advised(need(8 * MIB) + 4 * MIB, " hg")); }

// The flag is what holds where the system's setting is "always".
SCENARIO_WITH(huge_pages_never, "huge_pages=never") {
  CHECK(is_advised(last_of_many_dense(), " nh") && is_advised(filled(40 * MIB, 1) + 20 * MIB, " nh"));
  CHECK(is_advised(gc_heap_alloc(gc_heap_new(0, NULL, NULL), GC_LEAF, 8 * MIB), " nh"));
}

SCENARIO(huge_pages_never_from_now_on) {
  char *block = last_of_many_dense();
  CHECK(is_advised(block, " hg") && gc_set_option("huge_pages", "never") == 0);
  CHECK(is_advised(block, " nh") && is_advised(last_of_many_dense(), " nh"));
}

// The lowest free page is used first, so later work leaves this range alone.
static uintptr_t fill_and_free(size_t size) {
  char *lower = need(MIB), *block = filled(size, 1);
  uintptr_t start = address(block);
  free(lower), free(block);
  return start;
}

static void work_a_little(void) { usleep(10000), free(need(300 * KIB)); }

SCENARIO_WITH(no_decay_time, "decay=0") { CHECK(resident_in(fill_and_free(MIB), MIB) == 0); }

SCENARIO_WITH(a_short_decay_time, "decay=40ms") {
  for (uintptr_t start = fill_and_free(MIB); resident_in(start, MIB);) work_a_little();
}

static void check_kept_until_trimmed(void) {
  uintptr_t start = fill_and_free(64 * MIB);
  for (int i = 0; i < 20; i++) work_a_little(), must_collect(NULL);
  CHECK(resident_in(start, 64 * MIB) == 64 * MIB && malloc_trim(0) == 1 && resident_in(start, 64 * MIB) == 0);
}

SCENARIO_WITH(a_long_decay_time, "decay=1h") { check_kept_until_trimmed(); }
SCENARIO_WITH(never_decay, "decay=never") { check_kept_until_trimmed(); }

SCENARIO_WITH(decay_changed_later, "decay=never") {
  uintptr_t start = fill_and_free(8 * MIB);
  CHECK(resident_in(start, 8 * MIB) == 8 * MIB && gc_set_option("decay", "20ms") == 0);
  while (resident_in(start, 8 * MIB)) work_a_little();
}

static uintptr_t sleepers_hole;

// The first block keeps the page, and the second waits among the just-freed.
static void *free_and_sleep(void *unused) {
  address(memalign(4 * KIB, 32 * KIB));
  char *block = memset(memalign(4 * KIB, 32 * KIB), 1, 32 * KIB);
  uintptr_t hole = address(block);
  free(block);
  STORE(sleepers_hole, hole);
  for (;;) pause();
  return unused;
}

SCENARIO_WITH(a_thread_at_work_trims_one_that_sleeps, "decay=40ms") {
  start_thread(free_and_sleep, 0);
  while (!LOAD(sleepers_hole) || resident_in(sleepers_hole, 32 * KIB)) work_a_little();
}

static int refusals;

static void refuse(int signal_number UNUSED, siginfo_t *info UNUSED, void *context) {
  refusals++;
  set_call_result(context, -EINVAL);
}

SCENARIO_WITH(memory_that_cannot_go_back_is_not_taken_for_zero, "decay=0") {
  need_seccomp();
  trap(SYS_madvise, BPF_JEQ, 0, refuse);
  for (size_t size = 100; size < 64 * MIB; size *= 3) {
    char *kept = filled(size, 2);
    free(filled(size, 1));
    malloc_trim(0);
    CHECK(all_bytes(calloc(1, size), size, 0) && all_bytes(gc_alloc(size), size, 0) && all_bytes(kept, size, 2));
  }
  CHECK(refusals > 0 && gc_heap_verify(NULL) == 0);
}
