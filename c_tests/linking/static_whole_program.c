// In a fully static program too, a thread's result is a root until the thread is joined.
// flags: -static -Wl,--no-warnings
#include "collector.h"

static int started;

static void *make_result(void *id) {
  INCREMENT(started);
  return stamped((uintptr_t)id);
}

int main(void) {
  pthread_t threads[50];
  for (size_t i = 0; i < COUNT(threads); i++) threads[i] = start_thread(make_result, i);
  await(&started, COUNT(threads));
  for (int round = 0; round < 10; round++) collect_checked();
  for (size_t i = 0; i < COUNT(threads); i++) CHECKF(intact(join_thread(threads[i]), i), "result %zu is lost", i);
}
