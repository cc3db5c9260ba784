// Loses a ring of three blocks. `hunkgc run -- build/examples/leak` finds it; the program itself knows nothing of
// hunkgc.
#include <stdio.h>
#include <stdlib.h>

struct node {
  struct node *next;
  int value;
};

static struct node *make_ring(int length) {
  struct node *last = NULL, *first = NULL;
  for (int value = length; value > 0; value--) {
    struct node *node = malloc(sizeof *node);
    if (!node) abort();
    *node = (struct node){first, value};
    first = node;
    if (!last) last = node;
  }
  return last->next = first;
}

int main(void) {
  struct node *ring = make_ring(3);
  printf("The ring goes %d, %d, %d, and is never freed.\n", ring->value, ring->next->value, ring->next->next->value);
}
