// Replaces every operator, and the C allocator. The script hides those that a trial does not want.
#include "operators.h"

// What a function does not get as a parameter reads as this.
static const size_t size = 0, alignment = 16;

#define DEFINE_NEW(symbol, is_aligned, parameters, arguments) \
  void *symbol parameters { return note(#symbol, size, alignment), __libc_memalign(alignment, size); }
#define DEFINE_DELETE(symbol, is_aligned, parameters, arguments) \
  void symbol parameters { note(#symbol, size, alignment), __libc_free(block); }

FOR_EACH_NEW(DEFINE_NEW)
FOR_EACH_DELETE(DEFINE_DELETE)
DEFINE_NEW(malloc, , (size_t size), )
DEFINE_NEW(aligned_alloc, , (size_t alignment, size_t size), )
DEFINE_DELETE(free, , (void *block), )
