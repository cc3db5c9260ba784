/* Short-lived binary trees of several depths beside one long-lived tree. Nodes are 24 bytes. Figure: wall time. */
#include "gc_peer.h"

enum { LONG_LIVED_DEPTH = 18, MAX_DEPTH = 16, NODES_PER_DEPTH = 1 << 22 };

struct node {
  struct node *left, *right;
  uint64_t label;
};

static struct node *build(int depth, uint64_t label) {
  struct node *node = must(gc_alloc(sizeof *node));
  node->label = label;
  if (depth > 0) {
    node->left = build(depth - 1, 2 * label);
    node->right = build(depth - 1, 2 * label + 1);
  }
  return node;
}

static uint64_t walk(const struct node *node, int depth, uint64_t label) {
  CHECK(node->label == label);
  if (depth > 0) return label + walk(node->left, depth - 1, 2 * label) + walk(node->right, depth - 1, 2 * label + 1);
  CHECK(!node->left && !node->right);
  return label;
}

int main(void) {
  peer_start();
  struct node *long_lived = build(LONG_LIVED_DEPTH, 1);
  uint64_t sum = 0;
  for (int depth = 4; depth <= MAX_DEPTH; depth += 2) {
    for (uint64_t label = 1; label <= (uint64_t)NODES_PER_DEPTH >> (depth + 1); label++)
      sum = mix(sum + walk(build(depth, label), depth, label));
    sum = mix(sum + walk(long_lived, LONG_LIVED_DEPTH, 1));
  }
  return finish(sum, 0x6169c0fa3fbe2e39u);
}
