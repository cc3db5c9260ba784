// A program that shuts itself in, or runs out of descriptors, goes on collecting.
// timeout: 120
#include "garbage.h"
#include "scenario.h"
#include "surroundings.h"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

// --- A small program that starts no thread has none, also after it has collected.

static void start_up(void) {
  make_garbage(8 * MIB, 64);
  must_collect(NULL);
}

static void serve(void) {
  make_garbage(400 * MIB, 64);
  expect_peak_mib(64);
}

SCENARIO(one_thread_after_chroot) {
  start_up();
  lose_proc();
  sleep(3);  // idle markers end, which must leave a process that needs no /proc
  serve();
}

SCENARIO(one_thread_with_no_descriptors) {
  start_up();
  CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}) == 0);
  serve();
}

SCENARIO(one_thread_under_a_filter_that_forbids_more) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_clone, 1, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_clone3, 0, 1),
      BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
      BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
  };
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(rules), rules}) != 0)
    skip("seccomp is not available");
  start_up();
  serve();
}

SCENARIO(one_thread_in_a_new_user_namespace) {
  start_up();
  if (unshare(CLONE_NEWUSER) != 0) {
    CHECKF(errno != EINVAL, "the kernel refuses, as it does to a process with threads");
    skip("user namespaces are not available");
  }
  serve();
}

// --- Programs with threads.

static int is_confined;

static void *serve_once_confined(void *unused) {
  await(&is_confined, 1);
  make_garbage(600 * MIB, 1000);
  return unused;
}

SCENARIO(a_worker_after_chroot) {
  CHECK(gc_alloc(16));
  pthread_t worker = start_thread(serve_once_confined, 0);
  lose_proc();
  STORE(is_confined, 1);
  join_thread(worker);
  expect_peak_mib(99);
}

static void close_file(void *file, void *context UNUSED) { CHECK(close(*(int *)file) == 0); }

static NOINLINE void open_and_drop(void) {
  int descriptor = open("/dev/null", O_RDONLY);
  if (descriptor < 0 && errno == EMFILE) {
    must_collect(NULL);
    descriptor = open("/dev/null", O_RDONLY);
  }
  int *file = gc_alloc_leaf(sizeof *file);
  CHECK(descriptor >= 0 && file);
  *file = descriptor;
  CHECK(gc_set_finalizer(file, close_file, NULL) == 0);
}

SCENARIO(finalizers_close_files_when_no_descriptor_is_left) {
  CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){128, 128}) == 0);
  start_thread(sleep_for_good, 0);
  for (int i = 0; i < 2000; i++) open_and_drop();
}

SCENARIO(collections_asked_for_with_no_descriptor_put_no_later_one_off) {
  start_thread(sleep_for_good, 0);
  CHECK(gc_alloc_leaf(16));
  must_collect(NULL);
  int last = use_up_descriptors();
  for (int i = 0; i < 10; i++) gc_collect();
  for (int i = 0; i < 16; i++) CHECK(close(last - i) == 0);
  make_garbage(512 * MIB, 1000);
  expect_peak_mib(48);
}
