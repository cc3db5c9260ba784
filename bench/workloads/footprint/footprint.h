/* What the C footprint workloads share. Work comes in steps at a fixed pace, as a server's does, so that an allocator's
 * timers see the same intervals on any machine that keeps up. The figure `late_s` says by how much it did not. */
#ifndef FOOTPRINT_H
#define FOOTPRINT_H
#include "../malloc/malloc_workload.h"
#include <fcntl.h>
#include <unistd.h>

/* A field of a file in /proc/PID, or 0 once the process has ended. Unlike `status_mib`, it allocates nothing. */
static inline double proc_mib(pid_t pid, const char *file, const char *field) {
  char text[4096];
  snprintf(text, sizeof text, "/proc/%d/%s", pid, file);
  int descriptor = open(text, O_RDONLY);
  ssize_t length = read(descriptor, text, sizeof text - 1);
  close(descriptor);
  text[length > 0 ? length : 0] = 0;
  char *found = strstr(text, field);
  return found ? atof(found + strlen(field)) / 1024 : 0;
}

static inline double resident_mib(void) { return proc_mib(getpid(), "status", "VmRSS:"); }

static struct {
  double due, sum, most, late;
  int count;
} steps;

/* Ends a step of 100 ms, in which `mib` was resident. */
static inline void end_step(double mib) {
  steps.sum += mib;
  steps.count++;
  if (mib > steps.most) steps.most = mib;
  double now = now_ns() / 1e9;
  steps.due = (steps.due ? steps.due : now) + 0.1;
  if (steps.due > now) {
    usleep((steps.due - now) * 1e6);
  } else {
    steps.late += now - steps.due;
    steps.due = now;
  }
}

/* Makes no call of the allocator. The default outlasts jemalloc's decay of 10 s. */
static inline void stay_idle(void) { sleep(getenv("FOOTPRINT_IDLE") ? atoi(getenv("FOOTPRINT_IDLE")) : 13); }

static inline void report(double peak, double idle) {
  figure("peak_rss_mib", peak);
  figure("mean_rss_mib", steps.sum / steps.count);
  figure("idle_rss_mib", idle);
  figure("late_s", steps.late);
}

static inline void idle_and_report(void) {
  stay_idle();
  report(proc_mib(getpid(), "status", "VmHWM:"), resident_mib());
}

/* A filled block on a list. */
struct item {
  struct item *next;
  uint32_t size, tag;
};

/* Mostly nodes and short strings, some texts, and a few buffers. */
static inline uint32_t usual_size(uint64_t *state) {
  uint32_t kind = below(state, 1000);
  uint32_t least = kind < 800 ? 24 : kind < 980 ? 96 : kind < 998 ? 768 : 6144;
  uint32_t base = least << below(state, kind < 800 ? 2 : 3);
  return base + below(state, base);
}

static inline struct item *push_item(struct item *next, uint32_t size, uint64_t *state) {
  struct item *item = must(malloc(size));
  uint32_t tag = below(state, 256);
  memset(item, tag, size);
  *item = (struct item){next, size, tag};
  return item;
}

/* Checks and frees a list. Returns its checksum. */
static inline uint64_t drop_items(struct item *item) {
  uint64_t sum = 0;
  for (struct item *next; item; item = next) {
    CHECK(((unsigned char *)item)[item->size - 1] == item->tag);
    sum += item->size * 31 + item->tag;
    next = item->next;
    free(item);
  }
  return sum;
}
#endif
