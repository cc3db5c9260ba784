// A lock-free stack keeps a version count in the top 16 bits of each link, and other pointers carry tags there: in a
// mapping, in thread-local storage, and on a thread's stack. All these blocks are reachable.
//
// expect: direct=0/0 indirect=0/0
#include "leaks.h"

static volatile uint64_t top;
static __thread volatile uint64_t local;
static int is_holding;

NOINLINE static uint64_t tagged(uint64_t tag) { return (uint64_t)calloc(1, 48) | tag << 48; }

NOINLINE static void push(void) {
  uint64_t *node = calloc(1, 64), old = top;
  *node = old;
  top = (uint64_t)node | ((old >> 48) + 1) << 48;
}

static void *hold(void *unused UNUSED) {
  volatile uint64_t held UNUSED = tagged(0xfffc);
  scrub();
  STORE(is_holding, 1);
  for (;;) pause();
  return NULL;
}

int main(void) {
  for (int i = 0; i < 10; i++) push();
  local = tagged(0xffff);
  *(volatile uint64_t *)map_memory(4096) = tagged(0x8000);
  start_thread(hold, 0);
  await(&is_holding, 1);
  scrub();
  return 0;
}
