// Text is written over freed blocks; later blocks must still be real and distinct.
// expect: survive
#include "misuse.h"

int main(void) {
  char *blocks[20];
  for (int i = 0; i < 20; i++) blocks[i] = among_others(48);
  for (int i = 0; i < 20; i++) release(blocks[i]);
  for (int i = 0; i < 20; i++) scribble(blocks[i], 'p', 48);
  return aftermath(48);
}
