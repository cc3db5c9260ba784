/* Stalls as the program feels them, whatever causes them: stops, slices of marking, lazy sweeps or page faults. A
 * workload calls stalls_step after every few tens of microseconds of work. Figures, from stalls_start on:
 *   stall_max_ms   the longest step
 *   stall_p99_ms   1% of the time went in steps longer than this (to within 9%), and likewise stall_p90_ms
 *   steady_cpu_s   processor time, with that of other threads and of children; steady_system_s is the kernel's part
 * Steps are in wall time. With STALL_CLOCK=cpu they are in the thread's processor time, which a loaded machine
 * disturbs less, but which misses any time that the thread spends waiting. */
#ifndef STALLS_H
#define STALLS_H
#include "../collector/gc_peer.h"
#include <sys/resource.h>

/* Every pointer that these workloads store in a block goes through SET, so that a write barrier can be tried. */
#ifndef SET
#define SET(slot, value) ((void)((slot) = (value)))
#endif

static struct {
  clockid_t clock;
  uint64_t last, longest, total, spent[64 * 8];
  double cpu_before, system_before;
} stalls;

static inline uint64_t stalls_now(void) {
  struct timespec t;
  clock_gettime(stalls.clock, &t);
  return (uint64_t)t.tv_sec * 1000000000u + (uint64_t)t.tv_nsec;
}

static inline double seconds(struct timeval t) { return t.tv_sec + t.tv_usec / 1e6; }

static inline double cpu_seconds(double *system) {
  struct rusage own, children;
  getrusage(RUSAGE_SELF, &own);
  getrusage(RUSAGE_CHILDREN, &children);
  *system = seconds(own.ru_stime) + seconds(children.ru_stime);
  return *system + seconds(own.ru_utime) + seconds(children.ru_utime);
}

/* Every collector starts from a full collection. Workloads then allocate about n + 1/2 times their live heap, so that
 * the count of later ones does not hang on a few bytes. */
static inline void stalls_start(void) {
  gc_collect();
  const char *clock = getenv("STALL_CLOCK");
  stalls.clock = clock && strcmp(clock, "cpu") == 0 ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC;
  stalls.cpu_before = cpu_seconds(&stalls.system_before);
  stalls.last = stalls_now();
}

/* There are eight buckets for each power of two. */
static inline void stalls_step(void) {
  uint64_t now = stalls_now(), took = now - stalls.last;
  int shift = 60 - __builtin_clzll(took | 8);
  stalls.spent[8 * shift + (took >> shift & 7)] += took;
  stalls.total += took;
  if (took > stalls.longest) stalls.longest = took;
  stalls.last = now;
}

static inline double stall_ms_at(double share) {
  uint64_t below = 0;
  int bucket = 0;
  while ((below += stalls.spent[bucket]) < share * stalls.total) bucket++;
  uint64_t limit = (uint64_t)(9 + bucket % 8) << bucket / 8;
  return (limit < stalls.longest ? limit : stalls.longest) / 1e6;
}

static inline void stalls_report(void) {
  double system;
  figure("steady_cpu_s", cpu_seconds(&system) - stalls.cpu_before);
  figure("steady_system_s", system - stalls.system_before);
  figure("stall_p90_ms", stall_ms_at(0.90));
  figure("stall_p99_ms", stall_ms_at(0.99));
  figure("stall_max_ms", stalls.longest / 1e6);
}

/* The live heap in bytes: the first argument in MiB, or else `mib`. */
static inline uint64_t live_bytes(int argc, char **argv, long mib) {
  return (uint64_t)(argc > 1 ? number_argument(argc, argv, 1) : mib) << 20;
}
#endif
