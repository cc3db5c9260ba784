// A dropped list of a million nodes is one direct leak, and must not overflow a recursive marker.
//
// expect: direct=1/32 indirect=999999/31999968
// stack: lose_list
#include "leaks.h"

struct node {
  struct node *volatile next;
  char payload[24];
};

NOINLINE void lose_list(void) {
  for (int i = 0; i < 1000000; i++) {
    struct node *node = calloc(1, sizeof *node);
    node->next = sink;
    sink = node;
  }
  sink = NULL;
}

int main(void) {
  lose_list();
  scrub();
  return 0;
}
