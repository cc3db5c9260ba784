// The result of a thread that has ended stays until the thread is joined, though nothing else holds it. That is so for
// many at once, for one that never called the library, and for the first thread.
#include "collector.h"
#include "scenario.h"

enum { THREADS = 700, STACK = 256 << 10 };
static pthread_t threads[THREADS];
static int ids[THREADS], started;
static void *volatile handed[THREADS];

static void *take_over(void *number) {
  int i = (intptr_t)number;
  void *result = EXCHANGE(handed[i], NULL);
  STORE(ids[i], gettid());
  if (i % 2) pthread_exit(result);
  return result;
}

static void await_end(int i) {
  await(&ids[i], 1);
  while (tgkill(getpid(), ids[i], 0) == 0) usleep(200);
}

NOINLINE static void start_one(int i, void *stack) {
  pthread_attr_t attributes;
  CHECK(pthread_attr_init(&attributes) == 0);
  CHECK((stack ? pthread_attr_setstack(&attributes, stack, STACK) : pthread_attr_setstacksize(&attributes, STACK)) ==
        0);
  CHECK(handed[i] = gc_alloc(sizeof(void *)));
  stamp_into(handed[i], NULL, 1, i);
  CHECK(pthread_create(&threads[i], &attributes, take_over, (void *)(intptr_t)i) == 0);
}

SCENARIO(many_at_once) {
  for (int i = 0; i < THREADS; i++) start_one(i, i % 3 ? NULL : map_memory(STACK));
  for (int i = 0; i < THREADS; i++) await_end(i);
  collect_checked();
  for (int i = 0; i < THREADS; i++) {
    if (i == THREADS / 2) collect_checked();
    CHECKF(all_intact(join_thread(threads[i]), 1, i), "the result of thread %d was collected", i);
  }
}

static void *join_first(void *unused UNUSED) {
  await(&started, 1);
  // The first thread stays known to the kernel after its end, so there is nothing to wait for.
  for (int i = 0; i < 20; i++) usleep(2000), collect_checked();
  CHECK(all_intact(join_thread(threads[0]), 100, 0));
  _exit(0);
}

SCENARIO(the_first_thread) {
  threads[0] = pthread_self();
  start_thread(join_first, 0);
  void *result = gc_alloc(100 * sizeof(void *));
  stamp_into(result, NULL, 100, 0);
  STORE(started, 1);
  pthread_exit(result);
}
