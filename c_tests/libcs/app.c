// The program of as_a_user. It keeps 8 MB and collects beside a second thread. With "leak" it loses 100 blocks, and
// with "serve" it then prints a line and waits for the end of its input. It exits with 3 if nothing is collected.
#include <dlfcn.h>
#include <hunkgc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef OPENS
// Exits with 4 and the loader's message if the library cannot be opened.
int main(void) { return dlopen(OPENS, RTLD_NOW) ? 0 : (puts(dlerror()), 4); }
#else
static void *volatile cache[1000];
static char *volatile last;
static pthread_barrier_t started;

static void fill_cache(void) {
  for (int i = 0; i < 1000; i++) cache[i] = calloc(1, 8192);
}

static void lose_names(const char *name) {
  for (int i = 0; i <= 100; i++) last = strndup(name, 4);
}

static void *hold_a_block(void *unused) {
  void *volatile block = malloc(100);
  pthread_barrier_wait(&started);
  while (block) pause();
  return unused;
}

int main(int argc, char **argv) {
  pthread_t thread;
  if (pthread_barrier_init(&started, NULL, 2) != 0 || pthread_create(&thread, NULL, hold_a_block, NULL) != 0) return 1;
  pthread_barrier_wait(&started);
  fill_cache();
  for (int i = 0; i < 1000; i++) gc_alloc(100);
  if (gc_base(cache[0]) != cache[0]) return 1;
  if (gc_collect() == 0) return 3;
  if (argc > 1) lose_names(argv[1]);
  if (argc > 1 && strcmp(argv[1], "serve") == 0) {
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF) {
    }
  }
  return 0;
}
#endif
