/* Threads replace random members of a live set with blocks of 16 to 511 bytes. Arguments: the threads, and the live
 * blocks that they share out. The total work is fixed. Figure: wall time per free and malloc, once the set is built. */
#include "../malloc/malloc_workload.h"

enum { STEPS = 10000000, MAX_THREADS = 256 };

static long thread_count, live_blocks;
static pthread_barrier_t barrier;
static struct worker {
  pthread_t thread;
  uint64_t sum, began, ended;
} workers[MAX_THREADS];

static void *work(void *argument) {
  struct worker *self = argument;
  uint64_t state = 1 + (self - workers), sum = 0;
  uint32_t count = live_blocks / thread_count;
  uint64_t **live = must(malloc(count * sizeof *live));
  for (uint32_t i = 0; i < count; i++) {
    live[i] = must(malloc(log_size(&state, 16, 5)));
    *live[i] = i;
  }
  pthread_barrier_wait(&barrier);
  self->began = now_ns();
  for (long step = STEPS / thread_count; step > 0; step--) {
    uint32_t i = below(&state, count);
    sum = mix(sum, *live[i]);
    free(live[i]);
    live[i] = must(malloc(log_size(&state, 16, 5)));
    *live[i] = step;
  }
  self->ended = now_ns();
  self->sum = sum;
  /* A thread that ended early would put its tear-down into the others' time. */
  pthread_barrier_wait(&barrier);
  return NULL;
}

int main(int argc, char **argv) {
  thread_count = number_argument(argc, argv, 1);
  live_blocks = number_argument(argc, argv, 2);
  CHECK(thread_count <= MAX_THREADS && thread_count <= live_blocks);
  pthread_barrier_init(&barrier, NULL, thread_count);
  for (long i = 0; i < thread_count; i++) CHECK(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0);
  uint64_t sum = 0, began = UINT64_MAX, ended = 0;
  for (long i = 0; i < thread_count; i++) {
    CHECK(pthread_join(workers[i].thread, NULL) == 0);
    sum = mix(sum, workers[i].sum);
    if (workers[i].began < began) began = workers[i].began;
    if (workers[i].ended > ended) ended = workers[i].ended;
  }
  figure("operation_ns", (double)(ended - began) / STEPS);
  return finish("replace", sum);
}
