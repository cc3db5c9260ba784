// A thread may allocate and free in every round of its key destructors, even for the first time, and leaks nothing.
#include "manual.h"
#include "measure.h"

// Round 0 is the thread's body. Easiest first: after the last round no destructor of the allocator's can run.
enum { LAST = PTHREAD_DESTRUCTOR_ITERATIONS };
static const struct { uintptr_t from, to; } plans[] = {{0, 1}, {1, 1}, {0, LAST - 1}, {0, LAST}, {LAST, LAST}};
static size_t plan;
static pthread_key_t key;

static void one_round(void *value) {
  uintptr_t round = (uintptr_t)value;
  if (round >= plans[plan].from && round <= plans[plan].to)
    for (size_t size = 16; size <= 16 * KIB; size *= 2) free(filled(size, 1));
  if (round < plans[plan].to) pthread_setspecific(key, (void *)(round + 1));
}

static void *body(void *round) {
  one_round(round);
  return NULL;
}

int main(void) {
  deadline(10);
  free(need(1));  // so that the allocator's own key, if it has one, comes first
  pthread_key_create(&key, one_round);
  for (plan = 0; plan < COUNT(plans); plan++) {
    long before = rss_mib();
    for (int i = 0; i < 1000 && rss_mib() < 500; i++) join_thread(start_thread(body, 0));
    char what[96];
    snprintf(what, sizeof what, "MiB gained by 1000 threads allocating in rounds %d to %d", (int)plans[plan].from,
             (int)plans[plan].to);
    at_most(what, rss_mib() - before, by_system_page(16));
  }
  return 0;
}
