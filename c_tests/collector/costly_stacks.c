// Making garbage takes about the same work wherever the thread's stack is: either a collection reads little, or
// collections get rarer. Each scenario is granted a few collections, whatever they cost.
#include "coroutine.h"
#include "garbage.h"
#include "scenario.h"

enum { GARBAGE_MIB = 64, GRANTED = 4, STACK_SIZE = 64 * KIB };
static long collections;

static void count_collections(void) {
  must_collect(NULL);
  uint64_t before = collection_count(NULL);
  make_garbage(GARBAGE_MIB * MIB, 64);
  collections = collection_count(NULL) - before;
}

// Reading a stack is several times faster than allocating as many bytes.
static void expect_little_scanning(long mib_each_time) {
  at_most("MiB of stack that were read", (collections - GRANTED) * mib_each_time, 8 * GARBAGE_MIB);
}

enum { DEPTH_MIB = 64, FRAME = 256 };

static NOINLINE void *descend(void *frames) {
  char frame[FRAME] = {0};
  address(frame);
  frames ? (void)descend((char *)frames - 1) : count_collections();
  return (void *)address(frame);
}

SCENARIO(under_deep_frames) {
  pthread_attr_t attributes;
  pthread_t thread;
  CHECK(pthread_attr_init(&attributes) == 0 && pthread_attr_setstacksize(&attributes, 2 * DEPTH_MIB * MIB) == 0);
  CHECK(pthread_create(&thread, &attributes, descend, (void *)(DEPTH_MIB * MIB / FRAME)) == 0);
  join_thread(thread);
  expect_little_scanning(DEPTH_MIB);
}

// A page that has only been read counts as resident too.
static long mib_ever_touched(void *start, size_t size) {
  size_t pages = size / page_size(), touched = 0;
  unsigned char *is_resident = map_memory(pages);
  CHECK(mincore(start, size, is_resident) == 0);
  for (size_t i = 0; i < pages; i++) touched += is_resident[i] & 1;
  return touched * page_size() / MIB;
}

SCENARIO(at_the_start_of_a_large_arena_of_stacks) {
  size_t size = 1024 * MIB;
  void *arena = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  CHECK(arena != MAP_FAILED);
  on_stack(count_collections, arena, STACK_SIZE);
  expect_little_scanning(mib_ever_touched(arena, size));
}

static char *guarded_stack(void) {
  char *mapping = map_memory(page_size() + STACK_SIZE);
  CHECK(mprotect(mapping, page_size(), PROT_NONE) == 0);
  return mapping + page_size();
}

static int sleepers;

static void announce_and_sleep(void) {
  INCREMENT(sleepers);
  for (;;) pause();
}

static void *sleep_on(void *stack) { return on_stack(announce_and_sleep, stack, STACK_SIZE), NULL; }

static long kib_read_from_files(void) {
  char text[512];
  if (access("/proc/self/io", R_OK) != 0) skip("this kernel does not count what a process reads");
  return atol(read_text("/proc/self/io", text, sizeof text) + strlen("rchar:")) / 1024;
}

// Here the work is to read the list of mappings. Slices would read from /proc at each of their many stops.
SCENARIO_WITH(beside_sleeping_coroutines_and_many_mappings, "pause=off") {
  for (int i = 0; i < 20000; i++) guarded_stack();
  for (int i = 0; i < 4; i++) start_thread(sleep_on, address(guarded_stack()));
  await(&sleepers, 4);
  long start = kib_read_from_files();
  must_collect(NULL);
  long after_one = kib_read_from_files();
  make_garbage(GARBAGE_MIB * MIB, 64);
  at_most("KiB read from /proc", kib_read_from_files() - after_one, GRANTED * (after_one - start) + 1024);
}
