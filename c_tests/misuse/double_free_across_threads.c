// A double free is caught at every size, whichever threads make and free the block.
#include "manual.h"
#include "scenario.h"

static const size_t sizes[] = {16, 48, 1000, 8 * KIB, 20 * KIB, 100 * KIB, MIB, 8 * MIB, 64 * MIB};

// Thread 0 is the main one. The others start first and then only obey, so nothing can reuse the block.
enum { THREADS = 3 };
static struct helper {
  pthread_t thread;
  int order;
} helpers[THREADS];
static size_t size;
static int has_neighbours;
static void *block;

static void act(int verb) {
  if (verb == 'a') {
    for (int i = 0; i < 3 * has_neighbours; i++) need(size);
    block = blame(need(size));
    for (int i = 0; i < 3 * has_neighbours; i++) need(size);
  }
  if (verb == 'f') free(block);
  if (verb == 'r') address(realloc(block, size));
}

static void *obey(void *argument) {
  struct helper *self = argument;
  for (;; STORE(self->order, 0)) {
    await(&self->order, 1);
    if (self->order == 'e') return NULL;
    act(self->order);
  }
}

// Each step is a thread's number and a verb: allocate, free, realloc or end.
static void follow(void *plan) {
  for (int i = 1; i < THREADS; i++) helpers[i].thread = start_thread(obey, address(&helpers[i]));
  for (const char *step = plan; *step; step += step[2] ? 3 : 2) {
    struct helper *helper = &helpers[step[0] - '0'];
    if (helper == helpers) {
      act(step[1]);
      continue;
    }
    STORE(helper->order, step[1]);
    if (step[1] == 'e')
      join_thread(helper->thread);
    else
      while (LOAD(helper->order)) usleep(100);
  }
}

static void check_plan(const char *plan, const char *words) {
  for (size_t i = 0; i < COUNT(sizes); i++)
    for (has_neighbours = 0; has_neighbours < 2; has_neighbours++) {
      char what[100];
      size = sizes[i];
      snprintf(what, sizeof what, "%s, %zu bytes, %s", plan, size, has_neighbours ? "among others" : "alone");
      check_abort(in_child(follow, plan), words, what);
    }
}

SCENARIO(local_then_local) { check_plan("0a 0f 0f", "double free"); }
SCENARIO(local_then_remote) { check_plan("0a 0f 1f", "double free"); }
SCENARIO(remote_then_local) { check_plan("0a 1f 0f", "double free"); }
SCENARIO(remote_twice) { check_plan("0a 1f 1f", "double free"); }
SCENARIO(two_remote_threads) { check_plan("0a 1f 2f", "double free"); }
SCENARIO(twice_after_the_owner_ended) { check_plan("1a 1e 0f 0f", "double free"); }
SCENARIO(by_the_owner_and_after_it_ended) { check_plan("1a 1f 1e 0f", "double free"); }
SCENARIO(before_and_after_the_owner_ended) { check_plan("1a 2f 1e 0f", "double free"); }
SCENARIO(local_then_remote_realloc) { check_plan("0a 0f 1r", "realloc"); }
SCENARIO(remote_then_local_realloc) { check_plan("0a 1f 0r", "realloc"); }
