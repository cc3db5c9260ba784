// Where the kernel will not track writes, or stops doing so, each collection is one stop. A refusal is told once.
#include "child.h"
#include "injector.h"
#include "scenario.h"
#include "slices.h"

enum { CELLS = 200000 };
static struct cell *list;

static void refuse_with(int call, int error) {
  struct sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  if (install_filter(code, COUNT(code), 0) != 0) skip("no seccomp");
}

static void refuse(int call) { refuse_with(call, EPERM); }

static void check_told_once(int call, int error, const char *cause) {
  int log = memfd_create("log", 0), kept = dup(2);
  refuse_with(call, error);
  CHECK(dup2(log, 2) == 2);
  list = sparse_list(NULL, CELLS, 1);
  until_collections(NULL, 4);
  char text[512] = "";
  CHECK(dup2(kept, 2) == 2 && pread(log, text, sizeof text - 1, 0) > 0);
  CHECKF(strstr(text, "short pauses are off") && strstr(text, cause) && count_of(text, "\n") == 1, "it said: %s", text);
  CHECK(pause_mode(NULL) == GC_PAUSE_REFUSED);
  check_list(list, CELLS);
}

SCENARIO_WITH(as_in_a_container, SHORT_PAUSE) { check_told_once(SYS_userfaultfd, EPERM, "is refused"); }
SCENARIO_WITH(as_on_an_old_kernel, SHORT_PAUSE) { check_told_once(SYS_ioctl, EINVAL, "needs Linux 6.7"); }

static void collect_and_exit(void *is_refused) {
  if (is_refused) refuse(SYS_userfaultfd);
  list = sparse_list(NULL, CELLS, 1);
  until_collections(NULL, 2);
  if (!is_refused) require_slices(NULL);
  exit(0);
}

SCENARIO_WITH(the_statistics_say_which_mode_is_in_use, SHORT_PAUSE ":stats=1") {
  const char *output = in_child_or_skip(collect_and_exit, "refused")->output;
  CHECKF(strstr(output, "pauses, half within") && strstr(output, "since writes cannot be tracked"), "%s", output);
  output = in_child_or_skip(collect_and_exit, NULL)->output;
  CHECKF(strstr(output, "in slices, with the kernel") && strstr(output, "were young"), "%s", output);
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
