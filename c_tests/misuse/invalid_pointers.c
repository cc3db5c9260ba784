// free and realloc refuse every kind of address that is not a live block, with one line that names it.
#include "manual.h"
#include "scenario.h"

static void call_free(void *pointer) { free(blame(pointer)); }
static void call_realloc(void *pointer) { address(realloc(blame(pointer), 40)); }
static void call_realloc_to_zero(void *pointer) { address(realloc(blame(pointer), opaque(0))); }
static void call_realloc_to_huge(void *pointer) { address(realloc(blame(pointer), 64 * MIB)); }
static void *free_there(void *pointer) { return call_free(pointer), NULL; }
static void call_free_on_a_thread(void *pointer) { join_thread(start_thread(free_there, address(pointer))); }

static void check_refused(const void *pointer, const char *what) {
  check_abort(in_child(call_free, pointer), "invalid pointer", what);
  check_abort(in_child(call_free_on_a_thread, pointer), "invalid pointer", what);
  check_abort(in_child(call_realloc, pointer), "invalid pointer", what);
  check_abort(in_child(call_realloc, pointer), "realloc", what);
  check_abort(in_child(call_realloc_to_zero, pointer), "realloc", what);
  check_abort(in_child(call_realloc_to_huge, pointer), "realloc", what);
}

SCENARIO(outside_the_heap) {
  static _Alignas(16) char global[64];
  _Alignas(16) char local[64] = {0};
  check_refused(global + 16, "a global");
  check_refused(local + 16, "a local");
  check_refused(map_memory(MIB), "a mapping");
  check_refused((void *)16, "a small integer");
  check_refused((void *)-(uintptr_t)16, "a kernel address");
  check_refused((void *)(address(need(48)) | (uintptr_t)1 << 60), "a tagged pointer");
}

SCENARIO(inside_a_block) {
  for (size_t size = 48; size <= 64 * MIB; size *= 4) {
    char *block = need(size);
    check_refused(block + 1, "one byte in");
    check_refused(block + 16, "16 bytes in");
    check_refused(block + size - 16, "near the end");
    if (size > 64 * KIB) check_refused(block + 64 * KIB, "a page in");
  }
}

// The allocator cannot tell an address that it has freed from one that it never gave out.
SCENARIO(beyond_the_last_block) {
  check_abort(in_child(call_free, need(MIB) + 1024 * MIB), "hunkgc: ", "far past a large block");
  char *block = need(3000);
  check_abort(in_child(call_free, block + 2 * malloc_usable_size(block)), "hunkgc: ", "a hunk that was never used");
}

static void free_what_realloc_left(void *size) {
  char *block = blame(need((size_t)size));
  for (size_t larger = (size_t)size * 2; address(block) == address(last_outcome->culprit); larger *= 2) {
    need(larger);
    CHECK(block = realloc(block, larger));
  }
  free(opaque_pointer(last_outcome->culprit));
}

SCENARIO(left_behind_by_realloc) {
  for (size_t size = 48; size <= 64 * MIB; size *= 16)
    check_abort(in_child(free_what_realloc_left, (void *)size), "double free", "moved");
}

static void free_after_realloc_to_zero(void *size) {
  char *block = need((size_t)size);
  CHECK(!realloc(blame(block), opaque(0)));
  free(block);
}

static void free_after_trim(void *size) {
  char *block = need((size_t)size);
  free(blame(block));
  malloc_trim(0);
  free(block);
}

SCENARIO(freed_in_other_ways) {
  for (size_t size = 48; size <= 64 * MIB; size *= 16) {
    check_abort(in_child(free_after_realloc_to_zero, (void *)size), "double free", "realloc to 0");
    check_abort(in_child(free_after_trim, (void *)size), "double free", "after malloc_trim");
  }
}
