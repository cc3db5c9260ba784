// new still throws bad_alloc when the C++ runtime arrives late, in a library that a C program opens privately.
// flags: -Wl,--as-needed
// plugin: yes
#include "check.h"

#ifdef PLUGIN
#include <new>

static int calls;

extern "C" int handler_calls_before_throw() {
  std::set_new_handler([] {
    calls++;
    std::set_new_handler(nullptr);
  });
  try {
    address(operator new(opaque((size_t)1 << 60)));
  } catch (const std::bad_alloc &) {
    return calls;
  }
  return -1;
}
#else
// This half uses nothing from the C++ runtime, so it is not linked with it.
int main(int argc, char **argv) {
  deadline(10);
  CHECKF(argc > 1, "the library's path is missing");
  void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
  CHECKF(library, "%s", dlerror());
  int calls = ((int (*)())dlsym(library, "handler_calls_before_throw"))();
  CHECKF(calls >= 0, "new returned instead of throwing");
  CHECKF(calls == 1, "the new-handler ran %d times", calls);
  return 0;
}
#endif
