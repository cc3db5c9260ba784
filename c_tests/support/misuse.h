// Commits faults against the allocator, and checks that the heap is sound afterwards.
#pragma once
#include "check.h"

// Called through pointers so that the compiler neither warns about the misuse nor removes it.
static void *(*volatile allocate)(size_t) = malloc;
static void *(*volatile resize)(void *, size_t) = realloc;
static void (*volatile release)(void *) = free;
static void *(*volatile scribble)(void *, int, size_t) = memset;

__attribute__((constructor)) static void limit_time(void) { deadline(4); }

static struct range { uintptr_t start, end; } taken[21000];
static size_t taken_count;

// Notes memory that no later block may overlap.
static inline void *in_use(void *start, size_t size) {
  taken[taken_count++] = (struct range){(uintptr_t)start, (uintptr_t)start + size};
  return start;
}

// A block with live neighbours, so that freeing it does not empty its page.
static inline char *among_others(size_t size) {
  for (int i = 0; i < 3; i++) in_use(allocate(size), size);
  char *block = allocate(size);
  for (int i = 0; i < 3; i++) in_use(allocate(size), size);
  return block;
}

static inline void *release_there(void *block) {
  release(block);
  return NULL;
}

static inline int by_start(const void *left, const void *right) {
  uintptr_t a = ((const struct range *)left)->start, b = ((const struct range *)right)->start;
  return (a > b) - (a < b);
}

// Allocates enough blocks to drain any cache of this size; each must be mapped, aligned and overlap nothing in use.
static inline int aftermath(size_t size) {
  uintptr_t page = page_size();
  for (size_t i = size > 4096 ? 8 : 20000; i > 0; i--) {
    uintptr_t block = (uintptr_t)allocate(size);
    unsigned char resident;
    if (block % 16 || mincore((void *)(block & -page), 1, &resident) != 0) FAIL("unsound: a wild address");
    if (i < 20000 && block == taken[taken_count - 1].start) FAIL("unsound: one address twice");
    in_use((void *)block, size);
  }
  qsort(taken, taken_count, sizeof taken[0], by_start);
  for (size_t i = 1; i < taken_count; i++)
    if (taken[i].start < taken[i - 1].end) FAIL("unsound: a new block overlaps memory in use");
  return 0;
}
