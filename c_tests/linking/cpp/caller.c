// Calls every operator, before main and in it, and prints which of the program's own functions each one reaches.
#include "check.h"
#include "operators.h"

static volatile int is_calling;

void note(const char *name, size_t size, size_t alignment) {
  if (!is_calling) return;
  is_calling = 0;
  printf(" %s(%zu, %zu)", name, size, alignment);
  is_calling = 1;
}

#define CALL(symbol, call) printf("\n%s:", #symbol), is_calling = 1, call, is_calling = 0;
#define CALL_NEW(symbol, is_aligned, parameters, arguments) \
  CALL(symbol, block = symbol arguments)                    \
  CHECK(block &&address(block) % (is_aligned ? alignment : 16) == 0 && malloc_usable_size(block) >= size);
#define CALL_DELETE(symbol, is_aligned, parameters, arguments) \
  block = __libc_memalign(alignment, size);                    \
  CALL(symbol, symbol arguments)

__attribute__((constructor)) static void call_all(void) {
  size_t size = 40, alignment = 256;
  void *block, *tag = &block;
  FOR_EACH_NEW(CALL_NEW)
  FOR_EACH_DELETE(CALL_DELETE)
}

int main(void) {
  call_all();
  return 0;
}
