// While threads end, a listing of /proc/self/task can leave out one that lives, and still have the right length.
#include "holder.h"
#include "injector.h"
#include "scenario.h"
#include <dirent.h>

enum { LET_THROUGH = 0x5eed };
static int left_out, omissions_to_come;

static void list_without_one(int signal_number UNUSED, siginfo_t *info UNUSED, void *context) {
  char *start = (char *)call_argument(context, 1);
  long size = syscall(SYS_getdents64, call_argument(context, 0), start, call_argument(context, 2), LET_THROUGH);
  CHECK(size >= 0);
  for (char *at = start; at < start + size; at += ((struct dirent64 *)at)->d_reclen) {
    char *name = ((struct dirent64 *)at)->d_name;
    if (atoi(name) == left_out && omissions_to_come > 0) omissions_to_come--, *name = '.';
  }
  set_call_result(context, size);
}

static int holder_id;
static void *named_holder(void *unused) { return holder_id = gettid(), holder_thread(unused); }

static void collect_without(int *thread_id) {
  need_seccomp();
  pthread_t thread = start_thread(named_holder, 0);
  await(&holders_waiting, 1);
  trap(SYS_getdents64, BPF_JEQ, 0, list_without_one);
  left_out = *thread_id, omissions_to_come = 4;
  collect_checked();
  CHECK(omissions_to_come < 4);
  STORE(holders_released, 1);
  join_thread(thread);
}

SCENARIO(another_thread) { collect_without(&holder_id); }
SCENARIO_WITH(the_collecting_thread, "markers=2") {
  // With a marker among the threads, the count alone settles nothing.
  void *volatile large = gc_alloc_leaf(4 * MIB);
  gc_collect();
  collect_without(&(int){gettid()});
  CHECK(gc_base(large) == large);
}
