// C++'s operators by their symbols. C compiles much faster, and leaves no call out.
#pragma once
#include <stddef.h>

// X(symbol, is it aligned, parameters, arguments)
#define FOR_EACH_NEW(X)                                                                                        \
  X(_Znwm, 0, (size_t size), (size))                                                                           \
  X(_Znam, 0, (size_t size), (size))                                                                           \
  X(_ZnwmSt11align_val_t, 1, (size_t size, size_t alignment), (size, alignment))                               \
  X(_ZnamSt11align_val_t, 1, (size_t size, size_t alignment), (size, alignment))                               \
  X(_ZnwmRKSt9nothrow_t, 0, (size_t size, void *tag), (size, tag))                                             \
  X(_ZnamRKSt9nothrow_t, 0, (size_t size, void *tag), (size, tag))                                             \
  X(_ZnwmSt11align_val_tRKSt9nothrow_t, 1, (size_t size, size_t alignment, void *tag), (size, alignment, tag)) \
  X(_ZnamSt11align_val_tRKSt9nothrow_t, 1, (size_t size, size_t alignment, void *tag), (size, alignment, tag))

#define FOR_EACH_DELETE(X)                                                                                       \
  X(_ZdlPv, 0, (void *block), (block))                                                                           \
  X(_ZdaPv, 0, (void *block), (block))                                                                           \
  X(_ZdlPvSt11align_val_t, 1, (void *block, size_t alignment), (block, alignment))                               \
  X(_ZdaPvSt11align_val_t, 1, (void *block, size_t alignment), (block, alignment))                               \
  X(_ZdlPvRKSt9nothrow_t, 0, (void *block, void *tag), (block, tag))                                             \
  X(_ZdaPvRKSt9nothrow_t, 0, (void *block, void *tag), (block, tag))                                             \
  X(_ZdlPvSt11align_val_tRKSt9nothrow_t, 1, (void *block, size_t alignment, void *tag), (block, alignment, tag)) \
  X(_ZdaPvSt11align_val_tRKSt9nothrow_t, 1, (void *block, size_t alignment, void *tag), (block, alignment, tag)) \
  X(_ZdlPvm, 0, (void *block, size_t size), (block, size))                                                       \
  X(_ZdaPvm, 0, (void *block, size_t size), (block, size))                                                       \
  X(_ZdlPvmSt11align_val_t, 1, (void *block, size_t size, size_t alignment), (block, size, alignment))           \
  X(_ZdaPvmSt11align_val_t, 1, (void *block, size_t size, size_t alignment), (block, size, alignment))

#define DECLARE_NEW(symbol, is_aligned, parameters, arguments) void *symbol parameters;
#define DECLARE_DELETE(symbol, is_aligned, parameters, arguments) void symbol parameters;
FOR_EACH_NEW(DECLARE_NEW)
FOR_EACH_DELETE(DECLARE_DELETE)

// Prints that a replacement was called.
void note(const char *name, size_t size, size_t alignment);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *block);
