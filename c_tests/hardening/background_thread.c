// With background=1 one thread gives memory back while the program sleeps, and the program notices nothing else of it.
#include "collector.h"
#include "injector.h"
#include "manual.h"
#include "measure.h"
#include "scenario.h"
#include <sched.h>
#include <sys/mount.h>

#define QUICKLY "background=1:decay=40ms"

static long threads(void) { return status_field("Threads:"); }

// Less than is given back as it is freed.
static uintptr_t fill_and_free(void) {
  char *block = filled(2 * MIB, 1);
  uintptr_t start = address(block);
  free(block);
  return start;
}

// It makes no call of the allocator's, so without the thread it lasts until the deadline.
static void sleep_until_given_back(uintptr_t start, size_t size) {
  while (resident_in(start, size)) usleep(5000);
}

static void check_works(void *unused UNUSED) {
  sleep_until_given_back(fill_and_free(), 2 * MIB);
  CHECK(threads() == 2);
}

static const char *output_of(void (*body)(void *), int exit_code) {
  const struct outcome *outcome = in_child_or_skip(body, NULL);
  CHECKF(outcome->status == W_EXITCODE(exit_code, 0), "status %#x: %s", outcome->status, outcome->output);
  return outcome->output;
}

SCENARIO_WITH(there_is_none_by_default, "decay=40ms") { fill_and_free(), CHECK(threads() == 1); }
SCENARIO_WITH(it_gives_back_free_pages, QUICKLY) { check_works(NULL); }

SCENARIO_WITH(it_trims_a_thread_that_sleeps, QUICKLY) {
  char *kept = memset(memalign(4 * KIB, 32 * KIB), 2, 32 * KIB),
       *block = memset(memalign(4 * KIB, 32 * KIB), 1, 32 * KIB);
  uintptr_t hole = address(block);
  free(block);
  sleep_until_given_back(hole, 32 * KIB);
  CHECK(all_bytes(kept, 32 * KIB, 2));
}

enum { SLEEPERS = 48, BLOCKS = 32, BLOCK = 16 * KIB };
static char *sleepers_blocks[SLEEPERS][BLOCKS];
static int asleep;

static void *fill_and_sleep(void *blocks) {
  for (int i = 0; i < BLOCKS; i++) ((char **)blocks)[i] = memset(memalign(BLOCK, BLOCK), 1, BLOCK);
  for (INCREMENT(asleep);;) pause();
  return NULL;
}

// They are more than one round trims, and each of their pages keeps a block.
SCENARIO_WITH(it_trims_every_sleeper_whose_blocks_another_thread_frees, QUICKLY) {
  if (page_size() > BLOCK) skip("a block is smaller than a system page");
  for (int i = 0; i < SLEEPERS; i++) start_thread(fill_and_sleep, address(sleepers_blocks[i]));
  await(&asleep, SLEEPERS);
  usleep(500000);
  for (int i = 0; i < SLEEPERS; i++)
    for (int j = 0; j < BLOCKS; j++)
      if (j % 4) free(sleepers_blocks[i][j]);
  for (int i = 0; i < SLEEPERS; i++) sleep_until_given_back(address(sleepers_blocks[i][BLOCKS / 2 + 1]), BLOCK);
}

SCENARIO_WITH(it_serves_private_heaps, QUICKLY) {
  gc_heap *heap = gc_heap_new(0, NULL, NULL);
  uintptr_t start = address(memset(gc_heap_alloc(heap, GC_LEAF, 2 * MIB), 1, 2 * MIB));
  gc_free((void *)start);
  sleep_until_given_back(start, 2 * MIB);
  gc_heap_destroy(heap);
}

static void check_with_a_grandchild(void *unused) { check_works(unused), output_of(check_works, 0); }

SCENARIO_WITH(it_survives_fork, QUICKLY) { output_of(check_with_a_grandchild, 0), check_works(NULL); }

SCENARIO_WITH(it_can_be_switched_on_and_off, "decay=40ms") {
  for (int round = 0; round < 2; round++) {
    CHECK(gc_set_option("background", "1") == 0 && gc_set_option("background", "1") == 0);
    check_works(NULL);
    CHECK(gc_set_option("background", "0") == 0);
    while (threads() > 1) usleep(1000);
  }
}

SCENARIO_WITH(it_takes_no_signal, QUICKLY) {
  sigset_t set;
  CHECK(sigemptyset(&set) == 0 && sigaddset(&set, SIGTERM) == 0 && sigprocmask(SIG_BLOCK, &set, NULL) == 0);
  CHECK(kill(getpid(), SIGTERM) == 0);
  check_works(NULL);
  CHECK(sigwaitinfo(&set, NULL) == SIGTERM);
}

SCENARIO_WITH(it_holds_up_no_collection_and_leaks_nothing, "background=1:decay=0:leaks=1") {
  for (int i = 0; i < 50; i++) fill_and_free(), usleep(500), must_collect(NULL);
  CHECK(must_check_leaks() == 0 && gc_heap_verify(NULL) == 0);
}

// Whichever thread ends last runs the handlers, which may need the stack that a thread usually has.
static void say_goodbye(void) {
  volatile char frame[MIB];
  for (size_t i = sizeof frame; i > 0; i -= KIB) frame[i - 1] = 1;
  puts("goodbye");
}

static void *nap(void *unused) { return usleep(50000), unused; }

static void end_the_first_thread(void *unused) {
  atexit(say_goodbye);
  start_thread(nap, 0);
  pthread_exit(unused);
}

static void end_after_marking(void *unused) {
  void *volatile large = gc_alloc(8 * MIB);
  must_collect(NULL), must_collect(NULL);
  CHECK(large && threads() > 2);
  end_the_first_thread(unused);
}

SCENARIO_WITH(the_process_ends_with_its_last_thread, QUICKLY) {
  CHECK(strcmp(output_of(end_the_first_thread, 0), "goodbye\n") == 0);
}

SCENARIO_WITH(the_process_ends_beside_markers, QUICKLY ":markers=2") {
  CHECK(strcmp(output_of(end_after_marking, 0), "goodbye\n") == 0);
}

static void start_in_vain(void *unused UNUSED) {
  struct sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone3, 1, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EAGAIN),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  need_seccomp();
  install_filter(code, COUNT(code), 0);
  CHECK_ERROR(gc_set_option("background", "1"), 0, 0);
  CHECK(gc_set_option("decay", "40ms") == 0 && gc_set_option("markers", "1") == 0);
  char *lower = need(MIB);
  uintptr_t start = fill_and_free();
  for (free(lower); resident_in(start, 2 * MIB); usleep(5000)) free(need(MIB));
  CHECK(threads() == 1);
}

SCENARIO(a_failed_start_costs_one_line) {
  const char *text = output_of(start_in_vain, 0);
  CHECKF(strstr(text, "hunkgc: cannot start") == text && count_of(text, "\n") == 1, "%s", text);
}

// The file is replaced at once, since the thread may be reading it.
static void put(const char *path, const char *text) {
  int file = open("/sys/fs/cgroup/new", O_WRONLY | O_CREAT, 0600);
  CHECK(dprintf(file, "%s\n", text) > 0 && close(file) == 0 && rename("/sys/fs/cgroup/new", path) == 0);
}

// In a namespace of its own, the process is in the group /outer/inner, whose files the test writes.
static void pretend_group(const char *line, const char *folder) {
  char path[64];
  if (unshare(CLONE_NEWNS) != 0 || mount("", "/", "", MS_REC | MS_PRIVATE, NULL) != 0 ||
      mount("none", "/sys/fs/cgroup", "tmpfs", 0, NULL) != 0)
    skip("pretending a control group needs root");
  put("/sys/fs/cgroup/membership", line);
  if (mount("/sys/fs/cgroup/membership", "/proc/self/cgroup", "", MS_BIND, NULL) != 0) skip("/proc cannot be covered");
  CHECK(mkdir("/sys/fs/cgroup/memory", 0700) == 0);
  snprintf(path, sizeof path, "%s/outer", folder);
  CHECK(mkdir(path, 0700) == 0 && chdir(path) == 0 && mkdir("inner", 0700) == 0);
}

// The limit is the outer group's. Only its usage, less the files that can be dropped, brings it near.
static void check_limit(const char *limit, const char *usage, const char *much_droppable) {
  put(limit, "1000000000");
  put(usage, "500000000");
  put("memory.stat", much_droppable);
  CHECK(gc_set_option("background", "1") == 0);
  uintptr_t start = fill_and_free();
  usleep(300000);
  put(usage, "950000000");
  usleep(300000);
  CHECK(resident_in(start, 2 * MIB) == 2 * MIB);
  put("memory.stat", "anon 950000000");
  sleep_until_given_back(start, 2 * MIB);
}

SCENARIO_WITH(near_the_limit_of_a_control_group, "decay=never") {
  pretend_group("0::/outer/inner", "/sys/fs/cgroup");
  put("inner/memory.max", "max");
  check_limit("memory.max", "memory.current", "anon 1\ninactive_file 400000000");
}

SCENARIO_WITH(near_the_limit_of_an_old_control_group, "decay=never") {
  pretend_group("5:cpu:/\n4:memory:/outer/inner", "/sys/fs/cgroup/memory");
  put("inner/memory.limit_in_bytes", "9223372036854771712");
  check_limit("memory.limit_in_bytes", "memory.usage_in_bytes", "inactive_file 0\ntotal_inactive_file 400000000");
}
