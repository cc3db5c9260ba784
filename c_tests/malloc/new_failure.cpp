// A failing new calls the new-handler until it is removed, then throws bad_alloc; the nothrow forms give null.
#include "check.h"
#include <new>

static int calls;
static void give_up_on_third_call() {
  if (++calls == 3) std::set_new_handler(nullptr);
}

struct own_error : std::bad_alloc {};

static void *allocate(int form, size_t size) {
  std::align_val_t wide{256};
  switch (form) {
    case 0: return operator new(size);
    case 1: return operator new[](size);
    case 2: return operator new(size, wide);
    case 3: return operator new[](size, wide);
    case 4: return operator new(size, std::nothrow);
    case 5: return operator new[](size, std::nothrow);
    case 6: return operator new(size, wide, std::nothrow);
    default: return operator new[](size, wide, std::nothrow);
  }
}

template <class Error>
static bool fails_properly(int form) {
  try {
    return !address(allocate(form, opaque((size_t)1 << 60))) && form >= 4;
  } catch (const Error &) {
    return form < 4;
  } catch (...) {
    return false;
  }
}

int main() {
  deadline(10);
  for (int form = 0; form < 8; form++) {
    calls = 0;
    std::set_new_handler(give_up_on_third_call);
    CHECKF(fails_properly<std::bad_alloc>(form), "form %d did not fail as it should", form);
    CHECKF(calls == 3, "form %d called the handler %d times, not 3", form, calls);
    std::set_new_handler([] { throw own_error(); });
    CHECKF(fails_properly<own_error>(form), "form %d mishandled the handler's exception", form);
  }
  return 0;
}
