// Queries, statistics, the marker and leak checks are as exact in mixed pages as in any other.
#include "collector.h"
#include "mixed.h"
#include "scenario.h"

enum { GUESTS = 600 };
static char *guests[GUESTS];

// Each size up to 80, and then longer steps, to beyond a system page.
static size_t size_of(size_t index) { return index < 80 ? 8 + index : 8 + index * index % 4999; }
static size_t rounded(size_t size) { return (size + 15) & -16; }

static NOINLINE void make_guests(void) {
  make_hosts();
  for (size_t i = 0; i < GUESTS; i++) guests[i] = memset(new_guest(size_of(i)), 0, size_of(i));
}

static void check_extent(char *block, size_t size) {
  CHECK(gc_size(block) == size && malloc_usable_size(block) == size);
  for (size_t offset = 0; offset < size; offset += 15) CHECK(gc_base(block + offset) == block);
  CHECK(gc_base(block + size - 1) == block && gc_base(block + size) != block && gc_base(block - 1) != block);
  CHECK(gc_size(block + size - 8) == 0);
}

static void *check_extents(void *unused) {
  for (size_t i = 0; i < GUESTS; i++)
    if (guests[i]) check_extent(guests[i], rounded(size_of(i)));
  for (size_t i = 0; i < HOSTS; i++) check_extent(hosts[i], HOST_SIZE);
  return unused;
}

static void *free_every_third(void *first) {
  for (size_t i = (uintptr_t)first; i < GUESTS; i += 3) {
    uintptr_t guest = address(guests[i]);
    free(EXCHANGE(guests[i], NULL));
    CHECK(!gc_base((void *)guest) && !gc_base((void *)(guest + size_of(i) - 1)) && !gc_size((void *)guest));
  }
  return NULL;
}

SCENARIO(each_address_belongs_to_the_right_block) {
  make_guests();
  check_extents(NULL);
  free_every_third((void *)0);
  join_thread(start_thread(free_every_third, 1));
  join_thread(start_thread(check_extents, 0));
  CHECK(gc_heap_verify(NULL) == 0);
  malloc_trim(0);
  check_extents(NULL);
  check_hosts();
}

static void *zeroed(size_t size) { return calloc(1, size); }

SCENARIO(calloc_and_realloc_touch_no_neighbour) {
  make_hosts();
  for (size_t i = 0; i < GUESTS; i++) {
    CHECK(all_bytes(guests[i] = guest_from(zeroed, size_of(i)), size_of(i), 0));
    memset(guests[i], i, malloc_usable_size(guests[i]));
  }
  for (size_t i = 0; i < GUESTS; i++) {
    size_t size = i % 3 ? size_of(i) + i % 40 : size_of(i) / 3;
    CHECK((guests[i] = realloc(guests[i], size)) && malloc_usable_size(guests[i]) >= size);
    CHECK(all_bytes(guests[i], size < size_of(i) ? size : size_of(i), i));
    memset(guests[i], ~i, malloc_usable_size(guests[i]));
  }
  for (size_t i = 0; i < GUESTS; i++) CHECK(all_bytes(guests[i], malloc_usable_size(guests[i]), ~i));
  check_hosts();
  CHECK(gc_heap_verify(NULL) == 0);
}

static void *do_nothing(void *unused) { return unused; }

SCENARIO(statistics_count_each_guest) {
  join_thread(start_thread(do_nothing, 0));  // glibc keeps a block for each stack
  make_guests();
  size_t expected = live_bytes(NULL);
  for (size_t i = 0; i < GUESTS; i++) expected -= i % 3 < 2 ? rounded(size_of(i)) : 0;
  free_every_third((void *)0);
  join_thread(start_thread(free_every_third, 1));
  free(EXCHANGE(*host_beside(guests[2]), NULL));
  CHECK(live_bytes(NULL) == expected - HOST_SIZE && mallinfo2().uordblks == expected - HOST_SIZE);
  static char text[16384];
  FILE *file = fmemopen(text, sizeof text, "w");
  CHECK(malloc_info(0, file) == 0 && fclose(file) == 0 && strstr(text, "<mixed idle="));
}

SCENARIO(a_page_is_freed_with_its_last_block) {
  make_guests();
  for (size_t i = 0; i < HOSTS; i++) free(EXCHANGE(hosts[i], NULL));
  for (uintptr_t first = 0; first < 3; first++) join_thread(start_thread(free_every_third, first));
  size_t before = committed_bytes(NULL);
  malloc_trim(0);
  CHECK(before - committed_bytes(NULL) >= HOSTS * HOST_SPACING * HOST_SIZE / 16 || before < MIB);
  CHECK(committed_bytes(NULL) < live_bytes(NULL) + 2 * MIB && gc_heap_verify(NULL) == 0);
}

static void *volatile *last_word(char *block) { return (void **)(block + malloc_usable_size(block)) - 1; }

SCENARIO(hosts_and_guests_are_roots_and_gaps_are_not) {
  static uintptr_t by_guest[GUESTS], by_host[HOSTS];
  make_guests();
  for (size_t i = 0; i < GUESTS; i++) stamp_into(last_word(guests[i]), &by_guest[i], 1, i);
  for (size_t i = 0; i < HOSTS; i++) stamp_into(last_word(hosts[i]), &by_host[i], 1, GUESTS + i);
  collect_checked();
  must_pack(NULL);
  CHECK(gone(by_guest, GUESTS, 0) == 0 && gone(by_host, HOSTS, GUESTS) == 0);
  free_every_third((void *)0);
  join_thread(start_thread(free_every_third, 1));
  for (size_t i = 0; i < HOSTS; i += 2) free(EXCHANGE(hosts[i], NULL));
  collect_checked();
  for (size_t i = 2; i < GUESTS; i += 3) CHECK(intact(show(by_guest[i]), i));
  for (size_t i = 1; i < HOSTS; i += 2) CHECK(intact(show(by_host[i]), GUESTS + i));
  CHECK(gone(by_guest, GUESTS, 0) >= MOST_OF(GUESTS * 2 / 3) && gone(by_host, HOSTS, GUESTS) >= MOST_OF(HOSTS / 2));
  CHECK(gc_heap_verify(NULL) == 0);
}

SCENARIO(a_guest_may_hold_a_guard_page) {
  if (page_size() != 4096) skip("no gap is as long as a system page");
  make_hosts();
  enum { GAP = HOST_SIZE * (HOST_SPACING - 1) };
  char *guest = memset(new_guest(GAP), 0, GAP);
  CHECK(address(guest) % 4096 && -address(guest) % 4096 + 4096 <= GAP);
  uintptr_t hidden;
  stamp_into((void **)guest, &hidden, 1, 1);
  CHECK(mprotect(guest + -address(guest) % 4096, 4096, PROT_NONE) == 0);
  collect_checked();
  CHECK(must_check_leaks() == 0 && intact(show(hidden), 1) && gc_base(guest) == guest);
}
