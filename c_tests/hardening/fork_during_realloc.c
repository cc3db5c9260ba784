// In a forked child, a finalizer finds its block whole, though another thread was moving the block when the fork came.
// options: markers=1
#include "collector.h"

static void *moving;
static int is_over;

static void check_whole(void *block, void *context UNUSED) { CHECK(all_bytes(block, MIB, 7)); }

static void *move_again_and_again(void *unused) {
  while (!LOAD(is_over)) {
    moving = memset(gc_alloc_leaf(MIB), 7, MIB);
    void *in_the_way = gc_alloc_leaf(MIB);
    CHECK(gc_set_finalizer(moving, check_whole, NULL) == 0 && (moving = gc_realloc(moving, 3 * MIB)));
    CHECK(gc_set_finalizer(moving, NULL, NULL) == 0);
    gc_free(memset(moving, 0, MIB));
    gc_free(in_the_way);
  }
  return unused;
}

int main(void) {
  pthread_t thread = start_thread(move_again_and_again, 0);
  for (int i = 0; i < 300; i++, usleep(100)) {
    pid_t child = fork();
    if (child == 0) {
      moving = NULL;
      must_collect(NULL);
      _exit(0);
    }
    CHECK(wait_for_child(child) == 0);
  }
  STORE(is_over, 1);
  join_thread(thread);
  return 0;
}
