// Stacks that agree in their inner frames, and lie at the same depth, are still told apart by their outer ones.
//
// expect: direct=600/1400 indirect=0/0
// shows: Direct leak of 100 byte(s) in 100 object(s)
// shows: Direct leak of 400 byte(s) in 200 object(s)
// shows: Direct leak of 900 byte(s) in 300 object(s)
#include "leaks.h"

NOINLINE static void descend(int depth, size_t size) {
  if (depth)
    descend(depth - 1, size);
  else
    lose(size);
  opaque(0);
}

#define CALLER(name, size)          \
  NOINLINE static void name(void) { \
    descend((int)opaque(40), size); \
    opaque(size);                   \
  }
CALLER(first, 1)
CALLER(second, 2)
CALLER(third, 3)

int main(void) {
  static void (*const callers[])(void) = {first, second, third, third, second, third};
  for (size_t i = 0; i < 600; i = opaque(i + 1)) callers[i % COUNT(callers)]();
  scrub();
}
