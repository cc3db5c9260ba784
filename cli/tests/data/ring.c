// Leaks a ring of three blocks with a tail. Tests know its line numbers.
#include <stdlib.h>

struct node { struct node *volatile next; void *volatile tail; char payload[32]; };
static struct node *volatile nodes[3];
static volatile int length = 3;

static inline __attribute__((always_inline)) void *make_tail(void) { return malloc(8); }

__attribute__((noinline)) void make_ring(void) {
  void *tail = make_tail();
  for (int i = 0; i < length; i++) nodes[i] = calloc(1, sizeof(struct node));
  for (int i = 0; i < 3; i++) nodes[i]->next = nodes[(i + 1) % 3];
  nodes[1]->tail = tail;
  for (int i = 0; i < 3; i++) nodes[i] = NULL;
}

int main(void) {
  make_ring();
  return 0;
}
