/* Builds a tree of LIVE blocks, in an order unrelated to their addresses, loses LOST blocks from one site, and times
 * one leak check through LeakSanitizer's interface, with its report. */
#include "../common.h"

#include <dlfcn.h>

struct node {
  struct node *children[2];
  long value;
};

static struct node *volatile root;
static void *volatile sink;

__attribute__((noinline)) static void build(long count) {
  struct node **nodes = must(malloc(count * sizeof *nodes));
  uint64_t state = 1;
  for (long i = 0; i < count; i++) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    long other = (long)(state >> 33) % (i + 1);
    nodes[i] = other < i ? nodes[other] : NULL;
    nodes[other] = must(calloc(1, sizeof **nodes));
  }
  for (long i = 1; i < count; i++) nodes[(i - 1) / 2]->children[i % 2] = nodes[i];
  root = nodes[0];
  free(nodes);
}

int main(int argc, char **argv) {
  long live = number_argument(argc, argv, 1), lost = argc > 2 ? number_argument(argc, argv, 2) : 0;
  int (*check)(void) = must(dlsym(RTLD_DEFAULT, "__lsan_do_recoverable_leak_check"));
  build(live);
  for (long i = 0; i < lost; i++) sink = must(malloc(24));
  uint64_t start = now_ns();
  int found = check();
  figure("check_ms", ms_since(start));
  printf("%s\n", found ? "leaks" : "clean");
}
