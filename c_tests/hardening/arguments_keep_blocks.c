// A block that only an argument of gc_base or gc_size refers to lives through the call, wherever a stop comes.
#include "collector.h"

static int is_done;

static void *ask(void *argument UNUSED) {
  while (!LOAD(is_done)) {
    char *block = gc_alloc_leaf(48);
    for (int i = 0; i < 1000; i++) CHECK(block = gc_base(block + 8));
    CHECK(gc_size(block) == 48);
  }
  return NULL;
}

int main(void) {
  pthread_t thread = start_thread(ask, 0);
  for (int round = 0; round < 300; round++) must_collect(NULL);
  STORE(is_done, 1);
  join_thread(thread);
}
