/* One thread allocates messages (16 to 255 bytes) and another frees them, so every free is remote. Batches keep the
 * cost of the queue small. */
#include "malloc_workload.h"

enum { BATCH = 1024, SLOTS = 32 };
static uint64_t *ring[SLOTS][BATCH];
static long batches, produced, consumed;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

static void advance(long *counter) {
  pthread_mutex_lock(&lock);
  ++*counter;
  pthread_cond_signal(&changed);
  pthread_mutex_unlock(&lock);
}

static void wait_until(const long *counter, long target) {
  pthread_mutex_lock(&lock);
  while (*counter < target) pthread_cond_wait(&changed, &lock);
  pthread_mutex_unlock(&lock);
}

static void *produce(void *unused) {
  uint64_t state = 3;
  for (long batch = 0; batch < batches; batch++) {
    wait_until(&consumed, batch - SLOTS + 1);
    for (int i = 0; i < BATCH; i++) {
      uint64_t *message = must(malloc(log_size(&state, 16, 4)));
      *message = batch + i;
      ring[batch % SLOTS][i] = message;
    }
    advance(&produced);
  }
  return unused;
}

int main(int argc, char **argv) {
  batches = scaled(argc, argv, 8000);
  uint64_t sum = 0;
  pthread_t producer;
  if (pthread_create(&producer, NULL, produce, NULL)) return 1;
  for (long batch = 0; batch < batches; batch++) {
    wait_until(&produced, batch + 1);
    for (int i = 0; i < BATCH; i++) {
      sum = mix(sum, *ring[batch % SLOTS][i]);
      free(ring[batch % SLOTS][i]);
    }
    advance(&consumed);
  }
  pthread_join(producer, NULL);
  return finish("prodcons", sum);
}
