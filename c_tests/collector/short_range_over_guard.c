// gc_visit_range steps over an unreadable page, however short the range is, and keeps what the rest points to.
#include "collector.h"

enum { WORDS = 8 };

static void visit_across_the_guard(gc_visitor *visitor, void *last_words) {
  gc_visit_range(visitor, last_words, 2 * WORDS * sizeof(void *));
}

int main(void) {
  char *guard = (char *)map_memory(2 * page_size()) + page_size();
  CHECK(mprotect(guard, page_size(), PROT_NONE) == 0);
  void **last_words = (void **)guard - WORDS;
  gc_heap *heap = gc_heap_new(0, visit_across_the_guard, last_words);
  CHECK(heap && (last_words[WORDS - 1] = gc_heap_alloc(heap, GC_LEAF, 16)));
  must_collect(heap);
  CHECK(gc_base(last_words[WORDS - 1]));
}
