// Allocation, GC_free and GC_realloc do what gc.h says, for every kind of block.
#include "libgc.h"

static const size_t sizes[] = {0, 1, 15, 16, 17, 100, 128, 2048, 4095, 4096, 5000, 65536, 300000, 3 * MIB};

SCENARIO(blocks_are_aligned_zeroed_and_found_from_inside) {
  void *(*const allocators[])(size_t) = {GC_malloc, GC_malloc_ignore_off_page, GC_malloc_uncollectable};
  GC_INIT();
  for (int round = 0; round < 3; round++) {
    for (size_t i = 0; i < COUNT(sizes) * COUNT(allocators); i++) {
      size_t size = sizes[i % COUNT(sizes)];
      char *block = opaque_pointer(allocators[i / COUNT(sizes)](size));
      CHECK(block && address(block) % 16 == 0 && all_bytes(block, size, 0) && GC_size(block) >= size);
      CHECK(GC_base(block) == block && GC_base(block + (size < 256 ? size / 2 : 255)) == block);
      CHECK(GC_is_heap_ptr(block) && GC_is_visible(block) == block);
      CHECK((char *)GC_least_plausible_heap_addr <= block && block + size <= (char *)GC_greatest_plausible_heap_addr);
      memset(block, 0xff, size);
      if (i % 2 || i / COUNT(sizes) == 2) GC_free(block);
    }
    collect();
  }
  int local;
  CHECK(!GC_base(&local) && !GC_base(NULL) && !GC_is_heap_ptr(&local));
  GC_free(NULL);
}

SCENARIO(the_first_call_need_not_be_init) {
  CHECK(!GC_is_init_called() && GC_malloc(8) && GC_is_init_called());
  CHECK(GC_get_version() >> 16 == 8);
}

static void *volatile slots[MANY];

static void hold_end(int i) { slots[i] = (char *)watch(i, GC_malloc(16 * (1 + i % 8))) + 16 * (1 + i % 8); }

SCENARIO(a_pointer_just_past_the_end_keeps_a_block) {
  repeat(hold_end);
  CHECK(deaths() == 0);
}

static void *(*allocator)(size_t);
static GC_word hidden[MANY];

static void hide_holder(int i) {
  void **holder = allocator(24);
  holder[2] = watched(i);
  hidden[i] = GC_HIDE_POINTER(holder);
}

static void keep_holder(int i) {
  hide_holder(i);
  slots[i] = GC_REVEAL_POINTER(hidden[i]);
}

static void free_holder(int i) { GC_free(GC_REVEAL_POINTER(hidden[i])); }

SCENARIO(normal_blocks_are_scanned_and_atomic_ones_are_not) {
  allocator = GC_malloc;
  repeat(keep_holder);
  CHECK(deaths() == 0);
  allocator = GC_malloc_atomic;
  repeat(keep_holder);
  CHECK(deaths() >= MOST);
}

SCENARIO(an_uncollectable_block_is_a_root_until_it_is_freed) {
  allocator = GC_malloc_uncollectable;
  repeat(hide_holder);
  CHECK(deaths() == 0);
  GC_word before = GC_get_non_gc_bytes();
  repeat(free_holder);
  CHECK(before - GC_get_non_gc_bytes() >= MANY * 24);
  CHECK(deaths() >= MOST);
}

SCENARIO(an_atomic_uncollectable_block_stays_but_keeps_nothing) {
  allocator = GC_malloc_atomic_uncollectable;
  repeat(hide_holder);
  for (int i = 0; i < MANY; i++) *(long *)GC_REVEAL_POINTER(hidden[i]) = i;
  CHECK(deaths() >= MOST);
  for (int i = 0; i < 20 * MANY; i++) memset(opaque_pointer(GC_malloc_atomic_uncollectable(24)), 0xff, 24);
  for (int i = 0; i < MANY; i++) CHECK(*(long *)GC_REVEAL_POINTER(hidden[i]) == i);
  repeat(free_holder);
}

SCENARIO(realloc_keeps_contents_and_kind_and_zeroes_the_rest) {
  GC_INIT();
  for (int kind = 0; kind < 4; kind++) {
    uint64_t random = kind;
    size_t size = 10;
    char *block = GC_generic_or_special_malloc(size, kind);
    for (int step = 1; step < 250; step++) {
      memset(block, step, size);
      size_t next = step % 3 ? random_size(&random, 21) : size + size / 8;
      CHECK((block = GC_realloc(block, next)) && GC_get_kind_and_size(block, NULL) == kind);
      CHECK(all_bytes(block, next < size ? next : size, step));
      if (next > size && (kind == 1 || kind == 2)) CHECKF(all_bytes(block + size, next - size, 0), "%zu", size);
      size = next;
    }
    CHECK(GC_realloc(block, 0) == NULL);
  }
  CHECK(GC_get_kind_and_size(GC_realloc(NULL, 0), NULL) == GC_I_NORMAL);
}

SCENARIO(strings_are_copied_to_atomic_blocks) {
  CHECK(strcmp(GC_strdup("pear"), "pear") == 0 && GC_strdup(NULL) == NULL);
  CHECK(strcmp(GC_strndup("pear", 3), "pea") == 0 && strcmp(GC_strndup("pear", 99), "pear") == 0);
  CHECK(GC_get_kind_and_size(GC_strdup(""), NULL) == GC_I_PTRFREE);
}

SCENARIO(memalign_aligns) {
  void *block;
  for (size_t alignment = 8; alignment <= 4096; alignment *= 2) {
    CHECK(GC_posix_memalign(&block, alignment, 100) == 0 && address(block) % alignment == 0);
    CHECK(all_bytes(block, 100, 0));
  }
  CHECK(GC_posix_memalign(&block, 24, 100) == EINVAL);
}

SCENARIO(lists_are_linked_through_the_first_word_and_otherwise_zero) {
  GC_INIT();
  for (size_t size = 16; size < 9000; size = size * 3 / 2 / 16 * 16 + 16) {
    make_garbage(MIB);
    void *lists[2] = {GC_malloc_many(size)};
    GC_generic_malloc_many(size, GC_I_NORMAL, &lists[1]);
    collect();
    make_garbage(MIB);
    for (int i = 0; i < 2; i++) {
      CHECK(lists[i]);
      for (char *block = lists[i]; block; block = GC_NEXT(block))
        CHECK(GC_base(block) == block && GC_size(block) >= size + !i && all_bytes(block + 8, size - 8, 0));
    }
  }
}

SCENARIO(inline_allocation_builds_a_sound_list) {
  static void *free_lists[GC_TINY_FREELISTS];
  GC_set_all_interior_pointers(0);
  GC_INIT();
  void *list = NULL, *cell;
  for (uintptr_t i = 0; i < 1000000; i++) {
    GC_CONS(cell, i, list, free_lists);
    *(uintptr_t *)cell = i;
    if (i % 10 == 0) list = cell;
  }
  for (uintptr_t i = 1000000; i; list = ((void **)list)[1]) CHECK(*(uintptr_t *)list == (i -= 10));
}
