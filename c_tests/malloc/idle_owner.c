// What a thread allocated before going to sleep is reused or returned once another thread has freed it.
#include "manual.h"
#include "measure.h"

static char *blocks[64 * 1024];
static pthread_barrier_t done;

static void *allocate_then_sleep(void *unused) {
  for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = filled(1000, 1);
  pthread_barrier_wait(&done);
  for (;;) pause();
  return unused;
}

int main(void) {
  deadline(10);
  pthread_barrier_init(&done, NULL, 2);
  for (int turn = 0; turn < 8; turn++) {
    start_thread(allocate_then_sleep, 0);
    pthread_barrier_wait(&done);
    for (size_t i = 0; i < COUNT(blocks); i++) free(blocks[i]);
    usleep(20000);
  }
  at_most("peak MiB after 8 threads held 64 MiB in turn", peak_mib(), 200);
  return 0;
}
