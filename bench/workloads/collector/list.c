/* One list of ten million 16-byte nodes. A marker that recurses overflows its stack, and a second marker has
 * nothing to take. Figures: collect_ms and peak RSS; the nodes themselves are 153 MiB. */
#include "gc_peer.h"

enum { NODES = 10000000, ROUNDS = 3 };

struct node {
  struct node *next;
  uint64_t id;
};

int main(void) {
  peer_start();
  struct node *head = NULL;
  for (uint64_t id = 0; id < NODES; id++) {
    struct node *node = must(gc_alloc(sizeof *node));
    *node = (struct node){head, id};
    head = node;
  }
  figure("collect_ms", best_collect_ms(ROUNDS));
  scribble(sizeof *head, NODES / 20);
  uint64_t sum = 0, id = NODES;
  for (const struct node *node = head; node; node = node->next) {
    CHECK(node->id == --id);
    sum = mix(sum + id);
  }
  CHECK(id == 0);
  return finish(sum, 0x0675ff10cd4d0be1u);
}
