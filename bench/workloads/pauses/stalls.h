/* Stalls as the program feels them, whatever causes them: stops, slices of marking, lazy sweeps or page faults. A
 * workload calls stalls_step after every few tens of microseconds of work. Figures, from stalls_start on:
 *   stall_max_ms   the longest step
 *   stall_p99_ms   1% of the time went in steps longer than this (to within 9%), and likewise stall_p90_ms
 *   stall_share    the most of any 10 ms that went in steps of over 0.1 ms
 *   stop_max_ms    the most of one step that the collector spent in stops, by the wall clock
 *   steady_s       time by the steps' clock
 *   steady_cpu_s   processor time, with that of other threads and of children; steady_system_s is the kernel's part
 * Steps are in wall time. With STALL_CLOCK=cpu they are in the thread's processor time, which a loaded machine
 * disturbs less, but which misses any time that the thread spends waiting. */
#ifndef STALLS_H
#define STALLS_H
#include "../collector/gc_peer.h"
#include <sys/resource.h>

/* Every pointer that these workloads store in a block goes through SET. */
#ifdef WRITE_BARRIER
static gc_barrier *barrier;
#define SET(slot, value) GC_STORE(barrier, slot, value)
__attribute__((constructor)) static void declare_barrier(void) { barrier = must(gc_heap_barrier(NULL)); }
#else
#define SET(slot, value) ((void)((slot) = (value)))
#endif

enum { LEAST_STALL_NS = 100000, WINDOW_NS = 10000000, RECENT = 128 };

static _Thread_local struct stalls {
  clockid_t clock;
  uint64_t last, longest, total, spent[64 * 8];
  /* The latest stalls, of which fewer than this many fit a window. */
  struct {
    uint64_t start, end;
  } recent[RECENT];
  uint64_t count, most_in_window, stopped, longest_stop;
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

static inline void stalls_start_thread(void) {
  const char *clock = getenv("STALL_CLOCK");
  stalls.clock = clock && strcmp(clock, "cpu") == 0 ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC;
  stalls.cpu_before = cpu_seconds(&stalls.system_before);
  stalls.stopped = peer_pause_total_ns();
  stalls.last = stalls_now();
}

/* Every collector starts from a full collection. Workloads then allocate about n + 1/2 times their live heap, so that
 * the count of later ones does not hang on a few bytes. */
static inline void stalls_start(void) {
  gc_collect();
  stalls_start_thread();
}

static inline void stalls_add(uint64_t start, uint64_t end) {
  uint64_t from = end - WINDOW_NS, sum = 0;
  stalls.recent[stalls.count % RECENT].start = start, stalls.recent[stalls.count++ % RECENT].end = end;
  for (int i = 0; i < RECENT; i++)
    if (stalls.recent[i].end > from)
      sum += stalls.recent[i].end - (stalls.recent[i].start > from ? stalls.recent[i].start : from);
  if (sum > stalls.most_in_window) stalls.most_in_window = sum;
}

/* There are eight buckets for each power of two. */
static inline void stalls_step(void) {
  uint64_t now = stalls_now(), took = now - stalls.last;
  int shift = 60 - __builtin_clzll(took | 8);
  stalls.spent[8 * shift + (took >> shift & 7)] += took;
  stalls.total += took;
  if (took > stalls.longest) stalls.longest = took;
  if (took > LEAST_STALL_NS) stalls_add(stalls.last, now);
  uint64_t stopped = peer_pause_total_ns();
  if (stopped - stalls.stopped > stalls.longest_stop) stalls.longest_stop = stopped - stalls.stopped;
  stalls.last = now, stalls.stopped = stopped;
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
  figure("steady_s", stalls.total / 1e9);
  figure("stall_share", (double)stalls.most_in_window / WINDOW_NS);
  figure("stop_max_ms", stalls.longest_stop / 1e6);
  figure("stall_p90_ms", stall_ms_at(0.90));
  figure("stall_p99_ms", stall_ms_at(0.99));
  figure("stall_max_ms", stalls.longest / 1e6);
}

/* The live heap in bytes: the first argument in MiB, or else `mib`. */
static inline uint64_t live_bytes(int argc, char **argv, long mib) {
  return (uint64_t)(argc > 1 ? number_argument(argc, argv, 1) : mib) << 20;
}
#endif
