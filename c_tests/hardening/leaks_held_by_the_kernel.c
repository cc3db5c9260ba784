// A block whose only pointer the program has given to the kernel is no leak, and becomes one when the kernel lets go.
// options: stacks=all:log_path=/dev/null
#include "collector.h"
#include "scenario.h"
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>

static size_t leaked(void) {
  scrub();
  return must_check_leaks();
}

enum { WATCHED = 300 };

NOINLINE static void watch(int epoll) {
  int ends[2];
  void **connection = calloc(1, 96);
  *connection = malloc(10);
  CHECK(pipe(ends) == 0);
  CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, ends[0], &(struct epoll_event){EPOLLIN, {.ptr = connection}}) == 0);
}

SCENARIO(the_data_of_epoll) {
  int one = epoll_create(1), many = epoll_create(1);
  watch(one);
  for (int i = 0; i < WATCHED; i++) watch(many);
  CHECK(leaked() == 0);
  CHECK(close(one) == 0 && leaked() == 2);
}

NOINLINE static timer_t new_timer(void) {
  timer_t timer;
  struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1, .sigev_value.sival_ptr = malloc(50)};
  CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
  return timer;
}

SCENARIO(the_value_of_a_timer) {
  if (access("/proc/self/timers", R_OK) != 0) skip("the kernel does not list timers");
  timer_t timer = new_timer();
  CHECK(leaked() == 0);
  CHECK(timer_delete(timer) == 0 && leaked() == 1);
}

NOINLINE static void set_signal_stack(void) {
  CHECK(sigaltstack(&(stack_t){.ss_sp = malloc(64 * KIB), .ss_size = 64 * KIB}, NULL) == 0);
}

static int is_set;

static void *wait_with_signal_stack(void *unused UNUSED) {
  set_signal_stack();
  scrub();
  STORE(is_set, 1);
  for (;;) pause();
  return NULL;
}

SCENARIO(the_signal_stack_of_each_thread) {
  start_thread(wait_with_signal_stack, 0);
  await(&is_set, 1);
  set_signal_stack();
  CHECK(leaked() == 0);
  CHECK(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0 && leaked() == 1);
}

NOINLINE static void set_robust_list(void) {
  struct robust_list_head *head = calloc(1, sizeof *head);
  head->list.next = &head->list;
  if (syscall(SYS_set_robust_list, head, sizeof *head) != 0) skip("no robust lists");
}

SCENARIO(the_head_of_a_robust_list) {
  if (prctl(PR_GET_SECCOMP) != 0) skip("the library does not ask under a filter");
  set_robust_list();
  CHECK(leaked() == 0);
  set_robust_list();
  CHECK(leaked() == 1);
}

static char *map_ring(int ring, size_t size, off_t part) {
  char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, ring, part);
  CHECK(memory != MAP_FAILED);
  return memory;
}

// Registers one buffer, and starts a read into another that never ends.
NOINLINE static void keep_busy(int ring, const struct io_uring_params *layout, char *queue,
                               struct io_uring_sqe *entry) {
  int ends[2];
  CHECK(pipe(ends) == 0);
  CHECK(syscall(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS, &(struct iovec){malloc(100), 100}, 1) == 0);
  *entry = (struct io_uring_sqe){.opcode = IORING_OP_READ, .fd = ends[0], .len = 80};
  entry->addr = (uintptr_t)malloc(80), entry->user_data = (uintptr_t)malloc(32);
  STORE(*(unsigned *)(queue + layout->sq_off.tail), 1);
  CHECK(syscall(SYS_io_uring_enter, ring, 1, 0, 0, NULL, 0) == 1);
}

SCENARIO(the_buffers_and_requests_of_io_uring) {
  struct io_uring_params layout = {0};
  int ring = syscall(SYS_io_uring_setup, 4, &layout);
  if (ring < 0) skip("no io_uring");
  char *queue = map_ring(ring, 4096, IORING_OFF_SQ_RING), *entries = map_ring(ring, 4096, IORING_OFF_SQES);
  keep_busy(ring, &layout, queue, (void *)entries);
  CHECK(leaked() == 0);
  CHECK(munmap(queue, 4096) == 0 && munmap(entries, 4096) == 0 && close(ring) == 0 && leaked() == 3);
}
