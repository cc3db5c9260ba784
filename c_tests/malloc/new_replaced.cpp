// When a program replaces only the plain new and delete, the array, nothrow and sized forms go through them.
// flags: -Wno-sized-deallocation
#include "manual.h"
#include <new>

static volatile int made, ended;

__attribute__((noinline)) void *operator new(size_t size) {
  made = made + 1;
  return (void *)address(need(size + 32) + 32);
}

__attribute__((noinline)) void operator delete(void *block) noexcept {
  ended = ended + 1;
  if (block) free((void *)(address(block) - 32));
}

#define THROUGH(counter, call)                                                   \
  do {                                                                           \
    int before = counter;                                                        \
    call;                                                                        \
    CHECKF(counter == before + 1, #call " bypassed the program's own operator"); \
  } while (0)

int main() {
  deadline(10);
  void *block;
  THROUGH(made, block = operator new[](40));
  THROUGH(ended, operator delete[](block));
  THROUGH(made, block = operator new(40, std::nothrow));
  THROUGH(ended, operator delete(block, std::nothrow));
  THROUGH(made, block = operator new[](40, std::nothrow));
  THROUGH(ended, operator delete[](block, (size_t)40));
  THROUGH(made, block = operator new(40));
  THROUGH(ended, operator delete(block, (size_t)40));
  return 0;
}
