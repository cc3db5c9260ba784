// A live check sees pointers wherever a process keeps them: also in memory that a fork leaves out, in memory that is
// shared or a file's, and in the kernel.
#include "live.h"
#include "scenario.h"

#include <hunkgc.h>
#include <linux/io_uring.h>
#include <poll.h>
#include <sys/epoll.h>

static int advice;
static void *volatile table;

static void advise_and_fill(void *memory) {
  if (madvise(memory, MIB, advice) != 0) skip("the advice is unknown");
  without_traces(fill_table, memory);
  serve();
}

static void holds_from_a_mapping(void) { advise_and_fill(map_memory(MIB)); }
static void holds_from_a_block(void) { advise_and_fill(table = memset(aligned_alloc(page_size(), MIB), 0, MIB)); }

static void holds_from_static_data(void) {
  static char data[MIB] __attribute__((aligned(1 << 16))) = {1};
  advise_and_fill(data);
}

SCENARIO(memory_that_is_not_forked) {
  advice = MADV_DONTFORK;
  FOR_BOTH_SIZES(size) {
    check_target(size, holds_from_a_mapping);
    check_target(size, holds_from_a_block);
    check_target(size, holds_from_static_data);
  }
}

SCENARIO(memory_that_a_fork_wipes) {
  advice = MADV_WIPEONFORK;
  FOR_BOTH_SIZES(size) {
    check_target(size, holds_from_a_mapping);
    check_target(size, holds_from_a_block);
  }
}

static int sharing;

// Reading all of the file would take far more memory than a machine has.
static char *part_of_a_vast_file(void) {
  const size_t size = MIB * MIB;
  int file = memfd_create("roots", 0);
  CHECK(ftruncate(file, size) == 0);
  char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_NORESERVE, file, 0);
  if (memory == MAP_FAILED) skip("no room for a vast mapping");
  return memory + size / 2 + 3 * page_size();
}

static void holds_from_a_registered_file(void) {
  char *memory = part_of_a_vast_file();
  CHECK(gc_add_roots(memory, MIB) == 0);
  advise_and_fill(memory);
}

static void visit_table(struct gc_visitor *visitor, void *memory) { gc_visit_range(visitor, memory, MIB); }

static void holds_through_a_callback(void) {
  char *memory = part_of_a_vast_file();
  CHECK(gc_add_root_callback(visit_table, memory) == 0);
  advise_and_fill(memory);
}

SCENARIO(roots_in_files_and_shared_memory) {
  advice = MADV_DONTFORK;
  FOR_BOTH_SIZES(size) {
    sharing = MAP_SHARED;
    check_target(size, holds_from_a_registered_file);
    check_target(size, holds_through_a_callback);
    sharing = MAP_PRIVATE;
    check_target(size, holds_from_a_registered_file);
  }
}

// All of the blocks are replaced again and again, so a table from a later moment than the heap leads to none of them.
static void *replace_blocks(void *memory) {
  for (void **slots = memory;;)
    for (size_t size = 96; size < 4000; size += 96)
      for (int i = 0; i < 100; i++) free(EXCHANGE(slots[i], calloc(1, size)));
  return NULL;
}

static void changes_shared_roots(void) {
  char *memory = part_of_a_vast_file();
  CHECK(gc_add_roots(memory, MIB) == 0);
  start_thread(replace_blocks, address(memory));
  serve();
  _exit(0);
}

SCENARIO(shared_roots_are_those_of_the_pause) {
  sharing = MAP_SHARED;
  FOR_BOTH_SIZES(size) for (int i = 0; i < 3; i++) check_target(size, changes_shared_roots);
}

static void holds_from_a_sparse_arena(void) {
  char *memory = mmap(NULL, MIB * MIB / 32, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) skip("no room for a vast mapping");
  advise_and_fill(memory + MIB * MIB / 64);
}

SCENARIO(untouched_memory_is_not_copied) {
  advice = MADV_NORMAL;
  check_target(SMALL, holds_from_a_sparse_arena);
}

static void *watch(void *unused) {
  struct epoll_event event = {EPOLLIN, {.ptr = calloc(1, 96)}};
  CHECK(epoll_ctl(epoll_create(1), EPOLL_CTL_ADD, orders, &event) == 0);
  return unused;
}

static void holds_from_epoll(void) {
  without_traces(watch, NULL);
  serve();
}

SCENARIO(what_only_epoll_holds) { FOR_BOTH_SIZES(size) check_target(size, holds_from_epoll); }

static void *set_timer(void *unused) {
  struct sigevent event = {
      .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGALRM, .sigev_value.sival_ptr = calloc(1, 96)};
  timer_t timer;
  CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
  return unused;
}

static void holds_from_a_timer(void) {
  if (access("/proc/self/timers", R_OK) != 0) skip("the kernel lists no timers");
  without_traces(set_timer, NULL);
  serve();
}

SCENARIO(what_only_a_timer_holds) { FOR_BOTH_SIZES(size) check_target(size, holds_from_a_timer); }

static void *submit_a_poll(void *unused) {
  struct io_uring_params layout = {0};
  int ring = syscall(SYS_io_uring_setup, 4096, &layout);
  if (ring < 0) skip("no io_uring");
  const int access = PROT_READ | PROT_WRITE;
  char *queue = mmap(NULL, layout.sq_off.array + sizeof(unsigned), access, MAP_SHARED, ring, IORING_OFF_SQ_RING);
  struct io_uring_sqe *requests = mmap(NULL, 4096 * sizeof *requests, access, MAP_SHARED, ring, IORING_OFF_SQES);
  CHECK(queue != MAP_FAILED && requests != MAP_FAILED);
  *requests = (struct io_uring_sqe){
      .opcode = IORING_OP_POLL_ADD, .fd = orders, .poll_events = POLLIN, .user_data = address(calloc(1, 96))};
  STORE(*(unsigned *)(queue + layout.sq_off.tail), 1);
  // Only the mappings keep the ring now, so /proc lists nothing of it.
  CHECK(syscall(SYS_io_uring_enter, ring, 1, 0, 0, NULL, 0) == 1 && close(ring) == 0);
  return unused;
}

static void holds_from_io_uring(void) {
  without_traces(submit_a_poll, NULL);
  serve();
}

SCENARIO(what_only_io_uring_holds) { FOR_BOTH_SIZES(size) check_target(size, holds_from_io_uring); }

static uintptr_t disguised;

static void *disguise_a_block(void *unused) {
  disguised = ~(uintptr_t)opaque_pointer(calloc(1, 96));
  return unused;
}

static long times_asleep(void) {
  struct rusage usage;
  CHECK(getrusage(RUSAGE_THREAD, &usage) == 0);
  return usage.ru_nvcsw;
}

// It never sleeps by itself, so it keeps the disguise until the command has stopped it once.
static void disguises_while_inhibited(void) {
  gc_inhibit();
  without_traces(disguise_a_block, NULL);
  long before = times_asleep();
  say_ready();
  while (times_asleep() == before) {
  }
  STORE(disguised, ~disguised);
  gc_allow();
  CHECK(read(orders, &(char){0}, 1) == 0);
}

static void stays_inhibited(void) {
  gc_inhibit();
  serve();
}

SCENARIO(an_inhibition_is_waited_for_but_not_for_ever) {
  check_target(SMALL, disguises_while_inhibited);
  check_target(SMALL, stays_inhibited);
}

// It takes the pointer into a register, clears the disguise, and waits for good.
static int hold_in_a_register(void *unused UNUSED) {
#ifdef __x86_64__
  __asm__ volatile(
      "mov (%0), %%r12\n not %%r12\n movq $0, (%0)\n"
      "1: mov %1, %%eax\n syscall\n jmp 1b" ::"b"(&disguised),
      "i"(SYS_pause)
      : "rax", "rcx", "r11", "r12", "memory");
#else
  __asm__ volatile(
      "ldr x19, [%0]\n mvn x19, x19\n str xzr, [%0]\n"
      "1: mov x0, 0\n mov x1, 0\n mov x2, 0\n mov x3, 0\n mov x8, %1\n svc 0\n b 1b" ::"r"(&disguised),
      "i"(SYS_ppoll)
      : "x0", "x1", "x2", "x3", "x8", "x19", "memory");
#endif
  return 0;
}

static void holds_from_a_bare_thread(void) {
  const int flags = CLONE_VM | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SETTLS;
  char *memory = map_memory(MIB);
  without_traces(disguise_a_block, NULL);
  CHECK(clone(hold_in_a_register, memory + MIB / 2, flags, NULL, NULL, memory + MIB * 3 / 4, NULL) > 0);
  while (LOAD(disguised)) sched_yield();
  serve();
  _exit(0);
}

SCENARIO(what_only_a_thread_unknown_to_glibc_holds) {
  FOR_BOTH_SIZES(size) check_target(size, holds_from_a_bare_thread);
}

#ifdef __aarch64__
#include <sys/auxv.h>

static int *is_done;

// The pointer is in the last lane of a scalable vector, which any system call would discard. x7 is the kernel's while a
// traced thread is at a call, and has to come back too.
static void holds_from_a_long_vector(void) {
  errno = ENOSYS;
  if (!(getauxval(AT_HWCAP) & HWCAP_SVE)) skip("no scalable vectors");
  without_traces(disguise_a_block, NULL);
  say_ready();
  uintptr_t found, seventh;
  __asm__ volatile(
      ".arch_extension sve\n ldr %0, [%2]\n mvn %0, %0\n dup z0.d, 0\n insr z0.d, %0\n rev z0.d, z0.d\n"
      "mov %0, 0\n mov x7, 77\n mov w9, 1\n stlr w9, [%3]\n"
      "1: ldar w9, [%3]\n cmp w9, 2\n b.ne 1b\n"
      "ptrue p0.d\n lastb %0, p0, z0.d\n mov %1, x7"
      : "=&r"(found), "=&r"(seventh)
      : "r"(&disguised), "r"(is_done)
      : "x7", "x9", "v0", "memory", "cc");
  CHECKF(found == ~disguised && seventh == 77, "a register was changed");
}

SCENARIO(a_long_vector_is_a_root_and_is_kept) {
  is_done = mmap(NULL, sizeof *is_done, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  FOR_BOTH_SIZES(size) {
    STORE(*is_done, 0);
    struct target target = start_target(size, holds_from_a_long_vector);
    while (!LOAD(*is_done)) sched_yield();
    ask(target.pid, "leaks", 23, ONE_LEAK);
    STORE(*is_done, 2);
    end_target(&target);
  }
}
#endif
