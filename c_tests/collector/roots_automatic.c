// Globals, stack, thread-locals, malloc blocks, thread-specific values, interior and end pointers keep blocks until
// cleared.
#include "collector.h"

enum { GLOBAL, STACK, TLS, MALLOC, INTERIOR, NESTED, SPECIFIC, KINDS, N = 100 };
static const char *const names[] = {"global", "stack", "thread-local", "malloc", "interior", "nested", "specific"};
static void *volatile global[N], *volatile interior[N];
static __thread void *volatile local[N];
static pthread_key_t keys[N];
static uintptr_t hidden[KINDS][N];
static void *volatile *slots[KINDS];

static void store(int kind, int i, char *block) {
  if (kind == SPECIFIC)
    CHECK(pthread_setspecific(keys[i], block) == 0);
  else
    slots[kind][i] = block && kind == INTERIOR ? block + 1 + i % 47 : block;
}

static NOINLINE void fill(void) {
  for (int kind = 0; kind < KINDS; kind++)
    for (int i = 0; i < N; i++) {
      void *block = stamped(kind * N + i);
      hidden[kind][i] = hide(block);
      store(kind, i, block);
    }
}

static NOINLINE void end_pointers(void) {
  char *volatile ends[N];
  for (int i = 0; i < N; i++) {
    char *block = gc_alloc_leaf(256 << i % 4);
    CHECK(block && gc_alloc_leaf(256 << i % 4));  // a neighbour, so that an end is not the next one's start
    memset(block, i + 1, 256 << i % 4);
    ends[i] = block + (256 << i % 4);
  }
  collect_checked();
  for (int i = 0; i < N; i++) CHECK(gc_base(ends[i] - 1) == ends[i] - (256 << i % 4) && ends[i][-1] == i + 1);
}

static void *run(void *thread) {
  void *volatile stack[N] = {0};
  slots[GLOBAL] = global;
  slots[STACK] = stack;
  slots[TLS] = local;
  slots[INTERIOR] = interior;
  CHECK((slots[MALLOC] = calloc(N, sizeof(void *))) && (slots[NESTED] = gc_alloc(N * sizeof(void *))));
  fill();
  collect_checked();
  for (int kind = 0; kind < KINDS; kind++) {
    int lost = gone(hidden[kind], N, kind * N);
    CHECKF(!lost, "%s thread: %s roots lost %d blocks", (char *)thread, names[kind], lost);
    for (int i = 0; i < N; i++) store(kind, i, NULL);
  }
  scrub();
  gc_collect();
  int died = 0;
  for (int kind = 0; kind < KINDS; kind++) died += gone(hidden[kind], N, kind * N);
  CHECK(died >= MOST_OF(KINDS * N));
  end_pointers();
  slots[STACK] = NULL;
  return NULL;
}

int main(void) {
  pthread_t thread;
  for (int i = 0; i < N; i++) CHECK(pthread_key_create(&keys[i], NULL) == 0);
  run("main");
  CHECK(pthread_create(&thread, NULL, run, "second") == 0 && pthread_join(thread, NULL) == 0);
  return 0;
}
