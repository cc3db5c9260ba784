// Finalizers run once, on the caller, never in an allocation, for cycles too, with referents intact; they may
// resurrect.
#include "collector.h"

enum { CYCLE, RESURRECTED, LIVE, REMOVED, FREED, QUEUED, GROUPS, N = 400 };
struct object {
  struct object *peer;
  void *payload;
  uintptr_t id;
};
static int runs[GROUPS * N];
static volatile int allowed;
static struct object *volatile saved[GROUPS * N];
static pthread_t caller;

static void finalize(void *block, void *context) {
  struct object *object = block;
  uintptr_t id = (uintptr_t)context;
  CHECK(allowed && pthread_equal(caller, pthread_self()));
  CHECK(object->id == id && ++runs[id] == 1);
  CHECK(intact(object->payload, id) && object->peer->peer == object && intact(object->peer->payload, id ^ 1));
  if (id / N == RESURRECTED) saved[id] = object;
}

static NOINLINE void make(int group) {
  for (uintptr_t id = group * N; id < (group + 1u) * N; id += 2) {
    struct object *pair[2] = {gc_alloc(sizeof **pair), gc_alloc(sizeof **pair)};
    CHECK(pair[0] && pair[1]);
    for (int i = 0; i < 2; i++) {
      *pair[i] = (struct object){pair[!i], stamped(id + i), id + i};
      CHECK(gc_set_finalizer(pair[i], finalize, (void *)(id + i)) == 0);
      if (group == LIVE) saved[id + i] = pair[i];
      if (group == REMOVED) CHECK(gc_set_finalizer(pair[i], NULL, NULL) == 0);
    }
    if (group == FREED) gc_free(pair[0]), gc_free(pair[1]);
  }
}

static int ran(int group) {
  int total = 0;
  for (int i = 0; i < N; i++) total += runs[group * N + i];
  return total;
}

int main(void) {
  caller = pthread_self();
  for (int group = 0; group < QUEUED; group++) make(group);
  scrub();
  allowed = 1;
  gc_collect();
  CHECK(ran(CYCLE) >= MOST_OF(N) && ran(RESURRECTED) >= MOST_OF(N));

  collect_checked();
  static uintptr_t payloads[N];
  for (int i = 0, id = RESURRECTED * N; i < N; i++, id++) {
    CHECK(!saved[id] || intact(saved[id]->payload, id));
    payloads[i] = hide(saved[id] ? saved[id]->payload : NULL);
  }
  for (int i = 0; i < N; i++) saved[RESURRECTED * N + i] = NULL;
  collect_checked();
  CHECK(gone(payloads, N, RESURRECTED * N) >= MOST_OF(N));

  allowed = 0;
  make(QUEUED);
  scrub();
  uint64_t wanted = gc_heap_stat(NULL, GC_STAT_COLLECTIONS) + 2;
  for (int i = 0; gc_heap_stat(NULL, GC_STAT_COLLECTIONS) < wanted; i++) CHECK(i < 250000 && gc_alloc_leaf(4096));
  allowed = 1;
  gc_run_finalizers();
  CHECK(ran(QUEUED) >= MOST_OF(N));
  CHECK(ran(LIVE) == 0 && ran(REMOVED) == 0 && ran(FREED) == 0);
  return 0;
}
