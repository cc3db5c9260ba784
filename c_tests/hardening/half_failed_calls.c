// A call that replaces a mapping unmaps the old one first, and may then fail. The heap must not be left with a hole.
#include "everything.h"
#include "injector.h"
#include "scenario.h"
#include <ucontext.h>

#ifdef __x86_64__
#define REGISTER(context, intel, arm) (context)->uc_mcontext.gregs[intel]
#else
#define REGISTER(context, intel, arm) (context)->uc_mcontext.regs[arm]
#endif

static int interceptions;

static void unmap_and_fail(int signal_number UNUSED, siginfo_t *info, void *raw_context) {
  ucontext_t *context = raw_context;
  uintptr_t target = info->si_syscall == SYS_mremap ? REGISTER(context, REG_R8, 4) : REGISTER(context, REG_RDI, 0);
  CHECK(munmap((void *)target, REGISTER(context, REG_RSI, 1)) == 0);
  REGISTER(context, REG_RAX, 0) = -ENOMEM;
  interceptions++;
}

// Traps `call` when its fourth argument has `flag`.
static void half_fail(int call, int flag) {
  struct sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[3])),
      BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, flag, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  need_seccomp();
  CHECK(sigaction(SIGSYS, &(struct sigaction){.sa_sigaction = unmap_and_fail, .sa_flags = SA_SIGINFO}, NULL) == 0);
  install_filter(code, COUNT(code), 0);
  use_huge_blocks();
  use_huge_blocks();
  CHECK(interceptions > 0 && refusals == 0 && gc_heap_verify(NULL) == 0);
}

SCENARIO(moving_pages) { half_fail(SYS_mremap, MREMAP_FIXED); }
SCENARIO(mapping_afresh) { half_fail(SYS_mmap, MAP_FIXED); }
