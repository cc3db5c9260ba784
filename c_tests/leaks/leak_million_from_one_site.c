// A million leaks from one site are one entry.
//
// expect: direct=1000000/24000000 indirect=0/0
// shows: Direct leak of 24000000 byte(s) in 1000000 object(s)
#include "leaks.h"

int main(void) {
  for (size_t i = 0; i < 1000000; i = opaque(i + 1)) lose(24);
  scrub();
}
