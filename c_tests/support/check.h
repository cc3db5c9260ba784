// What every test uses. A failed check prints one line and ends the process with status 1.
// Checks do not allocate, so they work before main, in callbacks and on a broken heap.
#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "older_libcs.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define NOINLINE __attribute__((noinline))
#define UNUSED __attribute__((unused))
#define LOAD(x) __atomic_load_n(&(x), __ATOMIC_ACQUIRE)
#define STORE(x, value) __atomic_store_n(&(x), value, __ATOMIC_RELEASE)
#define INCREMENT(x) __atomic_add_fetch(&(x), 1, __ATOMIC_ACQ_REL)
#define EXCHANGE(x, value) __atomic_exchange_n(&(x), value, __ATOMIC_ACQ_REL)

#define FAIL(...) fail_at(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(holds) ((holds) ? (void)0 : FAIL("failed: %s", #holds))
#define CHECKF(holds, ...) ((holds) ? (void)0 : FAIL(__VA_ARGS__))

// The call must return `result` and set errno to `error`.
#define CHECK_ERROR(call, result, error)                                       \
  do {                                                                         \
    errno = 0;                                                                 \
    CHECKF((call) == (result), "%s did not return %s", #call, #result);        \
    CHECKF(errno == (error), "%s set errno %d, not %s", #call, errno, #error); \
  } while (0)

__attribute__((format(printf, 3, 4), noreturn, cold, noinline, unused)) static void fail_at(const char *file, int line,
                                                                                            const char *format, ...) {
  char text[1024];
  int length = snprintf(text, sizeof text / 2, "%s:%d: ", file, line);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text + length, sizeof text - length - 1, format, arguments);
  va_end(arguments);
  strcat(text, "\n");
  ssize_t written UNUSED = write(2, text, strlen(text));
  _exit(1);
}

enum { SKIPPED = 77 };

// Ends a test that this machine cannot run, after a call that has set errno.
static inline void skip(const char *reason) {
  dprintf(2, "skipped: %s (%s)\n", reason, strerror(errno));
  _exit(SKIPPED);
}

static inline void on_deadline(int signal_number UNUSED) { FAIL("hung: the deadline passed"); }

// The seconds after which something counts as hung. TEST_SLOWNESS says how many times slower an emulator is.
static inline unsigned patience(unsigned seconds) {
  const char *slowness = getenv("TEST_SLOWNESS");
  return slowness ? seconds * atoi(slowness) : seconds;
}

// Fails the process if it is still running after so long.
static inline void deadline(unsigned seconds) {
  signal(SIGALRM, on_deadline);
  alarm(patience(seconds));
}

static inline long clock_ms(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static inline uint32_t next_random(uint64_t *state) {
  *state = *state * 6364136223846793005u + 1442695040888963407u;
  return (uint32_t)(*state >> 33);
}

// From 1 to 2^bits, with each power of two about as likely as the next.
static inline size_t random_size(uint64_t *state, unsigned bits) {
  size_t range = (size_t)2 << next_random(state) % bits;
  return 1 + next_random(state) % range;
}

// Hides a value from the compiler, which otherwise assumes the very things that are under test.
static inline size_t opaque(size_t value) {
  __asm__ volatile("" : "+r"(value) : : "memory");
  return value;
}

static inline uintptr_t address(const void *pointer) { return opaque((uintptr_t)pointer); }
static inline void *opaque_pointer(const void *pointer) { return (void *)address(pointer); }

static inline int all_bytes(const void *block, size_t size, int byte) {
  const unsigned char *bytes = (const unsigned char *)address(block);
  return size == 0 || (bytes[0] == (unsigned char)byte && memcmp(bytes, bytes + 1, size - 1) == 0);
}

static inline size_t page_size(void) { return (size_t)sysconf(_SC_PAGESIZE); }

static inline void *map_memory(size_t size) {
  void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(memory != MAP_FAILED);
  return memory;
}

static inline pthread_t start_thread(void *(*body)(void *), uintptr_t argument) {
  pthread_t thread;
  int error = pthread_create(&thread, NULL, body, (void *)argument);
  CHECKF(error == 0, "pthread_create failed with %d", error);
  return thread;
}

static inline void *join_thread(pthread_t thread) {
  void *result;
  CHECK(pthread_join(thread, &result) == 0);
  return result;
}

// Sleeps until another thread has raised the counter to `wanted`.
static inline void await(int *counter, int wanted) {
  while (LOAD(*counter) < wanted) usleep(200);
}

// Replaces this process by a new run of the same program, under TEST_EMULATOR if that names one.
static inline void run_self(const char *argument) {
  const char *emulator = getenv("TEST_EMULATOR");
  if (emulator && unsetenv("LD_PRELOAD") == 0)  // the emulator sets it again, for the program alone
    execlp(emulator, emulator, program_invocation_name, argument, (char *)NULL);
  execl("/proc/self/exe", program_invocation_name, argument, (char *)NULL);
  FAIL("exec failed");
}

static inline int wait_for_child(pid_t child) {
  int status;
  CHECKF(child > 0, "fork failed");
  while (waitpid(child, &status, 0) != child) CHECK(errno == EINTR);
  return status;
}
