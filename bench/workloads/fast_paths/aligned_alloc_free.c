/* One aligned_alloc of a cache line and one free, as many times as the argument says. */
#include "../common.h"

int main(int argc, char **argv) {
  for (long left = number_argument(argc, argv, 1); left > 0; left--) free(aligned_alloc(64, 64));
  return 0;
}
