/* One realloc that keeps its block, as many times as the argument says. */
#include "../common.h"

int main(int argc, char **argv) {
  void *block = malloc(64);
  for (long left = number_argument(argc, argv, 1); left > 0; left--) block = realloc(block, 60);
  free(block);
  return 0;
}
