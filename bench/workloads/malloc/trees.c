/* Builds, walks and tears down linked structures: complete binary trees, then search trees and lists. A search tree is
 * freed in key order, which scrambles what the next list is built from, so the walks measure placement too. */
#include "malloc_workload.h"

struct node {
  struct node *left, *right;
  uint64_t key;
};

static struct node *new_node(uint64_t key, struct node *left, struct node *right) {
  struct node *node = must(malloc(sizeof *node));
  *node = (struct node){left, right, key};
  return node;
}

static struct node *complete(int depth) {
  struct node *node = new_node(depth, NULL, NULL);
  if (depth) {
    node->left = complete(depth - 1);
    node->right = complete(depth - 1);
  }
  return node;
}

static uint64_t destroy(struct node *node, uint64_t sum) {
  if (!node) return sum;
  sum = mix(destroy(node->left, sum), node->key);
  sum = destroy(node->right, sum);
  free(node);
  return sum;
}

int main(int argc, char **argv) {
  long rounds = scaled(argc, argv, 10);
  uint64_t state = 2, sum = 0;
  for (long round = 0; round < rounds; round++) {
    for (int depth = 5; depth <= 17; depth += 4)
      for (int i = 0; i < 1 << (17 - depth); i++) sum = destroy(complete(depth), sum);

    struct node *root = NULL;
    for (int i = 0; i < 30000; i++) {
      uint64_t key = next_random(&state);
      struct node **slot = &root;
      while (*slot) slot = key < (*slot)->key ? &(*slot)->left : &(*slot)->right;
      *slot = new_node(key, NULL, NULL);
    }
    sum = destroy(root, sum);

    struct node *list = NULL;
    for (int i = 0; i < 300000; i++) list = new_node(i, NULL, list);
    for (int pass = 0; pass < 3; pass++)
      for (struct node *node = list; node; node = node->right) sum += node->key;
    while (list) {
      struct node *next = list->right;
      free(list);
      list = next;
    }
  }
  return finish("trees", sum);
}
