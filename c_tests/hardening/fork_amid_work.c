// The child of a fork can audit and collect, whatever the threads that were left behind were doing.
#include "cells.h"
#include "scenario.h"

static int is_done;

static void ignore(const gc_finding *finding UNUSED, void *context UNUSED) {}

static void audit_and_collect(void *argument UNUSED) {
  deadline(5);
  gc_heap_audit(NULL, 0, ignore, NULL);
  collect_checked();
}

static void fork_during(void *(*work)(void *)) {
  pthread_t thread = start_thread(work, 0);
  for (int i = 0; i < 40; i++, usleep(500)) {
    const struct outcome *outcome = in_child(audit_and_collect, NULL);
    CHECKF(outcome->status == 0, "status %#x: %s", outcome->status, outcome->output);
  }
  STORE(is_done, 1);
  join_thread(thread);
}

// Blocks of this size are mapped and unmapped, with the heap locked.
static void *use_private_heap(void *argument UNUSED) {
  gc_heap *heap = heap_rooted_at(NULL, 0);
  while (!LOAD(is_done)) gc_free(gc_heap_alloc(heap, GC_LEAF, 40 * MIB));
  return NULL;
}

static void linger(const gc_finding *finding UNUSED, void *context UNUSED) { await(&is_done, 1); }

static void *report_findings(void *argument UNUSED) {
  for (int i = 0; i < 100; i++) CHECK(opaque_pointer(malloc(100)));
  CHECK(gc_heap_audit(NULL, 0, linger, NULL) > 0);
  return NULL;
}

SCENARIO(a_private_heap_is_in_use) { fork_during(use_private_heap); }
SCENARIO(an_audit_is_reporting) { fork_during(report_findings); }
