/* Makes 64 MiB of garbage on a plain stack, and again where the argument says:
 *   deep      under 64 MiB of frames;
 *   arena     on a coroutine at the start of a 1 GiB mapping of stacks;
 *   mappings  while 4 threads sleep on coroutines, beside 20,000 other coroutine stacks with guard pages.
 * The two should cost about the same, since collections get rarer as their roots get dearer. Figures are CPU time. */
#include "../common.h"
#include <hunkgc.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

enum { STACK = 64 << 10, GARBAGE = 64 << 20, BLOCK = 64, FRAMES = 1 << 18 };
static void *volatile sink;
static double garbage_ms, collect_ms, collections;

static double cpu_ms(void) { return clock() * 1e3 / CLOCKS_PER_SEC; }

static void make_garbage(void) {
  double start = cpu_ms();
  gc_collect();
  collect_ms = cpu_ms() - start;
  uint64_t before = gc_heap_stat(NULL, GC_STAT_COLLECTIONS);
  start = cpu_ms();
  for (long i = 0; i < GARBAGE / BLOCK; i++) sink = must(gc_alloc(BLOCK));
  garbage_ms = cpu_ms() - start;
  collections = gc_heap_stat(NULL, GC_STAT_COLLECTIONS) - before;
}

__attribute__((noinline)) static void *descend(void *depth) {
  volatile char frame[240] = {0};
  if (depth)
    descend((void *)((uintptr_t)depth - 1));
  else
    make_garbage();
  return (void *)(uintptr_t)frame[0];
}

static char *map(size_t size) {
  char *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  CHECK(start != MAP_FAILED);
  return start;
}

static char *guarded_stack(void) {
  size_t guard = getpagesize();
  char *start = map(guard + STACK);
  CHECK(mprotect(start, guard, PROT_NONE) == 0);
  return start + guard;
}

static void run_on(char *stack, void (*function)(void)) {
  ucontext_t home, away;
  CHECK(getcontext(&away) == 0);
  away.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK};
  away.uc_link = &home;
  makecontext(&away, function, 0);
  CHECK(swapcontext(&home, &away) == 0);
}

static void rest(void) {
  for (;;) pause();
}

static void *rest_on(void *stack) {
  run_on(stack, rest);
  return NULL;
}

int main(int argc, char **argv) {
  CHECK(argc == 2);
  make_garbage();
  figure("plain_ms", garbage_ms);
  pthread_t thread;
  if (strcmp(argv[1], "deep") == 0) {
    pthread_attr_t attributes;
    CHECK(pthread_attr_init(&attributes) == 0 && pthread_attr_setstacksize(&attributes, 128 << 20) == 0);
    CHECK(pthread_create(&thread, &attributes, descend, (void *)FRAMES) == 0);
    pthread_join(thread, NULL);
  } else if (strcmp(argv[1], "arena") == 0) {
    run_on(map(1L << 30), make_garbage);
  } else {
    CHECK(strcmp(argv[1], "mappings") == 0);
    for (int i = 0; i < 20000; i++) guarded_stack();
    for (int i = 0; i < 4; i++) CHECK(pthread_create(&thread, NULL, rest_on, guarded_stack()) == 0);
    usleep(300000);
    make_garbage();
  }
  figure("garbage_ms", garbage_ms);
  figure("collect_ms", collect_ms);
  figure("collections", collections);
  return 0;
}
