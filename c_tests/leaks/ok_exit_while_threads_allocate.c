// Threads allocate, resize, start others and wait in stdio while the process exits, with a heap that needs markers.
//
// expect: direct=0/0 indirect=0/0
#include "leaks.h"

#ifdef __GLIBC__
#include <gnu/libc-version.h>
#endif
#include <stdio_ext.h>

static int rounds;

static void *brief(void *block) {
  free(block);
  return NULL;
}

static void *churn(void *seed) {
  uint64_t state = (uintptr_t)seed;
  void *volatile slots[500] = {0};
  for (;; INCREMENT(rounds)) {
    size_t slot = next_random(&state) % COUNT(slots);
    slots[slot] = realloc(slots[slot], random_size(&state, 17));
    if (slot == 0) join_thread(start_thread(brief, (uintptr_t)malloc(9)));
  }
  return NULL;
}

static void *read_forever(void *unused) {
  int ends[2];
  CHECK(pipe(ends) == 0);
  FILE *stream = fdopen(ends[0], "r");
  // musl's own exit waits for every stream's lock, as glibc's does from 2.38. So there the reader must not hold one.
#ifdef __GLIBC__
  if (strverscmp(gnu_get_libc_version(), "2.38") >= 0) __fsetlocking(stream, FSETLOCKING_BYCALLER);
  fgetc(stream);
#else
  CHECK(read(fileno(stream), ends, 1) < 0);
#endif
  return unused;
}

int main(void) {
  start_thread(read_forever, 0);
  for (int i = 0; i < 3; i++) start_thread(churn, i);
  await(&rounds, 20000);
}
