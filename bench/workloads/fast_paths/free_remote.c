/* One malloc of a small block and its free by another thread, as many times as the argument says. */
#include "../common.h"
#include <pthread.h>

static void *blocks[50000];

static void *free_all(void *unused) {
  for (int i = 0; i < 50000; i++) free(blocks[i]);
  return unused;
}

int main(int argc, char **argv) {
  for (long left = number_argument(argc, argv, 1); left > 0; left -= 50000) {
    for (int i = 0; i < 50000; i++) blocks[i] = malloc(32);
    pthread_t thread;
    if (pthread_create(&thread, NULL, free_all, NULL) || pthread_join(thread, NULL)) return 1;
  }
  return 0;
}
