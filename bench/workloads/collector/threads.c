/* Threads (2, or the first argument) build chains of mixed sizes, keep a window of them, and swap some through
 * shared slots. The total work and the checksum depend neither on the count nor on timing. Figure: wall time. */
#include "gc_peer.h"

enum { CHAINS = 600000, CHAIN_LENGTH = 20, WINDOW = 4096, SHARED_SLOTS = 1024, MAX_THREADS = 64 };

struct link {
  struct link *next;
  uint64_t label;
};
static struct link *shared[SHARED_SLOTS];
static uint64_t thread_count = 2, sums[MAX_THREADS];

static struct link *build(uint64_t id) {
  struct link *head = NULL;
  for (uint64_t i = 0; i < CHAIN_LENGTH; i++) {
    struct link *link = must(gc_alloc(sizeof *link + 8 * (i % 5) + (i == 0 ? id % 200 : 0)));
    *link = (struct link){head, id * CHAIN_LENGTH + i};
    head = link;
  }
  return head;
}

/* Every chain passes through here exactly once. */
static uint64_t consume(const struct link *link) {
  if (!link) return 0;
  uint64_t first = link->label, length = 0;
  for (; link; link = link->next, length++) CHECK(link->label == first - length);
  CHECK(length == CHAIN_LENGTH);
  return mix(first);
}

static void *work(void *argument) {
  uint64_t self = (uintptr_t)argument, sum = 0, turn = 0;
  struct link **window = must(gc_alloc(WINDOW * sizeof *window));
  for (uint64_t id = self; id < CHAINS; id += thread_count, turn++) {
    struct link *chain = build(id);
    if (turn % 16 == 0) chain = __atomic_exchange_n(&shared[mix(id) % SHARED_SLOTS], chain, __ATOMIC_ACQ_REL);
    sum += consume(window[turn % WINDOW]);
    window[turn % WINDOW] = chain;
  }
  for (int i = 0; i < WINDOW; i++) sum += consume(window[i]);
  sums[self] = sum;
  return NULL;
}

int main(int argc, char **argv) {
  peer_start();
  if (argc > 1) thread_count = strtoull(argv[1], NULL, 10);
  CHECK(thread_count >= 1 && thread_count <= MAX_THREADS);
  pthread_t threads[MAX_THREADS];
  uint64_t sum = 0;
  for (uintptr_t i = 0; i < thread_count; i++) CHECK(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
  for (uintptr_t i = 0; i < thread_count; i++) {
    CHECK(pthread_join(threads[i], NULL) == 0);
    sum += sums[i];
  }
  for (int i = 0; i < SHARED_SLOTS; i++) sum += consume(shared[i]);
  return finish(sum, 0x03d052020f95a08du);
}
