// A failing new in a program that never names bad_alloc, so that a static C++ runtime may be linked without it.
#include "check.h"
#include <cxxabi.h>
#include <exception>
#include <new>

static int calls;

static void *allocate(int form) {
  size_t size = opaque((size_t)1 << 60);
  std::align_val_t wide{256};
  switch (form) {
    case 0: return operator new(size);
    case 1: return operator new[](size, wide);
    case 2: return operator new[](size, std::nothrow);
    default: return operator new(size, wide, std::nothrow);
  }
}

// What the exception says, or else "null".
static const char *outcome(int form) {
  try {
    return address(allocate(form)) ? "a block" : "null";
  } catch (const std::exception &error) {
    return error.what();
  } catch (int) {
    return "int";
  }
}

extern "C" void fail_in_every_way() {
  for (int form = 0; form < 4; form++) {
    calls = 0;
    std::set_new_handler([] { ++calls == 3 ? (void)std::set_new_handler(nullptr) : (void)0; });
    CHECKF(strcmp(outcome(form), form < 2 ? "std::bad_alloc" : "null") == 0 && calls == 3, "form %d", form);
    std::set_new_handler([] { throw 7; });
    CHECKF(strcmp(outcome(form), form < 2 ? "int" : "null") == 0, "form %d, with a handler that throws", form);
    CHECK(!abi::__cxa_current_exception_type() && std::uncaught_exceptions() == 0);
  }
  std::set_new_handler(nullptr);
}

#ifndef PLUGIN
int main() { fail_in_every_way(); }
#endif
