// A program built with GC_DEBUG: trees that live for long and for short, strings, and blocks that it resizes and frees.
#define GC_DEBUG
#include <gc.h>
#include <stdio.h>
#include <string.h>

struct node {
  struct node *left, *right;
  char *name;
};

static struct node *grow(int depth) {
  struct node *node = GC_NEW(struct node);
  if (depth == 0) {
    node->name = GC_STRDUP("a leaf's name");
  } else {
    node->left = grow(depth - 1);
    node->right = grow(depth - 1);
  }
  return node;
}

static size_t weigh(const struct node *node) {
  return node->name ? strlen(node->name) : weigh(node->left) + weigh(node->right);
}

int main(void) {
  GC_INIT();
  struct node *old = grow(15);
  size_t total = 0;
  for (int round = 0; round < 3000; round++) {
    total += weigh(grow(round % 100 ? 9 : 14));
    char *buffer = NULL;
    for (size_t size = 1; size < 200; size++) (buffer = GC_REALLOC(buffer, size))[size - 1] = 1;
    total += buffer[round % 199];
    GC_FREE(buffer);
  }
  printf("%zu\n", total + weigh(old));
}
