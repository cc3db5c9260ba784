// In a fully static program, with no loader, a collection stops threads and finds each kind of root.
// Its leak check at exit finds nothing.
// options: leaks=1
// flags: -static -Wl,--fatal-warnings
#include "collector.h"
#include "manual.h"
#include <sys/auxv.h>

enum { N = 200, THREADS = 4 };
static void *volatile global[N];
static __thread void *volatile local[N];
static pthread_key_t key;
static int ready, collected, ended;

static void *hold(void *argument) {
  uintptr_t first = (uintptr_t)argument;
  void *volatile stack[N];
  CHECK(pthread_setspecific(key, gc_alloc(N * sizeof(void *))) == 0);
  stamp_into(pthread_getspecific(key), NULL, N, first);
  stamp_into(local, NULL, N, first + N);
  stamp_into(stack, NULL, N, first + 2 * N);
  INCREMENT(ready);
  while (!LOAD(collected)) CHECK(gc_alloc(64));
  CHECK(all_intact(pthread_getspecific(key), N, first) && all_intact(local, N, first + N));
  CHECK(all_intact(stack, N, first + 2 * N));
  return NULL;
}

static void *end_with_a_result(void *unused UNUSED) {
  void *result = gc_alloc(N * sizeof(void *));
  stamp_into(result, NULL, N, 500);
  STORE(ended, gettid());
  return result;
}

int main(void) {
  static char *volatile from_libc;
  from_libc = strdup("text");
  CHECK(getauxval(AT_BASE) == 0 && gc_base(from_libc) == from_libc && pthread_key_create(&key, NULL) == 0);
  stamp_into(global, NULL, N, 0);

  pthread_t unjoined = start_thread(end_with_a_result, 0), threads[THREADS];
  await(&ended, 1);
  while (tgkill(getpid(), ended, 0) == 0) usleep(200);
  for (int i = 0; i < THREADS; i++) threads[i] = start_thread(hold, 1000 * (i + 1));
  await(&ready, THREADS);
  collect_checked();
  gc_pack();
  CHECK(setgid(getgid()) == 0);  // goes through the signal handler that stops threads
  STORE(collected, 1);

  for (int i = 0; i < THREADS; i++) join_thread(threads[i]);
  CHECK(all_intact(join_thread(unjoined), N, 500) && all_intact(global, N, 0) && gc_heap_verify(NULL) == 0);
  return 0;
}
