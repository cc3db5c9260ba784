// Runs a function on a stack that the library has not been told about.
#pragma once
#include "check.h"
#include <ucontext.h>

// The stack has an unreadable page on each side, so that a scan or a frame that strays is a crash.
static inline void on_coroutine(void (*body)(void), size_t stack_size) {
  size_t page = page_size();
  char *mapping = mmap(NULL, stack_size + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(mapping != MAP_FAILED && mprotect(mapping + page, stack_size, PROT_READ | PROT_WRITE) == 0);
  ucontext_t caller, coroutine;
  CHECK(getcontext(&coroutine) == 0);
  coroutine.uc_stack = (stack_t){.ss_sp = mapping + page, .ss_size = stack_size};
  coroutine.uc_link = &caller;
  makecontext(&coroutine, body, 0);
  CHECK(swapcontext(&caller, &coroutine) == 0 && munmap(mapping, stack_size + 2 * page) == 0);
}
