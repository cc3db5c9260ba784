// A suspended thread does not run, and keeps what it holds; the other threads go on allocating and collecting.
#include "libgc.h"
#include <gc/javaxfc.h>

#define THREADS 4

static int stage, is_over, beats[THREADS];

static pthread_t start(void *(*body)(void *), uintptr_t argument) {
  pthread_t thread;
  GC_INIT();
  CHECK(GC_pthread_create(&thread, NULL, body, (void *)argument) == 0);
  return thread;
}

static void finish(pthread_t thread) {
  STORE(is_over, 1);
  CHECK(GC_pthread_join(thread, NULL) == 0);
}

static void *nothing(void *unused UNUSED) { return NULL; }

static void *work(void *number) {
  uintptr_t *volatile kept[16] = {0};
  for (uintptr_t round = 0; !LOAD(is_over); round++) {
    CHECK(!kept[round % 16] || *kept[round % 16] == round - 16);
    *(kept[round % 16] = GC_malloc(24)) = round;
    if (round % 8 == 0) GC_call_with_alloc_lock(nothing, NULL);
    if (round % 8 == 4) GC_do_blocking(nothing, NULL);
    if (round % 64 == 0) sched_yield();
    INCREMENT(beats[(uintptr_t)number]);
  }
  return NULL;
}

static void await_beats(int number, int count) { await(&beats[number], LOAD(beats[number]) + count); }

static void *hold(void *unused UNUSED) {
  void *volatile locals[MANY];
  for (int i = 0; i < MANY; i++) locals[i] = watched(i);
  while (!LOAD(is_over)) INCREMENT(beats[0]), sched_yield();
  return locals[0];
}

SCENARIO(a_suspended_thread_stands_still_and_keeps_its_blocks) {
  pthread_t thread = start(hold, 0), other = start(work, 1);
  await_beats(0, 1);
  CHECK(!GC_is_thread_suspended(thread));
  GC_suspend_thread(thread);
  GC_suspend_thread(thread);
  int before = LOAD(beats[0]);
  CHECK(GC_is_thread_suspended(thread) && !GC_is_thread_suspended(other));
  await_beats(1, 1000);
  CHECK(deaths() == 0 && deaths() == 0 && LOAD(beats[0]) == before);
  GC_resume_thread(thread);
  CHECK(!GC_is_thread_suspended(thread));
  await_beats(0, 1);
  finish(thread), finish(other);
}

static void await_suspension(pthread_t thread) {
  while (!GC_is_thread_suspended(thread)) sched_yield();
}

static void *suspend_self(void *unused UNUSED) {
  void *volatile locals[MANY];
  for (int i = 0; i < MANY; i++) locals[i] = watched(i);
  GC_suspend_thread(pthread_self());
  STORE(stage, 1);
  return locals[0];
}

SCENARIO(a_thread_can_suspend_itself) {
  pthread_t thread = start(suspend_self, 0);
  await_suspension(thread);
  CHECK(deaths() == 0 && LOAD(stage) == 0);
  GC_resume_thread(thread);
  finish(thread);
  CHECK(stage == 1);
}

static void *block(void *unused UNUSED) {
  STORE(stage, 1);
  await(&stage, 2);
  STORE(stage, 3);
  return NULL;
}

static void *block_and_return(void *unused UNUSED) {
  GC_do_blocking(block, NULL);
  STORE(stage, 4);
  return NULL;
}

SCENARIO(a_blocking_call_goes_on_but_does_not_return) {
  pthread_t thread = start(block_and_return, 0), other = start(work, 1);
  await(&stage, 1);
  GC_suspend_thread(thread);
  STORE(stage, 2);
  await(&stage, 3);
  await_beats(1, 1000);
  collect();
  CHECK(LOAD(stage) == 3);
  GC_resume_thread(thread);
  finish(thread), finish(other);
  CHECK(stage == 4);
}

static void *beat(void *number) {
  while (!LOAD(is_over)) INCREMENT(beats[(uintptr_t)number]), sched_yield();
  return NULL;
}

SCENARIO(a_thread_that_is_not_registered_runs_on) {
  GC_INIT();
  pthread_t thread = start_thread(beat, 0);
  GC_suspend_thread(thread);
  CHECK(!GC_is_thread_suspended(thread));
  GC_stop_world_external();
  await_beats(0, 2);
  GC_start_world_external();
  STORE(is_over, 1);
  join_thread(thread);
}

static void *note_number(void *unused UNUSED) {
  STORE(stage, gettid());
  return NULL;
}

SCENARIO(a_thread_that_has_ended_counts_until_it_is_joined) {
  pthread_t thread = start(note_number, 0);
  await(&stage, 1);
  while (tgkill(getpid(), stage, 0) == 0) sched_yield();
  GC_suspend_thread(thread);
  CHECK(GC_is_thread_suspended(thread));
  collect();
  CHECK(GC_pthread_join(thread, NULL) == 0 && !GC_is_thread_suspended(thread));
  // This one gets the same stack, and so the same handle.
  thread = start(work, 1);
  await_beats(1, 10);
  finish(thread);
}

SCENARIO(threads_are_suspended_anywhere_again_and_again) {
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) threads[i] = start(work, i);
  for (int round = 0; round < 24; round++) {
    int number = round % THREADS;
    GC_suspend_thread(threads[number]);
    // One that was in a blocking call stops as it leaves that, before its next beat.
    int before = LOAD(beats[number]);
    collect();
    await_beats((number + 1) % THREADS, 16);
    CHECK(LOAD(beats[number]) == before);
    GC_resume_thread(threads[number]);
  }
  for (int i = 0; i < THREADS; i++) finish(threads[i]);
}

static pthread_t subject;
static int stops, resumptions;

static void on_thread_event(GC_EventType event, void *thread) {
  CHECK(thread == (void *)subject && stops - resumptions == (event == GC_EVENT_THREAD_UNSUSPENDED));
  ++*(event == GC_EVENT_THREAD_SUSPENDED ? &stops : &resumptions);
}

SCENARIO(the_world_stops_on_request_and_each_thread_is_announced) {
  subject = start(beat, 0);
  pthread_t unregistered = start_thread(beat, 1);
  GC_set_on_thread_event(on_thread_event);
  CHECK(GC_get_on_thread_event() == on_thread_event);
  collect();
  CHECK(stops == 1 && resumptions == 1);
  GC_stop_world_external();
  int before = LOAD(beats[0]);
  await_beats(1, 20);
  CHECK(LOAD(beats[0]) == before && stops == 2 && resumptions == 1);
  GC_start_world_external();
  CHECK(resumptions == 2);
  await_beats(0, 1);
  finish(subject), join_thread(unregistered);
}

SCENARIO(starting_the_world_leaves_a_suspended_thread_alone) {
  pthread_t thread = start(beat, 0), other = start(work, 1);
  GC_suspend_thread(thread);
  int before = LOAD(beats[0]);
  GC_stop_world_external();
  GC_start_world_external();
  await_beats(1, 1000);
  CHECK(LOAD(beats[0]) == before);
  GC_resume_thread(thread);
  finish(thread), finish(other);
}

static void collect_with_a_thread(void *unused UNUSED) {
  pthread_t thread = start(work, 1);
  await_beats(1, 1);
  collect();
  finish(thread);
}

SCENARIO(a_child_has_no_suspended_thread) {
  GC_set_handle_fork(1);
  pthread_t thread = start(beat, 0);
  GC_suspend_thread(thread);
  const struct outcome *outcome = in_child(collect_with_a_thread, NULL);
  CHECKF(outcome->status == 0, "%s", outcome->output);
  GC_resume_thread(thread);
  finish(thread);
}
