/* A random graph of 40-byte nodes, all reachable from one of them: each edge is a cache miss, and there is work for
 * any number of markers. Figure: collect_ms, the time of one explicit collection. */
#include "gc_peer.h"

enum { NODES = 1000000, EDGES = 4, ROUNDS = 3 };

struct node {
  struct node *edges[EDGES];
  uint32_t id, seal;
};

/* Edge 0 makes a ring of all the nodes. The rest are random. */
static uint32_t target(uint32_t id, int edge) {
  uint64_t seed = (uint64_t)id * EDGES + (uint64_t)edge;
  return edge == 0 ? (id + 1) % NODES : random_below(&seed, NODES);
}

static __attribute__((noinline)) struct node *build(void) {
  struct node **index = must(gc_alloc(NODES * sizeof *index));
  for (uint32_t id = 0; id < NODES; id++) {
    index[id] = must(gc_alloc(sizeof(struct node)));
    index[id]->id = id;
    index[id]->seal = ~id;
  }
  for (uint32_t id = 0; id < NODES; id++)
    for (int edge = 0; edge < EDGES; edge++) index[id]->edges[edge] = index[target(id, edge)];
  struct node *root = index[0];
  /* A stale pointer to the index must not give the marker the nodes in address order. */
  explicit_bzero(index, NODES * sizeof *index);
  return root;
}

int main(void) {
  peer_start();
  struct node *root = build(), *node = root;
  figure("collect_ms", best_collect_ms(ROUNDS));
  scribble(sizeof *node, NODES / 20);
  uint64_t sum = 0;
  for (uint32_t id = 0; id < NODES; id++, node = node->edges[0]) {
    int edge = (int)(id % EDGES);
    CHECK(node->id == id && node->seal == ~id && node->edges[edge]->id == target(id, edge));
    sum += mix(id + node->edges[edge]->seal);
  }
  CHECK(node == root);
  return finish(sum, 0x4b0f0149b5ce1102u);
}
