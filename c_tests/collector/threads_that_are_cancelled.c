// A thread that has been cancelled, and has not ended yet, is stopped like any other. musl has it block a signal for
// good.
#include "collector.h"

static int step;

static void hold_and_spin(void *unused UNUSED) {
  void *volatile slots[100];
  stamp_into(slots, NULL, COUNT(slots), 0);
  int reached = INCREMENT(step);
  while (LOAD(step) == reached) continue;
  CHECK(all_intact(slots, COUNT(slots), 0));
}

// The first spin has no cancellation point, and the second is a cleanup handler.
static void *be_cancelled(void *unused) {
  pthread_cleanup_push(hold_and_spin, NULL);
  hold_and_spin(NULL);
  pthread_testcancel();
  pthread_cleanup_pop(0);
  return unused;
}

int main(void) {
  deadline(30);
  pthread_t thread = start_thread(be_cancelled, 0);
  await(&step, 1);
  collect_checked();
  CHECK(pthread_cancel(thread) == 0);
  for (int reached = 1; reached <= 3; reached += 2) {
    await(&step, reached);
    for (int i = 0; i < 5; i++) usleep(2000), collect_checked();
    INCREMENT(step);
  }
  CHECK(join_thread(thread) == PTHREAD_CANCELED);
}
