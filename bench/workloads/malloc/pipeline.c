/* Two producers hand batches of 64-byte blocks to two consumers, which free them. Any consumer may get any batch, so
 * several threads free into one producer's pages while it allocates from them. */
#include "malloc_workload.h"
#include <semaphore.h>

enum { PAIRS = 2, BLOCK = 64, BATCH = 4096, MOST_WAITING = 100 };

struct batch {
  struct batch *next;
  uint64_t *blocks[BATCH];
};

static long batches_each;
static struct batch *waiting;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t room, ready;
static _Atomic uint64_t total;

static void *produce(void *unused) {
  for (long number = 0; number < batches_each; number++) {
    struct batch *batch = must(malloc(sizeof *batch));
    for (int i = 0; i < BATCH; i++) {
      batch->blocks[i] = must(malloc(BLOCK));
      memset(batch->blocks[i], (number + i) & 0xff, BLOCK);
    }
    CHECK(sem_wait(&room) == 0);
    pthread_mutex_lock(&lock);
    batch->next = waiting;
    waiting = batch;
    pthread_mutex_unlock(&lock);
    sem_post(&ready);
  }
  return unused;
}

static void *consume(void *unused) {
  for (long number = 0; number < batches_each; number++) {
    CHECK(sem_wait(&ready) == 0);
    pthread_mutex_lock(&lock);
    struct batch *batch = waiting;
    waiting = batch->next;
    pthread_mutex_unlock(&lock);
    sem_post(&room);
    uint64_t sum = 0;
    for (int i = 0; i < BATCH; i++) {
      sum = mix(sum, *batch->blocks[i]);
      free(batch->blocks[i]);
    }
    free(batch);
    total += sum;
  }
  return unused;
}

int main(int argc, char **argv) {
  batches_each = scaled(argc, argv, 2000);
  CHECK(sem_init(&room, 0, MOST_WAITING) == 0 && sem_init(&ready, 0, 0) == 0);
  pthread_t threads[2 * PAIRS];
  for (int i = 0; i < 2 * PAIRS; i++) CHECK(pthread_create(&threads[i], NULL, i % 2 ? consume : produce, NULL) == 0);
  for (int i = 0; i < 2 * PAIRS; i++) pthread_join(threads[i], NULL);
  return finish("pipeline", total);
}
