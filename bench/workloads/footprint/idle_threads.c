/* A thread for each of 200 connections. Five at a time serve a request, of about 170 KiB or now and then ten times
 * that, and keep a little of it. */
#include "footprint.h"
#include <semaphore.h>

enum { THREADS = 200, AT_ONCE = 5, REQUESTS = 2, ROUNDS = 80 };
static struct connection {
  pthread_t thread;
  sem_t wake;
  uint64_t state, sum;
} connections[THREADS];
static sem_t done;
static _Atomic int is_closing;

static void *serve(void *argument) {
  struct connection *self = argument;
  struct item *session = NULL;
  while (sem_wait(&self->wake) == 0 && !is_closing) {
    struct item *scratch = NULL, *kept = NULL;
    for (int left = below(&self->state, 20) ? 1000 : 10000; left > 0; left--) {
      uint32_t size = usual_size(&self->state);
      if (left <= 1000 && size < 1024 && below(&self->state, 10) == 0)
        kept = push_item(kept, size, &self->state);
      else
        scratch = push_item(scratch, size, &self->state);
    }
    self->sum += drop_items(session) + drop_items(scratch);
    session = kept;
    sem_post(&done);
  }
  self->sum += drop_items(session);
  return NULL;
}

int main(void) {
  uint64_t sum = 0;
  sem_init(&done, 0, 0);
  for (int i = 0; i < THREADS; i++) {
    connections[i].state = i + 1;
    sem_init(&connections[i].wake, 0, 0);
    CHECK(pthread_create(&connections[i].thread, NULL, serve, &connections[i]) == 0);
  }
  for (int round = 0, next = 0; round < ROUNDS; round++) {
    for (int request = 0; request < REQUESTS; request++) {
      for (int i = 0; i < AT_ONCE; i++) sem_post(&connections[next++ * 7 % THREADS].wake);
      for (int i = 0; i < AT_ONCE; i++) sem_wait(&done);
    }
    end_step(resident_mib());
  }
  idle_and_report();
  is_closing = 1;
  for (int i = 0; i < THREADS; i++) {
    sem_post(&connections[i].wake);
    pthread_join(connections[i].thread, NULL);
    sum += connections[i].sum;
  }
  return finish("idle_threads", sum);
}
