// What the tests use and musl or glibc 2.28 does not declare. check.h includes it.
#pragma once
#include <sys/syscall.h>

#ifdef __GLIBC__
#define GLIBC_BEFORE(minor) (!__GLIBC_PREREQ(2, minor))
// The section for a function that runs before every constructor.
#define FIRST_OF_ALL ".preinit_array"
#else
#define GLIBC_BEFORE(minor) 0
// musl has nothing earlier than the program's first constructor.
#define FIRST_OF_ALL ".init_array.00001"
#define W_EXITCODE(status, signal) ((status) << 8 | (signal))
#endif

#ifndef SYS_clone3
#define SYS_clone3 435
#endif

#if GLIBC_BEFORE(30)
static inline pid_t gettid(void) { return syscall(SYS_gettid); }
#endif

#if !defined __GLIBC__ || GLIBC_BEFORE(30)
static inline int tgkill(pid_t process, pid_t thread, int number) {
  return syscall(SYS_tgkill, process, thread, number);
}
#endif

// The library has the rest, and is preloaded or linked. They are weak so that a test links without it.
#ifdef __cplusplus
extern "C" {
#endif

#if !defined __GLIBC__ || GLIBC_BEFORE(33)
struct mallinfo2 {
  size_t arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost;
};
__attribute__((weak)) struct mallinfo2 mallinfo2(void);
#endif

#ifndef __GLIBC__
enum { M_TRIM_THRESHOLD = -1, M_TOP_PAD = -2, M_MMAP_THRESHOLD = -3, M_MMAP_MAX = -4, M_ARENA_MAX = -8 };
struct mallinfo {
  int arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost;
};
__attribute__((weak)) struct mallinfo mallinfo(void);
__attribute__((weak)) int malloc_trim(size_t pad), mallopt(int parameter, int value),
    malloc_info(int options, FILE *to);
__attribute__((weak)) void malloc_stats(void), *pvalloc(size_t size);
#endif

#ifdef __cplusplus
}
#endif
