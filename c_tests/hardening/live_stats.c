// `hunkgc stats` puts each resident byte in its place, agrees with the kernel and with the library's own figures, and
// neither stops the process nor makes a call in it.
#include "collector.h"
#include "live.h"
#include "measure.h"
#include "mixed.h"
#include "scenario.h"

#include <linux/seccomp.h>

static void *blocks[200000];

static long long field(const char *name) {
  char key[64];
  snprintf(key, sizeof key, "\"%s\":", name);
  const char *at = strstr(last_outcome->output, key);
  CHECKF(at, "no %s in %s", name, last_outcome->output);
  return atoll(at + strlen(key));
}

static void near(const char *name, long long expected, long long slack) {
  CHECKF(llabs(field(name) - expected) <= slack, "%s is not %lld: %s", name, expected, last_outcome->output);
}

// Written by the target, once it has stopped allocating.
static struct { long long live, collectable, idle; } * told;
static gc_heap *private_heap;

static void tell_and_serve(void) {
  told->live = live_bytes(NULL) + (private_heap ? live_bytes(private_heap) : 0);
  told->idle = gc_heap_stat(NULL, GC_STAT_IDLE_BYTES);
  serve();
}

static long long kernel_figure(pid_t pid, const char *name) {
  char path[64], text[4096];
  snprintf(path, sizeof path, "/proc/%d/smaps_rollup", pid);
  return atoll(strstr(read_text(path, text, sizeof text), name) + strlen(name)) * KIB;
}

// Leaves the account in `last_outcome`, after checking what holds for any process.
static void account_for(void (*body)(void)) {
  told = mmap(NULL, sizeof *told, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  struct target target = start_target(SMALL, body);
  while (*stat_field(target.pid, 3) != 'S') sched_yield();
  ask(target.pid, "stats --format json", 0, "\"format\":\"hunkgc-stats\"");
  long long anonymous = field("live_bytes") + field("idle_bytes") + field("free_page_bytes") + field("metadata_bytes") +
                        field("other_anonymous_bytes");
  CHECKF(anonymous == kernel_figure(target.pid, "Anonymous:"), "not the kernel's figure: %s", last_outcome->output);
  near("resident_bytes", anonymous + field("shared_memory_bytes") + field("file_bytes"), 0);
  near("resident_bytes", kernel_figure(target.pid, "Rss:"), 256 * KIB);
  near("allocated_bytes", told->live, 0);
  end_target(&target);
}

static void of_every_sort(void) {
  for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = filled(256, 1);
  for (size_t i = 0; i < COUNT(blocks); i += 2) free(blocks[i]);
  blocks[0] = malloc(512 * MIB);
  memset(blocks[0], 1, 8 * MIB);
  for (size_t i = 1; i <= 16; i++) blocks[2 * i] = filled(MIB, 1);
  for (size_t i = 1; i <= 12; i++) free(blocks[2 * i]);
  memset(map_memory(20 * MIB), 1, 20 * MIB);
  memset(mmap(NULL, 6 * MIB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0), 1, 6 * MIB);
  tell_and_serve();
}

SCENARIO_WITH(each_part_gets_its_own, "decay=never:huge_pages=never") {
  account_for(of_every_sort);
  near("live_bytes", COUNT(blocks) * 128 + 12 * MIB, 128 * KIB);
  near("idle_bytes", COUNT(blocks) * 128, 256 * KIB);
  near("free_page_bytes", 12 * MIB, 256 * KIB);
  near("other_anonymous_bytes", 20 * MIB + sizeof blocks, 3 * MIB);
  near("shared_memory_bytes", 6 * MIB, 128 * KIB);
  near("metadata_bytes", MIB, MIB - 128 * KIB);
}

static void *free_every_third(void *first) {
  for (size_t i = (uintptr_t)first; i < 600; i += 3) free(blocks[i]);
  return NULL;
}

static void with_guests(void) {
  make_hosts();
  for (size_t i = 0; i < 600; i++) blocks[i] = memset(new_guest(8 + i * i % 4999), 1, 8 + i * i % 4999);
  free_every_third((void *)0);
  join_thread(start_thread(free_every_third, 1));
  tell_and_serve();
}

SCENARIO(guests_and_remote_frees_count_exactly) {
  account_for(with_guests);
  CHECK(strstr(last_outcome->output, "\"pages\":\"mixed\""));
  near("live_bytes", told->live, told->live / 4);
}

static void trimmed(void) {
  for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = filled(256, 1);
  for (size_t i = 0; i < COUNT(blocks); i++)
    if (i % 256) free(blocks[i]);
  malloc_trim(0);
  tell_and_serve();
}

SCENARIO_WITH(idle_room_that_went_back_does_not_count, "huge_pages=never") {
  account_for(trimmed);
  CHECK(told->idle > (long long)(40 * MIB));
  near("idle_bytes", COUNT(blocks) / 256 * (page_size() - 256), 256 * KIB);
}

static void in_huge_pages(void) {
  for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = filled(128, 1);
  tell_and_serve();
}

SCENARIO_WITH(the_unused_rest_of_a_huge_page_is_free_pages, "huge_pages=always") {
  account_for(in_huge_pages);
  if (!field("huge_page_bytes")) skip("the kernel gave no huge page");
  near("live_bytes", COUNT(blocks) * 128, 128 * KIB);
  CHECK(field("free_page_bytes") > 0);
}

static void only_read(void) {
  volatile char *block = blocks[0] = calloc(1, 64 * MIB);
  for (size_t at = 0; at < 64 * MIB; at += 4096) CHECK(block[at] == 0);
  tell_and_serve();
}

SCENARIO_WITH(pages_that_were_only_read_are_not_resident, "huge_pages=never") {
  account_for(only_read);
  near("live_bytes", 0, 256 * KIB);
}

static void collectable(void) {
  gc_type type = gc_type_register(&(gc_type_info){.name = "cell"});
  uint64_t before = live_bytes(NULL);
  for (size_t i = 0; i < 3001; i++) blocks[i] = i % 3 ? gc_alloc(16 + i % 700) : gc_alloc_typed(type, 48);
  for (size_t i = 0; i < 3001; i += 5) blocks[i] = NULL;
  must_collect(NULL);
  // These bins claim hunks here and there.
  for (size_t i = 0; i < 50; i++) blocks[5 * i] = i % 2 ? gc_alloc(16 + 13 * i) : gc_alloc_typed(type, 48);
  blocks[4000] = gc_alloc_leaf(MIB);
  private_heap = gc_heap_new(0, NULL, NULL);
  for (size_t i = 0; i < 50001; i++) memset(gc_heap_alloc(private_heap, type, 200), 1, 200);
  told->collectable = live_bytes(NULL) - before + live_bytes(private_heap);
  tell_and_serve();
}

SCENARIO(collectable_blocks_and_private_heaps_count_exactly) {
  account_for(collectable);
  near("collectable_bytes", told->collectable, 0);
  CHECK(field("live_bytes") > 10000000);
}

// Any system call but these three would end it, and any stop would show as a switch.
static void strict(void) {
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT)) skip("no strict mode");
  serve();
}

static long switches(pid_t pid) {
  char path[64], text[4096];
  snprintf(path, sizeof path, "/proc/%d/status", pid);
  return atol(strstr(read_text(path, text, sizeof text), "\nvoluntary_ctxt_switches:") + 25);
}

SCENARIO(the_process_is_never_woken) {
  struct target target = start_target(SMALL, strict);
  while (*stat_field(target.pid, 3) != 'S') sched_yield();
  ask(target.pid, "stats", 0, "live blocks");
  long before = switches(target.pid);
  ask(target.pid, "stats --format prometheus", 0, "\nhunkgc_live_bytes{pid=");
  CHECK(switches(target.pid) == before);
  end_target(&target);
}

static void *churn(void *slots) {
  for (uint64_t state = address(slots);;) {
    void **slot = (void **)slots + next_random(&state) % 2000;
    free(*slot);
    *slot = malloc(random_size(&state, 20));
    if (next_random(&state) % 64 == 0) {
      gc_heap *heap = gc_heap_new(0, NULL, NULL);
      gc_heap_alloc(heap, GC_LEAF, 100);
      gc_heap_destroy(heap);
    }
  }
  return NULL;
}

static void busy(void) {
  for (int i = 0; i < 2; i++) start_thread(churn, address(blocks + 2000 * i));
  serve();
  _exit(0);
}

SCENARIO(a_heap_that_changes_can_always_be_read) {
  struct target target = start_target(SMALL, busy);
  for (int i = 0; i < 20; i++) {
    ask(target.pid, "stats --format json", 0, "resident_bytes");
    near("allocated_bytes", 0, 4000 * MIB);
    near("resident_bytes", 0, 1000 * MIB);
  }
  end_target(&target);
}
