// A small block is freed twice in a row.
// expect: abort double free
#include "misuse.h"

int main(void) {
  char *block = among_others(48);
  release(block);
  release(block);
  return aftermath(48);
}
