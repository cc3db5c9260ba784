// Disguised pointers are freed by atexit, by static destructors and by a library's finalizer, so the check must come
// last. argv[1] is the library.
//
// expect: direct=0/0 indirect=0/0
// flags: -ldl
// plugin: yes
#include "leaks.h"

#include <cstddef>
#include <cstdint>
#include <cstdlib>

struct Disguised {
  volatile std::uintptr_t bits;
  NOINLINE void make() { bits = ~reinterpret_cast<std::uintptr_t>(std::malloc(48)); }
  NOINLINE void release() { std::free(reinterpret_cast<void *>(~bits)); }
};

namespace {
struct Owner : Disguised {
  Owner() { make(); }
  ~Owner() { release(); }
} by_static_destructor;

Disguised by_finalizer;
__attribute__((constructor)) void start() { by_finalizer.make(); }
__attribute__((destructor)) void finish() { by_finalizer.release(); }
}  // namespace

#ifndef PLUGIN
static Disguised by_atexit;

int main(int argc, char **argv) {
  if (argc != 2 || !dlopen(argv[1], RTLD_NOW)) return 2;
  by_atexit.make();
  std::atexit([] { by_atexit.release(); });
  scrub();
  return 0;
}
#endif
