/* One gc_alloc of a small block, as many times as the argument says. Refills count; collections do not. */
#include "../common.h"
#include <hunkgc.h>

int main(int argc, char **argv) {
  gc_inhibit();
  for (long left = number_argument(argc, argv, 1); left > 0; left--) gc_alloc(32);
  return 0;
}
