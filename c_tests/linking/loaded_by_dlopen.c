// Opened by dlopen, the library leaves malloc to glibc, finds threads older than itself, and survives dlclose.
#include "check.h"
#include <hunkgc.h>

enum { N = 300 };
static void *library;
static int stage;
#define CALL(name) ((__typeof__(name) *)dlsym(library, #name))

static NOINLINE void fill(void *volatile *slots, int byte) {
  for (int i = 0; i < N; i++) slots[i] = memset(CALL(gc_alloc_leaf)(64), byte, 64);
}

static int survivors(void *volatile *slots, int byte) {
  int count = 0;
  for (int i = 0; i < N; i++) count += CALL(gc_base)(slots[i]) == slots[i] && all_bytes(slots[i], 64, byte);
  return count;
}

static void *older_thread(void *unused) {
  static __thread void *volatile local[N];
  void *volatile stack[N];
  await(&stage, 1);
  fill(stack, 1);
  fill(local, 2);
  STORE(stage, 2);
  await(&stage, 3);
  CHECK(survivors(stack, 1) == N && survivors(local, 2) == N);
  STORE(stage, 4);
  await(&stage, 5);
  return unused;  // ends after dlclose, with the library's key destructor still to run
}

int main(void) {
  pthread_t thread = start_thread(older_thread, 0);
  CHECKF(library = dlopen(getenv("HUNKGC_LIBRARY"), RTLD_NOW), "%s", dlerror());
  STORE(stage, 1);
  await(&stage, 2);

  static void *volatile global[N];
  void **added = calloc(N, sizeof *added), **unseen = map_memory(N * sizeof *unseen);
  CHECK(added && !CALL(gc_base)(added) && CALL(gc_add_roots)(added, N * sizeof *added) == 0);
  fill(global, 3);
  fill(added, 4);
  fill(unseen, 5);
  CHECK(CALL(gc_collect)() > 0 && survivors(unseen, 5) <= N / 10);
  fill(unseen, 6);
  CHECK(survivors(global, 3) == N && survivors(added, 4) == N);
  STORE(stage, 3);
  await(&stage, 4);

  CHECK(CALL(gc_heap_verify)(NULL) == 0 && CALL(gc_remove_roots)(added) == 0 && dlclose(library) == 0);
  free(added);
  CHECK(setgid(getgid()) == 0);  // goes through the signal handler that stops threads
  STORE(stage, 5);
  join_thread(thread);
  return 0;
}
