// A program wraps the clock, as libfaketime does, and much else, with code that allocates. Allocating, recording
// stacks, and threads that come and go call none of it.
// flags: -rdynamic
#include "manual.h"
#include "scenario.h"

static __thread volatile int is_watched;
static const char *volatile called;

// Every argument and result fits in a word. The wrapper gets its name only in assembly, since headers declare it.
#define WRAP(name)                                                           \
  long wrap_##name(long, long, long, long, long, long, long) __asm__(#name); \
  long wrap_##name(long a, long b, long c, long d, long e, long f, long g) { \
    static __typeof__(wrap_##name) *real;                                    \
    if (is_watched) called = #name, is_watched = 0, free(need(300000));      \
    if (!LOAD(real)) STORE(real, dlsym(RTLD_NEXT, #name));                   \
    return LOAD(real)(a, b, c, d, e, f, g);                                  \
  }
// clang-format off
#define FOR_EACH_WRAPPED(X) \
  X(clock_gettime) X(gettimeofday) X(time) X(memcpy) X(memmove) X(memset) X(memcmp) X(bcmp) X(strlen) X(getenv) \
  X(secure_getenv) X(getauxval) X(sysconf) X(syscall) X(mmap) X(mmap64) X(munmap) X(madvise) X(open) X(open64) \
  X(read) X(write) X(close) X(readlink) X(getcwd) X(gettid) X(getpid) X(makecontext) X(pthread_key_create) \
  X(pthread_setspecific) X(pthread_mutex_lock) X(pthread_once) X(dl_iterate_phdr)
// clang-format on
FOR_EACH_WRAPPED(WRAP)

static void *work(void *seed) {
  uint64_t state = (uintptr_t)seed;
  void *blocks[64] = {0};
  is_watched = 1;
  for (int i = 0; i < 20000; i++) {
    void **slot = &blocks[next_random(&state) % COUNT(blocks)];
    size_t size = random_size(&state, i % 100 ? 12 : 22);
    if (i % 4) free(*slot);
    *slot = i % 4 == 0   ? realloc(*slot, size)
            : i % 4 == 1 ? calloc(1, size)
            : i % 4 == 2 ? memalign(64, size)
                         : malloc(size);
    CHECK(*slot);
  }
  malloc_trim(0);
  is_watched = 0;
  return NULL;
}

static void work_in_threads(void) {
  work(NULL);
  for (int i = 1; i < 3; i++) join_thread(start_thread(work, i));
  CHECKF(!called, "the allocator called %s", called);
  is_watched = 1;
  clock_ms(CLOCK_MONOTONIC);
  CHECKF(called, "the wrappers are not in force");
}

SCENARIO(plainly) { work_in_threads(); }
SCENARIO_WITH(with_samples, "stacks=sample") { work_in_threads(); }
SCENARIO_WITH(with_all_stacks, "stacks=all") { work_in_threads(); }
