/* A parent loads an application of 64 MiB, of which 30% is garbage by the end, and forks four workers that only read
 * it. Each serves requests and fills a cache of about 6 MiB. The figures are the five processes' anonymous PSS. */
#include "footprint.h"
#include <sys/wait.h>

enum { WORKERS = 4, ROUNDS = 40, SLOTS = 2000 };

static void work(int orders, int answers, uint64_t state, struct item *application) {
  static struct item *cache[SLOTS];
  struct item *cursor = application;
  uint64_t sum = 0;
  for (char order; read(orders, &order, 1) == 1 && order;) {
    for (int request = 0; request < 100; request++) {
      struct item *scratch = NULL, *kept = NULL;
      for (int i = 0; i < 200; i++) {
        if (i % 10)
          scratch = push_item(scratch, usual_size(&state), &state);
        else
          kept = push_item(kept, usual_size(&state), &state);
        sum += cursor->tag;
        cursor = cursor->next ? cursor->next : application;
      }
      uint32_t slot = below(&state, SLOTS);
      sum += drop_items(cache[slot]) + drop_items(scratch);
      cache[slot] = kept;
    }
    CHECK(write(answers, &sum, sizeof sum) == sizeof sum);
  }
  _exit(0);
}

static double total_mib(const pid_t *workers) {
  double mib = proc_mib(getpid(), "smaps_rollup", "Pss_Anon:");
  for (int i = 0; i < WORKERS; i++) mib += proc_mib(workers[i], "smaps_rollup", "Pss_Anon:");
  return mib;
}

int main(void) {
  uint64_t state = 3, sum = 0, part;
  struct item *application = NULL, *garbage = NULL;
  for (size_t bytes = 0; bytes < 64 << 20;) {
    uint32_t size = usual_size(&state);
    struct item **list = below(&state, 10) < 3 ? &garbage : &application;
    *list = push_item(*list, size, &state);
    bytes += size;
  }
  sum += drop_items(garbage);
  pid_t workers[WORKERS];
  int orders[WORKERS][2], answers[2];
  CHECK(pipe(answers) == 0);
  for (int i = 0; i < WORKERS; i++) {
    CHECK(pipe(orders[i]) == 0 && (workers[i] = fork()) >= 0);
    if (workers[i] == 0) {
      for (int other = 0; other <= i; other++) close(orders[other][1]);
      work(orders[i][0], answers[1], i + 10, application);
    }
  }
  for (int round = 0; round < ROUNDS; round++) {
    for (int i = 0; i < WORKERS; i++) CHECK(write(orders[i][1], "w", 1) == 1);
    for (int i = 0; i < WORKERS; i++) {
      CHECK(read(answers[0], &part, sizeof part) == sizeof part);
      sum += part;
    }
    end_step(total_mib(workers));
  }
  stay_idle();
  double idle = total_mib(workers);
  report(idle > steps.most ? idle : steps.most, idle);
  for (int i = 0, status; i < WORKERS; i++)
    CHECK(write(orders[i][1], "", 1) == 1 && waitpid(workers[i], &status, 0) > 0 && status == 0);
  return finish("prefork", sum + drop_items(application));
}
