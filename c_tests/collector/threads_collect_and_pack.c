// Threads that allocate, block in a system call, start and exit lose nothing while another thread collects and packs.
#include "collector.h"
#include <stdatomic.h>

enum { WORKERS = 3, LENGTH = 200, HELD = 100 };
struct node {
  struct node *next;
  void *payload;
};
static gc_type node_type;
static atomic_int done, rounds[WORKERS], holding;
static int wake[2];
static __thread void *volatile local[HELD];

static void build_and_check(void) {
  struct node *list = NULL;
  for (int i = 0; i < LENGTH; i++) {
    struct node *node = gc_alloc_typed(node_type, sizeof *node);
    CHECK(node);
    node->next = list;
    node->payload = stamped(i);
    list = node;
    void *volatile scratch = malloc(16 + i);
    free(scratch);
  }
  for (int i = LENGTH - 1; i >= 0; i--, list = list->next) CHECK(list && intact(list->payload, i));
  CHECK(!list);
}

static void *brief(void *unused) {
  build_and_check();
  return unused;
}

static void *worker(void *counter) {
  while (!done) {
    pthread_t thread;
    if (counter != rounds)
      build_and_check();
    else
      CHECK(pthread_create(&thread, NULL, brief, NULL) == 0 && pthread_join(thread, NULL) == 0);
    ++*(atomic_int *)counter;
  }
  return NULL;
}

static void *sleeper(void *unused) {
  void *volatile stack[HELD];
  char byte;
  for (int i = 0; i < HELD; i++) stack[i] = stamped(1000 + i);
  for (int i = 0; i < HELD; i++) local[i] = stamped(2000 + i);
  holding = 1;
  while (read(wake[0], &byte, 1) != 1) CHECK(errno == EINTR);
  for (int i = 0; i < HELD; i++) CHECK(intact(stack[i], 1000 + i) && intact(local[i], 2000 + i));
  return unused;
}

int main(void) {
  gc_type_info info = {.name = "node", .pointer_words = 3};
  pthread_t threads[WORKERS + 1];
  CHECK((node_type = gc_type_register(&info)) && pipe(wake) == 0);
  CHECK(pthread_create(&threads[WORKERS], NULL, sleeper, NULL) == 0);
  for (int i = 0; i < WORKERS; i++) CHECK(pthread_create(&threads[i], NULL, worker, &rounds[i]) == 0);
  while (!holding) usleep(1000);
  for (int i = 0; i < 12 || (i < 300 && clock() < CLOCKS_PER_SEC); i++) {
    int seen = rounds[i % WORKERS];
    while (rounds[i % WORKERS] == seen) usleep(200);
    if (i % 3 == 2)
      gc_pack();
    else
      gc_collect();
  }
  done = 1;
  for (int i = 0; i < WORKERS; i++) CHECK(pthread_join(threads[i], NULL) == 0);
  collect_checked();
  CHECK(write(wake[1], "x", 1) == 1 && pthread_join(threads[WORKERS], NULL) == 0);
  CHECK(gc_heap_verify(NULL) == 0);
  return 0;
}
