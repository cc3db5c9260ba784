// Makes mixed pages: sparse ones of `hosts`, whose gaps serve guests of other sizes.
#pragma once
#include "manual.h"

// A test that makes hosts many times asks for fewer.
#ifndef HOSTS
#define HOSTS 1024
#endif

enum { HEAP_PAGE = 64 << 10, HOST_SIZE = 256, HOST_SPACING = 32, HOST_BYTE = 0x81 };

static char *hosts[HOSTS];
// Numbers, which keep no block. They stay as they are when hosts are freed.
static uintptr_t host_pages[HOSTS];

static inline uintptr_t page_of(const void *block) { return address(block) / HEAP_PAGE; }

// Leaves one block in HOST_SPACING of many, and no free page that could serve instead of the gaps.
static NOINLINE UNUSED void make_hosts(void) {
  static char *all[HOSTS * HOST_SPACING];
  for (size_t i = 0; i < COUNT(all); i++) all[i] = filled(HOST_SIZE, HOST_BYTE);
  for (size_t i = 0; i < HOSTS; i++) host_pages[i] = page_of(hosts[i] = EXCHANGE(all[i * HOST_SPACING], NULL));
  for (size_t i = 0; i < COUNT(all); i++) free(EXCHANGE(all[i], NULL));
  malloc_trim(0);
}

// The slot of a live host in the page of `block`, or NULL. A block of another size that has one is a guest.
static inline char **host_beside(const void *block) {
  for (size_t i = 0; i < HOSTS; i++)
    if (host_pages[i] == page_of(block) && hosts[i]) return &hosts[i];
  return NULL;
}

// Calls `allocate` until it gives a guest. The blocks before that stay live, in a list.
static NOINLINE UNUSED char *guest_from(void *(*allocate)(size_t), size_t size) {
  static void **passed_over;
  for (size_t bytes = 0; bytes < 4 * MIB; bytes += size + 16) {
    void **block = (void **)allocate(size);
    CHECK(block);
    if (host_beside(block)) return (char *)block;
    *block = passed_over, passed_over = block;
  }
  FAIL("no block of %zu bytes went into a gap", size);
}

static inline char *new_guest(size_t size) { return guest_from(malloc, size); }

static inline void check_hosts(void) {
  for (size_t i = 0; i < HOSTS; i++)
    CHECKF(!hosts[i] || all_bytes(hosts[i], HOST_SIZE, HOST_BYTE), "a host was damaged");
}
