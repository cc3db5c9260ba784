// A ring of three with a tail, and a block that points to itself: each cycle gives exactly one direct leak.
//
// expect: direct=2/88 indirect=3/104
// stack: lose_ring
#include "leaks.h"

struct node {
  struct node *volatile next;
  void *volatile tail;
  char payload[32];
};

NOINLINE void lose_ring(void) {
  // The tail comes first, so that allocation order alone picks the wrong head.
  void *tail = calloc(1, 8);
  struct node *a = calloc(1, sizeof *a), *b = calloc(1, sizeof *b), *c = calloc(1, sizeof *c);
  a->next = b;
  b->next = c;
  c->next = a;
  b->tail = tail;
  sink = a;
  void *volatile *self = calloc(1, 40);
  *self = (void *)self;
  sink = (void *)self;
  sink = NULL;
}

int main(void) {
  lose_ring();
  scrub();
  return 0;
}
