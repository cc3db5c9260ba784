// Memory stays bounded when three threads only allocate and a fourth, which never allocates, only frees.
#include "manual.h"
#include "measure.h"

enum { PRODUCERS = 3, BATCH = 256, BATCHES = 1000 };
static int queue[2];
static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;

static void *produce(void *seed) {
  uint64_t state = (uintptr_t)seed;
  for (int i = 0; i < BATCHES && rss_mib() < 500; i++) {
    char *batch[BATCH];
    for (int j = 0; j < BATCH; j++) batch[j] = filled(8 + random_size(&state, 13), 8);
    pthread_mutex_lock(&one_at_a_time);
    CHECKF(write(queue[1], batch, sizeof batch) == sizeof batch, "short write");
    pthread_mutex_unlock(&one_at_a_time);
  }
  return NULL;
}

static void *consume(void *unused) {
  char *batch[BATCH];
  while (read(queue[0], batch, sizeof batch) == sizeof batch)
    for (int j = 0; j < BATCH; j++) {
      CHECKF(all_bytes(batch[j], 8, 8), "a block changed on its way");
      free(batch[j]);
    }
  return unused;
}

int main(void) {
  deadline(10);
  CHECKF(pipe(queue) == 0, "no pipe");
  fcntl(queue[1], F_SETPIPE_SZ, 64 * 1024);  // about 5 MiB of blocks in flight
  pthread_t consumer = start_thread(consume, 0), producers[PRODUCERS];
  for (int i = 0; i < PRODUCERS; i++) producers[i] = start_thread(produce, i);
  for (int i = 0; i < PRODUCERS; i++) join_thread(producers[i]);
  close(queue[1]);
  join_thread(consumer);
  at_most("peak MiB after 460 MiB changed hands", peak_mib(), 96);
  return 0;
}
