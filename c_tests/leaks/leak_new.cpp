// new, new[], new[] with a count cookie, aligned new, and an object that owns a vector.
//
// expect: direct=5/280 indirect=1/400
// shows: #1 operator new[](unsigned long, std::nothrow_t const&)
// shows: #2 lose_objects
#include "leaks.h"

#include <cstddef>
#include <cstdlib>
#include <new>
#include <vector>

struct Counted {
  long value = 0;
  ~Counted() { sink = nullptr; }
};

struct alignas(128) Wide {
  char bytes[128] = {};
};

NOINLINE void lose_objects() {
  sink = new long();                    // 8
  sink = new (std::nothrow) int[20]();  // 80
  sink = new Counted[4];                // 8 + 32
  sink = new Wide;                      // 128
  sink = new std::vector<int>(100);     // 24, and 400 behind it
  sink = nullptr;
}

int main() {
  lose_objects();
  scrub();
  return 0;
}
