// Where the kernel will not track writes, or stops doing so, each collection is one stop. A refusal is told once.
#include "injector.h"
#include "scenario.h"
#include "slices.h"

enum { CELLS = 200000 };
static struct cell *list;

static void refuse(int call) {
  struct sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  if (install_filter(code, COUNT(code), 0) != 0) skip("no seccomp");
}

SCENARIO_WITH(as_in_a_container, SHORT_PAUSE) {
  int log = memfd_create("log", 0), kept = dup(2);
  refuse(SYS_userfaultfd);
  CHECK(dup2(log, 2) == 2);
  list = sparse_list(NULL, CELLS, 1);
  until_collections(NULL, 4);
  char text[512] = "";
  CHECK(dup2(kept, 2) == 2 && pread(log, text, sizeof text - 1, 0) > 0);
  CHECKF(strstr(text, "short pauses are off") && strchr(text, '\n') == strrchr(text, '\n'), "it said: %s", text);
  CHECK(pause_mode(NULL) == GC_PAUSE_REFUSED);
  check_list(list, CELLS);
}

SCENARIO_WITH(scans_start_to_fail, SHORT_PAUSE) {
  list = sparse_list(NULL, CELLS, 1);
  until_marking(NULL);
  refuse(SYS_ioctl);
  list->other = stamped(1);
  scrub();
  until_collections(NULL, 4);
  CHECK(intact(list->other, 1));
  check_list(list, CELLS);
}

SCENARIO_WITH(a_barrier_needs_nothing_of_the_kernel, SHORT_PAUSE) {
  refuse(SYS_userfaultfd), refuse(SYS_ioctl), refuse(SYS_process_vm_readv);
  CHECK(test_barrier = gc_heap_barrier(NULL));
  list = sparse_list(NULL, CELLS, 1);
  until_marking(NULL);
  SET(list->other, (struct cell *)stamped(1));
  scrub();
  until_collections(NULL, 2);
  CHECK(pause_mode(NULL) == GC_PAUSE_BARRIER && intact(list->other, 1));
  check_list(list, CELLS);
}
