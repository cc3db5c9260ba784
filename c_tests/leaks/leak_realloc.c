// Grown, shrunk and failed reallocs: the size and the stack are those of the last call that succeeded.
//
// expect: direct=3/5150 indirect=0/0
// stack: resize_buffer
#include "leaks.h"

NOINLINE void start_buffer(size_t size) { sink = calloc(1, size); }

NOINLINE void resize_buffer(size_t size) { sink = realloc(sink, size); }

NOINLINE void lose_buffers(void) {
  start_buffer(10);
  resize_buffer(5000);
  start_buffer(110);
  resize_buffer(100);
  start_buffer(50);
  resize_buffer(PTRDIFF_MAX);  // Fails, and NULL overwrites the only pointer.
  if (sink) abort();
}

int main(void) {
  lose_buffers();
  scrub();
  return 0;
}
