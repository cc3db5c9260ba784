/* One malloc and one free of a small block, as many times as the argument says. */
#include "../common.h"

int main(int argc, char **argv) {
  for (long left = number_argument(argc, argv, 1); left > 0; left--) free(malloc(32));
  return 0;
}
