/* One posix_memalign of an uneven size and one free, as many times as the argument says. */
#include "../common.h"

int main(int argc, char **argv) {
  for (long left = number_argument(argc, argv, 1); left > 0; left--) {
    void *block;
    CHECK(posix_memalign(&block, 64, 100) == 0);
    free(block);
  }
  return 0;
}
