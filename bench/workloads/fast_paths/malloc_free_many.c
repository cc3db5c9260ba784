/* Like malloc_free.c, in rounds long enough that most calls go to a page's bitmap and not to the just-freed hunks. */
#include "../common.h"

int main(int argc, char **argv) {
  static void *blocks[10000];
  for (long left = number_argument(argc, argv, 1); left > 0; left -= 10000) {
    for (int i = 0; i < 10000; i++) blocks[i] = malloc(32);
    for (int i = 0; i < 10000; i++) free(blocks[i]);
  }
  return 0;
}
