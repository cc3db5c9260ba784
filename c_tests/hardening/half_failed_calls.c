// A call that replaces a mapping unmaps the old one first, and may then fail. The heap must not be left with a hole.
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
