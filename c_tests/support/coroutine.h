// Runs a function on a stack that the library has not been told about.
#pragma once
#include "check.h"
#include <ucontext.h>

static inline void on_stack(void (*body)(void), void *stack, size_t size) {
  ucontext_t caller, coroutine;
  CHECK(getcontext(&coroutine) == 0);
  coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_flags = 0, .ss_size = size};
  coroutine.uc_link = &caller;
  makecontext(&coroutine, body, 0);
  CHECK(swapcontext(&caller, &coroutine) == 0);
}

// The stack has an unreadable page on each side, so that a scan or a frame that strays is a crash.
static inline void on_coroutine(void (*body)(void), size_t stack_size) {
  size_t page = page_size();
  char *mapping = (char *)mmap(NULL, stack_size + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(mapping != MAP_FAILED && mprotect(mapping + page, stack_size, PROT_READ | PROT_WRITE) == 0);
  on_stack(body, mapping + page, stack_size);
  CHECK(munmap(mapping, stack_size + 2 * page) == 0);
}

// Ways to give one page other attributes than its neighbours, as libraries do for a secret key. The kernel then lists
// the stack as three mappings.
enum split { NOT_AT_ALL, BY_MLOCK, BY_MADVISE, SPLITS };

// Runs `body` below a local whose page is split off, and which shares that page with no other frame.
static NOINLINE UNUSED void below_a_split(enum split split, void (*body)(void)) {
  size_t page = page_size();
  char locals[3 * page], *key = (char *)((address(locals) + page) & -page);
  if (split == BY_MLOCK && mlock(key, page) != 0) skip("memory cannot be locked");
  if (split == BY_MADVISE) CHECK(madvise(key, page, MADV_DONTDUMP) == 0);
  body();
  if (split == BY_MLOCK) CHECK(munlock(key, page) == 0);
  if (split == BY_MADVISE) CHECK(madvise(key, page, MADV_DODUMP) == 0);
  address(locals);
}
