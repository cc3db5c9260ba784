// Text is written over blocks that another thread has freed; later blocks must still be real and distinct.
// expect: survive
#include "misuse.h"

static char *blocks[2000];

static void *release_all(void *unused) {
  for (size_t i = 0; i < COUNT(blocks); i++) release(blocks[i]);
  return unused;
}

int main(void) {
  for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = i % 20 ? allocate(48) : among_others(48);
  join_thread(start_thread(release_all, 0));
  for (size_t i = 0; i < COUNT(blocks); i++) scribble(blocks[i], 'p', 48);
  return aftermath(48);
}
