// A doubly linked list is one direct leak; two owners of one block are two; a cycle that another holds is none.
//
// expect: direct=4/64 indirect=104/1664
// shows: cycle of 100 blocks
#include "leaks.h"

struct node {
  struct node *volatile left, *volatile right;
};

static struct node *node(struct node *left) {
  struct node *made = malloc(sizeof *made);
  made->left = left;
  return sink = made;
}

static struct node *pair(void) {
  struct node *first = node(NULL);
  return first->left = node(first);
}

NOINLINE static void lose_shapes(void) {
  struct node *last = node(NULL);
  for (int i = 1; i < 100; i++) last = last->right = node(last);
  struct node *shared = node(node(NULL));
  node(shared);
  node(shared);
  struct node *held = pair();
  pair()->right = held;
  sink = NULL;
}

int main(void) {
  lose_shapes();
  scrub();
}
