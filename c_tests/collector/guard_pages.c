// A scan steps over pages that the program has made unreadable, and still reads those on both sides.
#include "collector.h"
#include "scenario.h"

enum { N = 50, SIZE = 1 << 20 };

static void check_guarded(char *memory, size_t size) {
  size_t page = page_size();
  char *guard = (char *)(address(memory + size / 2) & -page);
  void **below = (void **)guard - N, **above = (void **)(guard + page);
  stamp_into(below, NULL, N, 0);
  stamp_into(above, NULL, N, N);
  collect_checked();  // what was readable at one collection may not be at the next
  CHECK(mprotect(guard, page, PROT_NONE) == 0);
  collect_checked();
  gc_pack();
  CHECK(all_intact(below, N, 0) && all_intact(above, N, N));

  CHECK(mprotect(guard, page, PROT_READ | PROT_WRITE) == 0);
  stamp_into((void **)guard, NULL, N, 2 * N);
  CHECK(mprotect(guard, page, PROT_READ) == 0);
  collect_checked();
  CHECK(all_intact((void **)guard, N, 2 * N) && mprotect(guard, page, PROT_READ | PROT_WRITE) == 0);
}

SCENARIO(in_malloc_blocks) {
  for (size_t size = 4 * page_size(); size <= 16 * MIB; size *= 4) check_guarded(calloc(1, size), size);
}

SCENARIO(in_collectable_blocks) {
  static char *volatile block;
  for (size_t size = 4 * page_size(); size <= 16 * MIB; size *= 4) check_guarded(block = gc_alloc(size), size);
}

SCENARIO(in_a_typed_block) {
  static char *volatile block;
  gc_type_info info = {.name = "vector", .pointer_words = UINT64_MAX};
  check_guarded(block = gc_alloc_typed(gc_type_register(&info), SIZE), SIZE);
}

SCENARIO(in_static_data) {
  static char data[SIZE];
  check_guarded(data, SIZE);
}

SCENARIO(in_added_roots) {
  char *range = map_memory(SIZE);
  CHECK(gc_add_roots(range, SIZE) == 0);
  check_guarded(range, SIZE);
}

SCENARIO(in_the_stack) {
  char frame[256 * KIB];
  check_guarded(frame, sizeof frame);
}

SCENARIO(whole_small_blocks) {
  void **neighbours[64];
  for (int i = 0; i < 64; i++) {
    CHECK(mprotect(valloc(page_size()), page_size(), PROT_NONE) == 0);
    *(neighbours[i] = valloc(page_size())) = stamped(i);
  }
  collect_checked();
  for (int i = 0; i < 64; i++) CHECK(intact(*neighbours[i], i));
}

SCENARIO(among_collectable_blocks_that_fill_their_pages) {
  static void **volatile blocks[64];
  for (int i = 0; i < 64; i++) *(blocks[i] = gc_alloc(page_size())) = stamped(i);
  collect_checked();
  for (int i = 0; i < 64; i += 5) CHECK(mprotect(blocks[i], page_size(), PROT_NONE) == 0);
  collect_checked();
  for (int i = 0; i < 64; i++) CHECK(i % 5 == 0 || intact(*blocks[i], i));
}

static void on_fault(int number) { FAIL("the program's handler got signal %d", number); }

SCENARIO(without_troubling_the_programs_fault_handler) {
  signal(SIGSEGV, on_fault);
  check_guarded(calloc(1, SIZE), SIZE);
  CHECK(signal(SIGSEGV, SIG_DFL) == on_fault);
}
