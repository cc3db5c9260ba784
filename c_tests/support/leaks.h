// What the leak tests share.
#pragma once
#include "check.h"

// A block that passes through here is really allocated, and is lost when the next one does.
static void *volatile sink UNUSED;

// Overwrites the dead frames that earlier calls left below the caller.
NOINLINE UNUSED static void scrub(void) {
  volatile char pad[32768];
  for (size_t i = 0; i < sizeof pad; i++) pad[i] = 0;
}

NOINLINE UNUSED static void lose(size_t size) {
  sink = malloc(size);
  sink = NULL;
}

// A report with no leak looks the same as no check at all. So the runner repeats such a test with TEST_CANARY set to a
// size, and then expects exactly the block that is lost here.
static inline void lose_canary(void) {
  const char *size = getenv("TEST_CANARY");
  if (size) lose(atoi(size)), scrub();
}

#ifndef PLUGIN
__attribute__((constructor)) static void lose_first_canary(void) { lose_canary(); }
#endif

#ifndef __cplusplus
void __lsan_disable(void);
void __lsan_enable(void);
void __lsan_ignore_object(const void *block);
void __lsan_register_root_region(const void *start, size_t size);
void __lsan_unregister_root_region(const void *start, size_t size);
void __lsan_do_leak_check(void);
int __lsan_do_recoverable_leak_check(void);
#endif
