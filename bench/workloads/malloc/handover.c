/* A server whose threads come and go. Each thread churns a table of blocks (16 to 1023 bytes) and exits; a new thread
 * inherits the table, and so frees blocks whose allocating thread has ended. The second argument is the thread count.
 * */
#include "malloc_workload.h"

enum { BLOCKS = 5000, STEPS = 50000, MAX_THREADS = 64 };
static struct table { uint64_t state, sum, *blocks[BLOCKS]; } tables[MAX_THREADS];

static void *serve(void *argument) {
  struct table *table = argument;
  uint64_t state = table->state, sum = table->sum;
  for (int step = 0; step < STEPS; step++) {
    uint64_t **slot = &table->blocks[below(&state, BLOCKS)];
    if (*slot) sum = mix(sum, **slot);
    free(*slot);
    *slot = must(malloc(log_size(&state, 16, 6)));
    **slot = step;
  }
  table->state = state;
  table->sum = sum;
  return NULL;
}

int main(int argc, char **argv) {
  long generations = scaled(argc, argv, 150);
  int count = argc > 2 ? atoi(argv[2]) : 2;
  if (count < 1 || count > MAX_THREADS) return 2;
  pthread_t threads[MAX_THREADS];
  for (int i = 0; i < count; i++) tables[i].state = 4 + i;
  for (long generation = 0; generation < generations; generation++) {
    for (int i = 0; i < count; i++)
      if (pthread_create(&threads[i], NULL, serve, &tables[(i + generation) % count])) return 1;
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
  }
  uint64_t sum = 0;
  for (int i = 0; i < count; i++) {
    sum = mix(sum, tables[i].sum);
    for (int j = 0; j < BLOCKS; j++) free(tables[i].blocks[j]);
  }
  return finish("handover", sum);
}
