// A function that takes a block accepts one of any kind, from any heap, and zeroing covers the usable size.
#include "cells.h"
#include "manual.h"
#include "scenario.h"

static void for_every_kind(void (*check)(gc_heap *heap, gc_type type, size_t size)) {
  static const size_t sizes[] = {0, 1, 16, 40, 129, 1000, 8193, 40000, 65536, 300000, 5 * MIB};
  gc_heap *heaps[] = {NULL, heap_rooted_at(NULL, 0)};
  gc_type types[] = {GC_CONSERVATIVE, GC_LEAF, cell_type()};
  for (size_t h = 0; h < COUNT(heaps); h++) {
    for (size_t t = 0; t < COUNT(types); t++)
      for (size_t s = 0; s < COUNT(sizes); s++) check(heaps[h], types[t], sizes[s]);
    CHECK(gc_heap_verify(heaps[h]) == 0);
  }
}

static void check_recycling(gc_heap *heap, gc_type type, size_t size) {
  char *neighbour = gc_heap_alloc(heap, type, size);
  for (int round = 0; round < 4; round++) {
    char *block = gc_heap_alloc(heap, type, size);
    size_t usable = gc_size(block);
    CHECK(block && block != neighbour && address(block) % 16 == 0 && usable >= size && usable > 0);
    CHECK(malloc_usable_size(block) == usable && gc_base(block) == block && gc_base(block + usable - 1) == block);
    CHECK(gc_base(block + usable) != block && gc_base(block - 1) != block);
    CHECKF(type == GC_LEAF || all_bytes(block, usable, 0), "a block of %zu bytes is not zero", size);
    memset(block, 0xee, usable);
    if (round == 0) gc_free(opaque_pointer(block));
    if (round == 1) free(opaque_pointer(block));
    if (round == 2) CHECK(!gc_realloc(opaque_pointer(block), 0));
    if (round == 3) CHECK(!realloc(opaque_pointer(block), opaque(0)));
    CHECK(!gc_base(block) && !gc_base(block + usable - 1));
  }
  gc_free(neighbour);
}

SCENARIO(sized_found_zeroed_and_freed) { for_every_kind(check_recycling); }

static void check_resizing(gc_heap *heap, gc_type type, size_t size) {
  char *block = gc_heap_alloc(heap, type, size);
  size_t steps[] = {size + 1, size * 9 / 10 + 1, size + 2, size / 3 + 1, size * 3 + 100, 1, size + 1};
  for (size_t i = 0; i < COUNT(steps); size = steps[i++]) {
    size_t kept = size < steps[i] ? size : steps[i];
    memset(block, 0xee, size);
    block = i % 2 ? gc_realloc(block, steps[i]) : realloc(block, steps[i]);
    CHECK(block && gc_size(block) >= steps[i] && all_bytes(block, kept, 0xee));
    CHECKF(type == GC_LEAF || all_bytes(block + kept, gc_size(block) - kept, 0), "dirty from %zu to %zu", size,
           steps[i]);
    CHECK(!heap || (size_t)(block - (char *)gc_heap_base(heap)) <= UINT32_MAX);
  }
  gc_free(block);
}

SCENARIO(resized_with_zeros_past_the_kept_bytes) { for_every_kind(check_resizing); }

static void check_batch(gc_heap *heap, gc_type type, size_t size) {
  static char *blocks[301];
  size_t count = size > 10000 ? 3 : 300;
  blocks[count] = "untouched";
  CHECK(gc_heap_alloc_many(heap, type, size, 0, (void **)blocks) == 0);
  CHECK(gc_heap_alloc_many(heap, type, size, count, (void **)blocks) == count && !strcmp(blocks[count], "untouched"));
  for (size_t i = 0; i < count; i++) {
    CHECK(gc_base(blocks[i]) == blocks[i] && (type == GC_LEAF || all_bytes(blocks[i], gc_size(blocks[i]), 0)));
    memset(blocks[i], 0xee, gc_size(blocks[i]));
  }
  for (size_t i = 0; i < count; i++) gc_free(blocks[i]);  // aborts on a duplicate
  memset(blocks, 0, sizeof blocks);
}

SCENARIO(allocated_in_batches) { for_every_kind(check_batch); }

static void *free_there(void *block) { return gc_free(block), NULL; }

static void check_remote_free(gc_heap *heap, gc_type type, size_t size) {
  void *block = gc_heap_alloc(heap, type, size);
  join_thread(start_thread(free_there, address(block)));
  CHECK(!gc_base(block));
}

SCENARIO(freed_by_another_thread) { for_every_kind(check_remote_free); }

enum { N = 200 };

SCENARIO(realloc_keeps_a_block_manual_or_collectable) {
  static uintptr_t manual[N], collectable[N];
  for (int i = 0; i < N; i++)
    manual[i] = hide(gc_realloc(need(16), 3000)), collectable[i] = hide(realloc(gc_alloc(16), 5000));
  scrub();
  must_collect(NULL);
  int died = 0;
  for (int i = 0; i < N; i++) {
    CHECK(gc_base(show(manual[i])) == show(manual[i]));
    died += !gc_base(show(collectable[i]));
  }
  CHECK(died >= MOST_OF(N));
}

SCENARIO(room_to_grow_that_was_used_is_zero_again_after_a_shrink) {
  char *block = gc_alloc(MIB);
  CHECK(gc_pin(gc_alloc(MIB)) == 0 && (block = gc_realloc(block, MIB + 1)));
  size_t room = gc_size(block);
  CHECK(room >= MIB + 256 * KIB);
  block = gc_realloc(gc_realloc(memset(block, 1, room), MIB + 2), room);
  CHECK(block && all_bytes(block, MIB + 2, 1) && all_bytes(block + MIB + 2, room - MIB - 2, 0));
}

SCENARIO(malloc_never_collects) {
  CHECK(gc_alloc(16));
  for (int i = 0; i < 2000; i++) CHECK(realloc(need(1000), 100000));
  CHECK(collection_count(NULL) == 0);
  must_collect(NULL);
}

SCENARIO(gc_base_takes_any_address) {
  char *block = gc_alloc(16), *base = gc_heap_base(heap_rooted_at(NULL, 0));
  uint64_t state = 1;
  CHECK(!gc_base(base) && !gc_base(base + 1000 * MIB) && !gc_base((void *)UINTPTR_MAX) && !gc_base((void *)1));
  for (int i = 0; i < 200000; i++) {
    uintptr_t noise = ((uint64_t)next_random(&state) << 33 ^ next_random(&state)) >> i % 64;
    char *probe = (char *)(address(i % 3 ? block : base) ^ noise), *found = gc_base(probe);
    CHECK(!found || (found <= probe && probe < found + gc_size(found)));
  }
}

static void *first_call(void *which) {
  switch ((uintptr_t)which) {
    case 0: CHECK(gc_collect() < MIB); break;
    case 1: CHECK(gc_pack() < 64 * MIB); break;
    case 2: CHECK(gc_run_finalizers() == 0); break;
    case 3: CHECK(gc_heap_verify(NULL) == 0); break;
    case 4: CHECK(gc_heap_safepoint(NULL) == 0); break;
    case 5: CHECK(!gc_base(&which)); break;
    case 6: CHECK(collection_count(NULL) == 0); break;
    case 7: CHECK(gc_heap_new(0, NULL, NULL)); break;
    case 8: CHECK(gc_unpin(&which) == -1); break;
    default: CHECK(must_audit(NULL) == 0);
  }
  collect_checked();
  return NULL;
}

static void first_call_here(void *which) { first_call(which); }
static void first_call_on_a_thread(void *which) { join_thread(start_thread(first_call, address(which))); }

SCENARIO(any_function_may_be_the_first) {
  for (uintptr_t which = 0; which < 10; which++) {
    CHECKF(in_child(first_call_here, (void *)which)->status == 0, "call %d: %s", (int)which, last_outcome->output);
    CHECKF(in_child(first_call_on_a_thread, (void *)which)->status == 0, "call %d: %s", (int)which,
           last_outcome->output);
  }
}
