// A call that replaces a mapping unmaps the old one first, and may then fail. The heap must not be left with a hole,
// or lose what has moved before that.
#include "everything.h"
#include "injector.h"
#include "scenario.h"

static int interceptions;

static void unmap_and_fail(int signal_number UNUSED, siginfo_t *info UNUSED, void *context) {
  uintptr_t target = call_argument(context, 4);
  CHECK(munmap((void *)target, call_argument(context, 1)) == 0);
  set_call_result(context, -ENOMEM);
  interceptions++;
}

SCENARIO(moving_pages) {
  need_seccomp();
  trap(SYS_mremap, BPF_JSET, MREMAP_FIXED, unmap_and_fail);
  use_huge_blocks();
  use_huge_blocks();
  CHECK(interceptions > 0 && refusals == 0 && gc_heap_verify(NULL) == 0);
}

static void move_a_part_and_fail(int signal_number UNUSED, siginfo_t *info UNUSED, void *context) {
  char *source = (char *)call_argument(context, 0), *target = (char *)call_argument(context, 4);
  size_t part = call_argument(context, 1) / 3 / page_size() * page_size();
  memcpy(target, source, part);
  CHECK(madvise(source, part, MADV_DONTNEED) == 0 && (!part || munmap(target + part, part) == 0));
  set_call_result(context, -ENOMEM);
  interceptions++;
}

// Every other MiB is zero, and its new place has been used.
SCENARIO_WITH(moving_some_of_the_pages, "decay=never") {
  enum { MIBS = 32 };
  need_seccomp();
  trap(SYS_mremap, BPF_JSET, MREMAP_FIXED, move_a_part_and_fail);
  char *block = malloc(MIBS * MIB);
  for (int i = 0; i < MIBS; i++) memset(block + i * MIB, i % 2 * i, MIB);
  CHECK(opaque_pointer(malloc(MIBS * MIB)));
  uintptr_t used = address(memset(malloc(2 * MIBS * MIB), 0xff, 2 * MIBS * MIB));
  free((void *)used);
  CHECK(address(block = realloc(block, 2 * MIBS * MIB)) == used && interceptions > 0 && gc_heap_verify(NULL) == 0);
  for (int i = 0; i < MIBS; i++) CHECKF(all_bytes(block + i * MIB, MIB, i % 2 * i), "MiB %d was lost", i);
}
