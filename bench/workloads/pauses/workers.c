/* Two threads serve sessions from one table (256 MiB, or the first argument), beside 14 that sleep. The figures are
 * those of the thread with the longest stall: see stalls.h. */
#include "sessions.h"
#include <unistd.h>

enum { WORKERS = 2, SLEEPERS = 14, HALF_TURNS = 9 };

static struct link **table;
static uint64_t count, turns;
static struct worker {
  pthread_t thread;
  uint64_t seen;
  struct stalls stalls;
} workers[WORKERS];

static void *work(void *argument) {
  struct worker *worker = argument;
  uint64_t number = worker - workers, seed = number + 1, seen = 0;
  stalls_start_thread();
  for (uint64_t turn = 0; turn < turns; turn++) {
    uint64_t id = random_below(&seed, (uint32_t)(count / WORKERS)) * WORKERS + number;
    seen += serve(&table[id], id, turn);
  }
  worker->seen = seen, worker->stalls = stalls;
  return NULL;
}

static void *doze(void *unused) {
  for (;;) pause();
  return unused;
}

int main(int argc, char **argv) {
  peer_start();
  uint64_t bytes = live_bytes(argc, argv, 256), seen = 0;
  count = bytes / SESSION_BYTES, turns = HALF_TURNS * bytes / 2 / (REPLY_LINKS * LINK_BYTES) / WORKERS;
  table = must(gc_alloc(count * sizeof *table));
  for (uint64_t id = 0; id < count; id++) SET(table[id], new_list(id, LINKS));
  pthread_t sleeper;
  for (int i = 0; i < SLEEPERS; i++) CHECK(pthread_create(&sleeper, NULL, doze, NULL) == 0);
  stalls_start();
  for (int i = 0; i < WORKERS; i++) CHECK(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0);
  for (int i = 0; i < WORKERS; i++) {
    CHECK(pthread_join(workers[i].thread, NULL) == 0);
    if (workers[i].stalls.longest > stalls.longest) stalls = workers[i].stalls;
    seen += workers[i].seen;
  }
  stalls_report();
  for (uint64_t id = 0; id < count; id++) seen += checked_length(table[id], id);
  return finish(seen, WORKERS * turns * (LINKS + REPLY_LINKS) + count * LINKS);
}
