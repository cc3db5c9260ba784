// Hundreds of frees of the same size come before and between the two.
// expect: abort double free
#include "misuse.h"

int main(void) {
  char *others[600], *block = among_others(48);
  for (int i = 0; i < 600; i++) others[i] = allocate(48);
  for (int i = 0; i < 300; i++) release(others[i]);
  release(block);
  for (int i = 300; i < 600; i++) release(others[i]);
  release(block);
  return aftermath(48);
}
