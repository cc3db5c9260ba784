/* One source, two collectors: Boehm under -DPEER_BOEHM, otherwise hunkgc. A workload aborts on a damaged block or a
 * wrong checksum. The expected checksums come from runs on an allocator that never collects. */
#ifndef GC_PEER_H
#define GC_PEER_H
#include "../common.h"

struct peer_stats {
  uint64_t collections, pause_total_ns, pause_max_ns;
};

#ifdef PEER_BOEHM
#define GC_THREADS
#include <gc.h>
#define gc_alloc(size) GC_MALLOC(size)
#define gc_alloc_leaf(size) GC_MALLOC_ATOMIC(size)
#define gc_realloc(block, size) GC_REALLOC(block, size)
#define gc_collect() GC_gcollect()
/* Boehm cannot move blocks. This is the most that it can give back. */
#define gc_pack() (GC_gcollect_and_unmap(), GC_gcollect_and_unmap())

static struct peer_stats boehm_stats;
/* A pause runs from a collection's start to its end. Boehm's lazy sweep falls outside it. */
static void GC_CALLBACK boehm_event(GC_EventType event) {
  static uint64_t start;
  if (event == GC_EVENT_START) start = now_ns();
  if (event != GC_EVENT_END) return;
  uint64_t pause = now_ns() - start;
  boehm_stats.collections++;
  boehm_stats.pause_total_ns += pause;
  if (pause > boehm_stats.pause_max_ns) boehm_stats.pause_max_ns = pause;
}
static inline void peer_start(void) {
  GC_INIT();
  GC_start_mark_threads(); /* else a program with one thread never marks in parallel */
  GC_set_on_collection_event(boehm_event);
}
static inline struct peer_stats peer_stats(void) { return boehm_stats; }
static inline uint64_t peer_pause_total_ns(void) { return boehm_stats.pause_total_ns; }
#else
#include <hunkgc_inline.h>
#ifdef INLINE_ALLOCATION
#define gc_alloc(size) gc_inline_alloc(NULL, GC_CONSERVATIVE, size)
#define gc_alloc_leaf(size) gc_inline_alloc(NULL, GC_LEAF, size)
#endif
static inline void peer_start(void) {}
static inline uint64_t peer_pause_total_ns(void) { return gc_heap_stat(NULL, GC_STAT_PAUSE_TOTAL_NS); }
static inline struct peer_stats peer_stats(void) {
  struct peer_stats stats = {gc_heap_stat(NULL, GC_STAT_COLLECTIONS), peer_pause_total_ns(),
                             gc_heap_stat(NULL, GC_STAT_PAUSE_MAX_NS)};
  return stats;
}
#endif

static inline uint64_t mix(uint64_t x) {
  x = (x ^ (x >> 32)) * 0xd6e8feb86659fd93u;
  return x ^ (x >> 29);
}

static inline uint64_t next_random(uint64_t *state) { return mix(mix(*state += 0x9e3779b97f4a7c15u)); }

static inline uint32_t random_below(uint64_t *state, uint32_t bound) {
  return (uint32_t)((next_random(state) >> 32) * bound >> 32);
}

/* The fastest of several explicit collections. */
static inline double best_collect_ms(int rounds) {
  uint64_t best = UINT64_MAX;
  while (rounds--) {
    uint64_t start = now_ns();
    gc_collect();
    uint64_t took = now_ns() - start;
    if (took < best) best = took;
  }
  return best / 1e6;
}

/* Allocates and dirties garbage, so that a live block of this size that was wrongly freed gets overwritten. */
static inline void scribble(size_t size, size_t count) {
  while (count--) memset(must(gc_alloc(size)), 0xa5, size);
}

static inline int finish(uint64_t checksum, uint64_t expected) {
  struct peer_stats stats = peer_stats();
  figure("peak_rss_mib", status_mib("VmHWM:"));
  figure("collections", (double)stats.collections);
  figure("pause_total_ms", stats.pause_total_ns / 1e6);
  figure("pause_max_ms", stats.pause_max_ns / 1e6);
  printf("checksum %016" PRIx64 "\n", checksum);
  fflush(stdout);
  CHECK(checksum == expected);
  return 0;
}
#endif
