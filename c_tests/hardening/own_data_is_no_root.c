// The library's variables are scanned like any others, so they must hold no block's address.
#include "collector.h"

static NOINLINE uintptr_t hidden_block(size_t size) { return hide(gc_alloc_leaf(size)); }
static NOINLINE int has_died(uintptr_t hidden) { return !gc_base(show(hidden)); }

int main(void) {
  int died = 0, count = 20;
  for (int i = 0; i < count; i++) {
    uintptr_t hidden = hidden_block(300 * KIB + i * 100 * KIB);
    scrub();
    gc_pack();
    died += has_died(hidden);
  }
  CHECKF(died >= MOST_OF(count), "%d of %d large blocks died", died, count);
}
