// A block freed twice, or resized once freed, is caught however many frees came before: free has several fast paths.
#include "child.h"
#include "misuse.h"

enum { BLOCKS = 300 };
static char *blocks[BLOCKS];

static void free_again(void *block) { release(blame(block)); }
static void resize_freed(void *block) { resize(blame(block), 40); }

int main(void) {
  for (int i = 0; i < BLOCKS; i++) blocks[i] = allocate(48);
  for (int i = 0; i < BLOCKS; i++) {
    release(blocks[i]);
    CHECK(malloc_usable_size(blocks[i]) == 0);
    check_abort(in_child(i % 2 ? free_again : resize_freed, blocks[i]), "double free", "the last block freed");
    check_abort(in_child(free_again, blocks[0]), "double free", "the first block freed");
  }
  return 0;
}
