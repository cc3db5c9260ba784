// A huge calloc or malloc costs no memory until it is used, the second time too.
#include "measure.h"

int main(void) {
  deadline(10);
  for (int round = 0; round < 6; round++) {
    char *block = round % 3 == 2 ? malloc(512 * MIB) : calloc(512, MIB);
    CHECKF(address(block), "512 MiB were refused");
    block[0] = block[300 * MIB] = 1;
    at_most("MiB resident with two bytes of 512 MiB used", rss_mib(), 48);
    free(block);
  }
  return 0;
}
