// glibc frees an ended thread's dynamic thread-local storage when it reuses the stack, and forgets the address only
// afterwards. The child of a fork made in between frees the block again when it starts a thread, and must come to no
// harm.
// plugin: yes
#ifdef PLUGIN

static __thread int local;

int *touch_local(void) { return &local; }

#else
#include "check.h"

enum { STARTERS = 4, FORKS = 300 };
static int *(*touch_local)(void);

static void *touch(void *unused) { return ++*touch_local(), unused; }

static void *start_threads_for_good(void *unused) {
  for (;;) join_thread(start_thread(touch, 0));
  return unused;
}

int main(int argc, char **argv) {
  CHECK(argc == 2 && (touch_local = dlsym(dlopen(argv[1], RTLD_NOW), "touch_local")));
  for (int i = 0; i < STARTERS; i++) start_thread(start_threads_for_good, 0);
  for (int i = 0; i < FORKS; i++) {
    pid_t child = fork();
    if (child == 0) {
      // These take every stack that the parent had.
      pthread_t threads[4 * STARTERS];
      for (size_t k = 0; k < COUNT(threads); k++) threads[k] = start_thread(touch, 0);
      for (size_t k = 0; k < COUNT(threads); k++) join_thread(threads[k]);
      _exit(0);
    }
    int status = wait_for_child(child);
    CHECKF(status == 0, "child %d ended with status %#x", i, status);
  }
}
#endif
