// A call that replaces a mapping unmaps the old one first, and may then fail. The heap must not be left with a hole.
#include "everything.h"
#include "injector.h"
#include "scenario.h"

static int interceptions;

static void unmap_and_fail(int signal_number UNUSED, siginfo_t *info, void *context) {
  uintptr_t target = call_argument(context, info->si_syscall == SYS_mremap ? 4 : 0);
  CHECK(munmap((void *)target, call_argument(context, 1)) == 0);
  set_call_result(context, -ENOMEM);
  interceptions++;
}

// Traps `call` when its fourth argument has `flag`.
static void half_fail(int call, int flag) {
  need_seccomp();
  trap(call, BPF_JSET, flag, unmap_and_fail);
  use_huge_blocks();
  use_huge_blocks();
  CHECK(interceptions > 0 && refusals == 0 && gc_heap_verify(NULL) == 0);
}

SCENARIO(moving_pages) { half_fail(SYS_mremap, MREMAP_FIXED); }
SCENARIO(mapping_afresh) { half_fail(SYS_mmap, MAP_FIXED); }
