// The allocator works in exit handlers, in destructors, after all of them, and in threads that run through the exit.
#include "manual.h"
#include "scenario.h"

static char *kept;

static void use_heap(void) {
  uint64_t state = 1;
  if (!kept) return;
  exercise(&state, 22);
  CHECK((kept = realloc(kept, malloc_usable_size(kept) * 2)) && all_bytes(kept, 1000, 7));
}

__attribute__((destructor)) static void in_destructor(void) { use_heap(); }

// exit flushes streams last, when every library's destructors have run.
static ssize_t in_last_flush(void *cookie UNUSED, const char *bytes UNUSED, size_t size UNUSED) {
  use_heap();
  free(kept);
  _exit(0);
}

static void exit_through_every_stage(void) {
  kept = filled(1000, 7);
  FILE *stream = fopencookie(NULL, "w", (cookie_io_functions_t){.write = in_last_flush});
  CHECK(stream && fputc('x', stream) == 'x' && atexit(use_heap) == 0);
  exit(1);  // only the last stage makes this a success
}

static void *allocate_for_ever(void *rounds) {
  for (uint64_t state = 1;; INCREMENT(*(int *)rounds)) exercise(&state, 20);
  return NULL;
}

SCENARIO(alone) { exit_through_every_stage(); }

SCENARIO(beside_busy_threads) {
  static int rounds;
  for (int i = 0; i < 3; i++) start_thread(allocate_for_ever, address(&rounds));
  await(&rounds, 100);
  exit_through_every_stage();
}
