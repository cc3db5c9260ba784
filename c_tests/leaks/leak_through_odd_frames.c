// Stacks get through a signal handler, a realigned frame, alloca and a callback from the C library.
//
// expect: direct=6/60 indirect=0/0
// shows: lose_by_signal
// shows: lose_realigned
// shows: lose_in_callback
// shows: outermost
#include "leaks.h"

#include <alloca.h>

static void on_signal(int number UNUSED) { lose(10); }

static int compare(const void *a UNUSED, const void *b UNUSED) {
  lose(10);
  return 0;
}

NOINLINE static void lose_by_signal(void) { CHECK(signal(SIGUSR1, on_signal) != SIG_ERR && raise(SIGUSR1) == 0); }

NOINLINE static void lose_realigned(size_t size) {
  _Alignas(256) char aligned[256];
  opaque((uintptr_t)alloca(size));
  lose(10);
  opaque((uintptr_t)aligned);
}

NOINLINE static void lose_in_callback(void) {
  int pair[2] = {0, 0};
  qsort(pair, 2, sizeof *pair, compare);
}

NOINLINE static void outermost(void) {
  for (size_t size = 100; size <= 400; size += 100) lose_realigned(opaque(size));
  opaque(0);
}

int main(void) {
  lose_by_signal();
  outermost();
  lose_in_callback();
  scrub();
}
