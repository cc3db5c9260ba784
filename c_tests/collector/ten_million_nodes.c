// A list of ten million nodes is marked without recursion or much working memory, and is reclaimed once cut.
#include "collector.h"
#include "measure.h"

enum { N = 10000000 };
struct node {
  struct node *next;
  uint64_t id;
};
static struct node *volatile head;

int main(void) {
  for (uint64_t i = 0; i < N; i++) {
    struct node *node = gc_alloc(sizeof *node);
    CHECK(node);
    *node = (struct node){head, i};
    head = node;
  }
  collect_checked();
  CHECK(live_bytes(NULL) >= N * sizeof(struct node));
  at_most("peak MiB with 153 MiB live", peak_mib(), 230);

  // Every link is cut, so that a stale word keeps one node and not the rest.
  for (uint64_t id = N; id > 0; id--) {
    struct node *node = head;
    CHECK(node && node->id == id - 1);
    head = node->next;
    node->next = NULL;
  }
  CHECK(!head && gc_collect() >= MOST_OF(N * sizeof(struct node)));
  CHECK(live_bytes(NULL) < 4 * MIB && gc_heap_verify(NULL) == 0);
  return 0;
}
