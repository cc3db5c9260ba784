// Surroundings that services put themselves in, and that get in the way of stopping threads.
#pragma once
#include "check.h"
#include <linux/io_uring.h>
#include <sched.h>
#include <sys/syscall.h>

// Confines the process to an empty folder. Returns whether that is allowed.
static inline int try_to_lose_proc(void) {
  char folder[] = "/tmp/hunkgc-empty-XXXXXX";
  CHECK(mkdtemp(folder) && chdir(folder) == 0 && rmdir(folder) == 0);
  if (chroot(".") != 0 && (unshare(CLONE_NEWUSER) != 0 || chroot(".") != 0)) return 0;
  CHECK(access("/proc/self", F_OK) != 0);
  return 1;
}

static inline void lose_proc(void) {
  if (!try_to_lose_proc()) skip("hiding /proc needs root or a user namespace");
}

// Returns the limit that there was, which can be set again.
static inline rlim_t limit_descriptors(rlim_t count) {
  struct rlimit old;
  CHECK(getrlimit(RLIMIT_NOFILE, &old) == 0 && setrlimit(RLIMIT_NOFILE, &(struct rlimit){count, old.rlim_max}) == 0);
  return old.rlim_cur;
}

// Uses up every descriptor, with no room to raise the limit. Returns the last one.
static inline int use_up_descriptors(void) {
  CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64}) == 0);
  int last = -1;
  for (int descriptor; (descriptor = dup(2)) >= 0;) last = descriptor;
  return last;
}

static inline void *sleep_for_good(void *argument UNUSED) {
  for (;;) pause();
  return NULL;
}

// The kernel adds a thread to the process, which takes no signal. Returns whether this machine has io_uring.
static inline int start_io_uring_thread(void) {
  return syscall(SYS_io_uring_setup, 4, &(struct io_uring_params){.flags = IORING_SETUP_SQPOLL, .sq_thread_idle = 1}) >=
         0;
}

// With an affinity or a policy, glibc holds the new thread back, with its signals blocked, until it has applied them.
enum thread_start { PLAINLY, WITH_AFFINITY, WITH_POLICY, THREAD_STARTS };

static inline pthread_t start_thread_in_way(enum thread_start way, void *(*body)(void *), uintptr_t argument) {
  pthread_attr_t attributes;
  cpu_set_t processors;
  CHECK(pthread_attr_init(&attributes) == 0 && sched_getaffinity(0, sizeof processors, &processors) == 0);
#ifdef __GLIBC__
  if (way == WITH_AFFINITY) CHECK(pthread_attr_setaffinity_np(&attributes, sizeof processors, &processors) == 0);
#endif
  if (way == WITH_POLICY) {
    CHECK(pthread_attr_setinheritsched(&attributes, PTHREAD_EXPLICIT_SCHED) == 0);
    CHECK(pthread_attr_setschedpolicy(&attributes, SCHED_OTHER) == 0);
  }
  pthread_t thread;
  errno = pthread_create(&thread, &attributes, body, (void *)argument);
  if (errno == EPERM) skip("a thread may not be given these attributes");
  CHECKF(errno == 0, "pthread_create failed with %d", errno);
  CHECK(pthread_attr_destroy(&attributes) == 0);
  return thread;
}
