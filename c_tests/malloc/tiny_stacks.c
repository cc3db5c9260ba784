// No allocator function needs much stack, even as a thread's first call.
// flags: -Wl,-z,now
#include "coroutine.h"
#include "manual.h"
#include "scenario.h"

static void use_every_path(void) {
  for (size_t size = 1; size <= 128 * MIB; size *= 2) {
    char *block = realloc(filled(100, 3), 100 + size), *zeroed = calloc(1, size), *aligned = memalign(size, 100);
    CHECK(block && all_bytes(block, 100, 3) && zeroed && !zeroed[size - 1] && aligned && address(aligned) % size == 0);
    free(block), free(zeroed), free(aligned);
  }
  CHECK(!malloc(opaque(SIZE_MAX / 4)));
  malloc_trim(0);
}

static void *thread_body(void *foreign_block) {
  free(foreign_block);
  use_every_path();
  return NULL;
}

SCENARIO(the_smallest_thread_stack) {
  pthread_attr_t attributes;
  CHECK(pthread_attr_init(&attributes) == 0 && pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN) == 0);
  for (int i = 0; i < 20; i++) {
    pthread_t thread;
    CHECK(pthread_create(&thread, &attributes, thread_body, need(100)) == 0);
    join_thread(thread);
  }
}

SCENARIO(a_coroutine_of_8_kib) { on_coroutine(use_every_path, 8 * KIB); }
