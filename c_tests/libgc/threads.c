// Threads keep what they hold, however they were started; the allocation lock and blocking calls mean what gc.h says.
#include "libgc.h"
#include <dirent.h>
#include <poll.h>

static int stage, done;

static void *hold_until_told(void *argument) {
  void *volatile locals[MANY];
  for (int i = 0; i < MANY; i++) locals[i] = watched(i);
  STORE(stage, 1);
  await(&stage, 2);
  return locals[0] ? argument : NULL;
}

static void *register_and_hold(void *unused UNUSED) {
  struct GC_stack_base base;
  CHECK(!GC_thread_is_registered() && GC_get_stack_base(&base) == GC_SUCCESS && (void *)&base < base.mem_base);
  CHECK(GC_register_my_thread(&base) == GC_SUCCESS && GC_register_my_thread(&base) == GC_DUPLICATE);
  hold_until_told(NULL);
  CHECK(GC_thread_is_registered() && GC_unregister_my_thread() == GC_SUCCESS && !GC_thread_is_registered());
  return NULL;
}

static void check_holder(pthread_t thread) {
  await(&stage, 1);
  CHECK(deaths() == 0);
  STORE(stage, 2);
  join_thread(thread);
  CHECK(deaths() >= MOST);
}

// start_thread was compiled before gc.h renamed pthread_create.
SCENARIO(a_thread_that_registers_itself_is_a_root) {
  GC_INIT();
  GC_allow_register_threads();
  CHECK(GC_thread_is_registered());
  check_holder(start_thread(register_and_hold, 0));
}

static void *echo(void *argument) {
  CHECK(GC_thread_is_registered());
  INCREMENT(stage);
  return argument;
}

static pthread_t threads[MANY];

static void start_echo(int i) { CHECK(pthread_create(&threads[i], NULL, echo, watched(i)) == 0); }

SCENARIO(an_argument_and_a_result_live_until_the_join) {
  GC_INIT();
  repeat(start_echo);
  await(&stage, MANY);
  for (int i = 0; i < 5; i++) CHECK(deaths() == 0);
  for (int i = 0; i < MANY; i++) {
    void *result;
    CHECK(pthread_join(threads[i], &result) == 0 && GC_base(result) == result);
  }
}

static int wake_up[2];

static void *allocate_once(void *unused UNUSED) { return GC_strdup("active"); }

static void *wait_for_byte(void *argument) {
  CHECK(GC_call_with_gc_active(allocate_once, NULL));
  STORE(stage, 1);
  CHECKF(poll(&(struct pollfd){.fd = wake_up[0], .events = POLLIN}, 1, -1) == 1, "a collection interrupted poll");
  return argument;
}

static void *hold_and_block(void *unused UNUSED) {
  void *volatile locals[MANY];
  for (int i = 0; i < MANY; i++) locals[i] = watched(i);
  CHECK(GC_do_blocking(wait_for_byte, &stage) == &stage && locals[0]);
  return NULL;
}

static pthread_t start_blocked(void) {
  pthread_t thread;
  GC_INIT();
  CHECK(pipe(wake_up) == 0 && pthread_create(&thread, NULL, hold_and_block, NULL) == 0);
  await(&stage, 1);
  return thread;
}

SCENARIO(a_blocking_thread_is_a_root_and_is_not_interrupted) {
  pthread_t thread = start_blocked();
  for (int i = 0; i < 200; i++) CHECK(deaths() == 0);
  CHECK(write(wake_up[1], "", 1) == 1 && pthread_join(thread, NULL) == 0);
}

SCENARIO(a_blocking_thread_may_be_cancelled) {
  pthread_t thread = start_blocked();
  void *result;
  CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
  CHECK(deaths() >= MOST);
}

static void *collect_until_done(void *unused UNUSED) {
  while (!LOAD(done)) {
    must_collect();
    usleep(100);
  }
  return NULL;
}

static void *dawdle(void *unused UNUSED) {
  GC_word before = GC_get_gc_no();
  usleep(1000);
  return (void *)(GC_get_gc_no() - before);
}

SCENARIO(the_allocation_lock_keeps_collections_out) {
  pthread_t thread;
  GC_INIT();
  CHECK(pthread_create(&thread, NULL, collect_until_done, NULL) == 0);
  for (int i = 0; i < 100; i++, usleep(200)) CHECK(GC_call_with_alloc_lock(dawdle, NULL) == NULL);
  STORE(done, 1);
  CHECK(pthread_join(thread, NULL) == 0);
}

struct cell {
  struct cell *next;
  uintptr_t *payload, id;
};

static int finalized;
static void count_finalized(void *block, void *data UNUSED) {
  CHECK(((struct cell *)block)->payload[0] == ((struct cell *)block)->id);
  INCREMENT(finalized);
}

static void *yield(void *argument) {
  sched_yield();
  return argument;
}

static void *churn(void *seed) {
  uint64_t random = (uintptr_t)seed;
  GC_descr two_pointers = GC_make_descriptor((GC_word[]){3}, 3);
  for (int round = 0; round < 150; round++) {
    struct cell *list = NULL;
    for (uintptr_t id = 0; id < 500; id++) {
      struct cell *cell = id % 3 ? GC_malloc(sizeof *cell) : GC_malloc_explicitly_typed(sizeof *cell, two_pointers);
      *cell = (struct cell){list, id % 50 ? GC_malloc_atomic(8) : GC_malloc_many(8), id};
      cell->payload[0] = id;
      if (id % 7 == 0) cell->payload = GC_realloc(cell->payload, 8 + random_size(&random, 12));
      if (id % 99 == 0) GC_register_finalizer_no_order(cell, count_finalized, NULL, NULL, NULL);
      if (id % 5 == 0) GC_free(id % 2 ? GC_malloc_uncollectable(id) : GC_malloc(id));
      list = cell;
    }
    list = GC_do_blocking(yield, list);
    for (uintptr_t id = 500; id--; list = list->next) CHECK(list->id == id && list->payload[0] == id);
  }
  return NULL;
}

static void in_forked_child(void *unused UNUSED) {
  make_garbage(MIB);
  collect();
}

SCENARIO(threads_allocate_block_finalize_and_fork_while_others_collect) {
  given("GC_MARKERS", "3");
  GC_set_handle_fork(1);
  GC_INIT();
  for (uintptr_t i = 0; i < 5; i++)
    CHECK(pthread_create(&threads[i], NULL, i ? churn : collect_until_done, (void *)i) == 0);
  for (int i = 0; i < 10; i++) CHECK(in_child(in_forked_child, NULL)->status == 0);
  for (int i = 1; i < 5; i++) CHECK(pthread_join(threads[i], NULL) == 0);
  STORE(done, 1);
  CHECK(pthread_join(threads[0], NULL) == 0 && LOAD(finalized) > 0);
}

static void *make_much_garbage(void *unused UNUSED) {
  for (int i = 0; i < 20000; i++) CHECK(GC_malloc_atomic(i % 8 ? 2000 : 50000));
  return NULL;
}

SCENARIO(threads_that_only_make_garbage_never_run_out) {
  given("GC_INITIAL_HEAP_SIZE", "6M");
  given("GC_MAXIMUM_HEAP_SIZE", "6M");
  GC_INIT();
  for (int i = 0; i < 8; i++) CHECK(pthread_create(&threads[i], NULL, make_much_garbage, NULL) == 0);
  for (int i = 0; i < 8; i++) CHECK(pthread_join(threads[i], NULL) == 0);
}

static int thread_count(void) {
  int count = -2;
  DIR *tasks = opendir("/proc/self/task");
  while (readdir(tasks)) count++;
  closedir(tasks);
  return count;
}

SCENARIO(markers_start_on_request_and_the_environment_says_how_many) {
  given("GC_MARKERS", "3");
  GC_INIT();
  CHECK(thread_count() == 1 && GC_get_parallel() == 0);
  GC_start_mark_threads();
  CHECK(thread_count() == 3 && GC_get_parallel() == 2);
}

static void *check_base(struct GC_stack_base *base, void *argument) {
  CHECK(__builtin_frame_address(0) < base->mem_base && base->mem_base < argument);
  return argument;
}

static void *leave_early(void *result) { pthread_exit(result); }

SCENARIO(the_small_wrappers_pass_calls_on) {
  void *result;
  GC_INIT();
  CHECK(pthread_create(&threads[0], NULL, leave_early, &stage) == 0 && pthread_join(threads[0], &result) == 0);
  CHECK(result == &stage && pthread_create(&threads[0], NULL, leave_early, NULL) == 0 && !pthread_detach(threads[0]));
  CHECK(GC_call_with_stack_base(check_base, __builtin_frame_address(0)) == __builtin_frame_address(0));
  CHECK(dlopen("libm.so.6", RTLD_NOW) && !dlopen("no-such-library.so", RTLD_NOW));
  sigset_t all, now;
  sigfillset(&all);
  CHECK(pthread_sigmask(SIG_BLOCK, &all, NULL) == 0 && pthread_sigmask(SIG_BLOCK, NULL, &now) == 0);
  CHECK(sigismember(&now, SIGUSR1) && !sigismember(&now, GC_get_suspend_signal()));
  CHECK(GC_get_thr_restart_signal() > 0);
}
