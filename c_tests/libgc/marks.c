// A block is marked from the collection that it survives until the next one.
#include "libgc.h"

static void *volatile slots[MANY];
static GC_word lost[MANY];
static int seen[MANY], lost_seen, marked_kept, marked_lost;

static size_t size_of(int i) { return i % 50 ? 24 + 8 * (size_t)i : 100 * KIB; }

static void keep_and_lose(int i) {
  slots[i] = i % 3 == 0   ? GC_malloc(size_of(i))
             : i % 3 == 1 ? GC_malloc_atomic(size_of(i))
                          : GC_malloc_uncollectable(size_of(i));
  lost[i] = GC_HIDE_POINTER(GC_malloc(size_of(1)));
}

static void start(void) {
  GC_INIT();
  GC_disable();
  repeat(keep_and_lose);
  GC_enable();
}

static void *count_marks(void *unused UNUSED) {
  marked_kept = marked_lost = 0;
  for (int i = 0; i < MANY; i++) {
    marked_kept += GC_is_marked(slots[i]);
    marked_lost += GC_is_marked(GC_REVEAL_POINTER(lost[i]));
  }
  return NULL;
}

static void *flip(void *block) {
  CHECK(GC_is_marked(block));
  GC_clear_mark_bit(block);
  CHECK(!GC_is_marked(block));
  GC_set_mark_bit(block);
  CHECK(GC_is_marked(block));
  GC_clear_mark_bit(block);
  return NULL;
}

SCENARIO(marks_last_and_can_be_changed) {
  start();
  collect();
  GC_call_with_alloc_lock(count_marks, NULL);
  CHECK(marked_kept == MANY && marked_lost <= MANY - MOST);
  for (int i = 0; i < MANY; i += 3) GC_call_with_alloc_lock(flip, slots[i]);
  collect();
  GC_call_with_alloc_lock(count_marks, NULL);
  CHECK(marked_kept == MANY);
}

static void *is_marked(void *block) { return GC_is_marked(block) ? block : NULL; }

// It is swept after the pause.
SCENARIO(so_it_is_in_a_large_heap) {
  static void *volatile ballast;
  GC_INIT();
  CHECK(ballast = GC_malloc_atomic(32 * MIB));
  marks_last_and_can_be_changed();
  GC_disable();
  CHECK(!GC_call_with_alloc_lock(is_marked, GC_malloc(1500)));
}

SCENARIO(a_new_block_is_not_marked) {
  start();
  collect();
  GC_disable();
  CHECK(!GC_call_with_alloc_lock(is_marked, GC_malloc(1500)) && !GC_call_with_alloc_lock(is_marked, GC_malloc(MIB)));
}

static void note(void *block, size_t size, void *data) {
  CHECK(data == seen && size == GC_size(block));
  for (int i = 0; i < MANY; i++) {
    seen[i] += slots[i] == block;
    lost_seen += GC_REVEAL_POINTER(lost[i]) == block;
  }
}

static void *enumerate(void *unused UNUSED) {
  GC_enumerate_reachable_objects_inner(note, seen);
  return NULL;
}

static void check_enumerated(void) {
  for (int i = 0; i < MANY; i++) CHECKF(seen[i] == 1, "block %d was seen %d times", i, seen[i]);
  CHECK(lost_seen <= MANY - MOST);
}

SCENARIO(survivors_are_enumerated_once) {
  start();
  collect();
  GC_call_with_alloc_lock(enumerate, NULL);
  check_enumerated();
}

static GC_EventType wanted;

static void on_event(GC_EventType event) {
  if (event == wanted) count_marks(enumerate(NULL));
}

static void check_at(GC_EventType event) {
  start();
  wanted = event;
  GC_set_on_collection_event(on_event);
  collect();
  check_enumerated();
  CHECK(marked_kept == MANY && marked_lost <= MANY - MOST);
}

SCENARIO(a_callback_sees_them_when_marking_ends) { check_at(GC_EVENT_MARK_END); }
SCENARIO(and_when_the_world_runs_again) { check_at(GC_EVENT_RECLAIM_START); }
