/* Fills the heap with blocks of 24 to 248 bytes, then drops nine in ten at random, which leaves a survivor on nearly
 * every page. Figures: RSS after a collection and after a pack, against live_mib.
 * Under hunkgc the blocks are typed, since only then may a pack move them; -DUNTYPED makes them conservative. */
#include "gc_peer.h"

enum { BLOCKS = 2500000, KEEP_ONE_IN = 10 };

struct block {
  struct block *next;
  uint32_t id, size;
  unsigned char fill[];
};

static struct block *new_block(size_t size) {
#if defined PEER_BOEHM || defined UNTYPED
  return must(gc_alloc(size));
#else
  static const gc_type_info info = {.name = "block", .pointer_words = 1};
  static gc_type type;
  if (!type) type = gc_type_register(&info);
  return must(gc_alloc_typed(type, size));
#endif
}

int main(void) {
  peer_start();
  uint64_t seed = 1, live = 0, sum = 0;
  struct block *head = NULL;
  for (uint32_t id = 0; id < BLOCKS; id++) {
    uint32_t size = 24 + 8 * random_below(&seed, 1 + random_below(&seed, 29));
    struct block *block = new_block(size);
    *block = (struct block){head, id, size};
    memset(block->fill, (int)(id | 0x80), size - sizeof *block);
    head = block;
  }
  figure("rss_full_mib", status_mib("VmRSS:"));

  for (struct block **link = &head, *block; (block = *link);) {
    if (random_below(&seed, KEEP_ONE_IN) == 0) {
      live += block->size;
      link = &block->next;
    } else {
      *link = block->next;
      block->next = NULL; /* so that one stale pointer keeps one block */
    }
  }
  figure("live_mib", live / 1048576.0);
  gc_collect();
  figure("rss_collected_mib", status_mib("VmRSS:"));
  uint64_t start = now_ns();
  gc_pack();
  figure("pack_ms", (now_ns() - start) / 1e6);
  figure("rss_packed_mib", status_mib("VmRSS:"));

  for (size_t size = 24; size <= 248; size += 8) scribble(size, 2000);
  for (const struct block *block = head; block; block = block->next) {
    for (size_t i = 0; i < block->size - sizeof *block; i++) CHECK(block->fill[i] == (unsigned char)(block->id | 0x80));
    sum = mix(sum + block->id) + block->size;
  }
  return finish(sum, 0xfab859c888987310u);
}
