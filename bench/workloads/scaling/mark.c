/* Threads each keep a tree alive and allocate garbage beside it. Arguments: the threads, and the live nodes that they
 * share out. The total garbage is fixed. Figures: wall time per allocation, collections included, and the time of an
 * explicit collection per live byte while all the threads wait. */
#include "../collector/gc_peer.h"

enum { ALLOCATIONS = 20000000, MAX_THREADS = 256, ROUNDS = 3 };

/* 24 bytes, so that with Boehm's extra byte both collectors give it 32. */
struct node {
  struct node *left, *right;
  uint64_t size;
};
enum { NODE_BYTES = 32 };

static long thread_count, live_nodes;
static pthread_barrier_t barrier;
static struct worker {
  pthread_t thread;
  uint64_t nodes, began, ended;
} workers[MAX_THREADS];

static struct node *build(uint64_t size) {
  if (!size) return NULL;
  struct node *node = must(gc_alloc(sizeof *node));
  node->size = size;
  node->left = build(size / 2);
  node->right = build(size - 1 - size / 2);
  return node;
}

static uint64_t count_intact(const struct node *node) {
  if (!node) return 0;
  CHECK(node->size == 1 + count_intact(node->left) + count_intact(node->right));
  return node->size;
}

static void *work(void *argument) {
  struct worker *self = argument;
  struct node *tree = build(live_nodes / thread_count);
  pthread_barrier_wait(&barrier);
  self->began = now_ns();
  for (long left = ALLOCATIONS / thread_count; left > 0; left--)
    ((struct node *)must(gc_alloc(sizeof *tree)))->size = left;
  self->ended = now_ns();
  /* The main thread collects between these two. */
  pthread_barrier_wait(&barrier);
  pthread_barrier_wait(&barrier);
  self->nodes = count_intact(tree);
  return NULL;
}

int main(int argc, char **argv) {
  peer_start();
  thread_count = number_argument(argc, argv, 1);
  live_nodes = number_argument(argc, argv, 2);
  CHECK(thread_count <= MAX_THREADS && live_nodes % thread_count == 0);
  pthread_barrier_init(&barrier, NULL, thread_count + 1);
  for (long i = 0; i < thread_count; i++) CHECK(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0);
  pthread_barrier_wait(&barrier);
  pthread_barrier_wait(&barrier);
  figure("marked_byte_ns", best_collect_ms(ROUNDS) * 1e6 / (live_nodes * NODE_BYTES));
  pthread_barrier_wait(&barrier);

  uint64_t nodes = 0, began = UINT64_MAX, ended = 0;
  for (long i = 0; i < thread_count; i++) {
    CHECK(pthread_join(workers[i].thread, NULL) == 0);
    nodes += workers[i].nodes;
    if (workers[i].began < began) began = workers[i].began;
    if (workers[i].ended > ended) ended = workers[i].ended;
  }
  figure("operation_ns", (double)(ended - began) / ALLOCATIONS);
  return finish(nodes, live_nodes);
}
