// Makes garbage in the process heap, and bounds how much of it was ever resident.
#pragma once
#include "collector.h"
#include "measure.h"

static NOINLINE UNUSED void make_garbage(size_t bytes, size_t block_size) {
  for (size_t i = 0; i < bytes / block_size; i++) {
    void *block = gc_alloc(block_size);
    CHECK(block);
    memset(opaque_pointer(block), 1, block_size);
  }
}

// This needs neither /proc nor a descriptor.
static inline void expect_peak_mib(long bound) {
  struct rusage usage;
  CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
  at_most("peak MiB", usage.ru_maxrss / 1024, bound);
}
