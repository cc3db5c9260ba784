// Damage to a debugging block is reported once, whatever it has hit, and the block stays usable.
// not on Boehm: it reports damage again at each collection
#define GC_DEBUG
#include "libgc.h"

static char *volatile slots[MANY];

static void damage(void *offset) {
  slots[0] = memset(GC_MALLOC_ATOMIC(21), 7, 21);
  slots[0][(intptr_t)offset] ^= 0x55;
  collect();
  collect();
  slots[0] = GC_REALLOC(slots[0], 100);
  CHECK(all_bytes(slots[0], 21, 7));
  GC_FREE(slots[0]);
}

SCENARIO(every_byte_of_the_guards_counts) {
  GC_INIT();
  for (intptr_t offset = -32; offset < 21 + 8; offset = offset == -1 ? 21 : offset + 1) {
    const struct outcome *outcome = in_child(damage, (void *)offset);
    const char *text = outcome->output;
    CHECKF(
        outcome->status == 0 && count_of(text, "\n") == 1 && strstr(text, offset < 0 ? "guard before" : "guard after"),
        "%d: %s", (int)offset, text);
    CHECKF(offset < -8 || (strstr(text, "21-byte") && strstr(text, "guards.c:")), "%d: %s", (int)offset, text);
  }
}

static void overrun_and_drop(int i) { ((char *)opaque_pointer(GC_MALLOC(24)))[24] = i % 2 ? 0xfd : 0; }

static void drop_damaged(void *unused UNUSED) {
  repeat(overrun_and_drop);
  collect();
}

SCENARIO(a_dead_block_is_checked_too) { CHECK(count_of(in_child(drop_damaged, NULL)->output, "smashed") == MANY / 2); }

static void *mix(void *seed) {
  uint64_t state = (uintptr_t)seed;
  for (int i = 0; i < 100000; i++) {
    size_t size = random_size(&state, 8);
    int is_guarded = next_random(&state) % 2;
    char *block = memset(is_guarded ? GC_MALLOC_ATOMIC(size) : GC_malloc_atomic(size), 1, size);
    if (next_random(&state) % 2) is_guarded ? GC_FREE(block) : GC_free(block);
  }
  return NULL;
}

static void mix_on_threads(void *unused UNUSED) {
  pthread_t other = start_thread(mix, 1);
  mix((void *)2);
  join_thread(other);
  collect();
}

SCENARIO(a_plain_block_in_the_place_of_a_guarded_one_is_left_alone) {
  const struct outcome *outcome = in_child(mix_on_threads, NULL);
  CHECKF(outcome->status == 0 && !*outcome->output, "%s", outcome->output);
}
