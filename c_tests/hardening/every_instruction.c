// A thread is halted after each instruction of the fast paths. There a collection loses none of its blocks, the heap is
// sound, and in a forked child a thread that takes over its cache is given no block twice.
// options: markers=1
#include "collector.h"
#include "manual.h"

enum { SIZE = 48, BLOCKS = 200 };
static int halts, halts_seen, is_finished;

// A slow path may hold a lock that the other thread needs, so the wait has an end.
static void on_step(int signal_number UNUSED) {
  int halt = INCREMENT(halts);
  for (long start = clock_ms(CLOCK_MONOTONIC); LOAD(halts_seen) < halt && clock_ms(CLOCK_MONOTONIC) < start + 50;)
    usleep(20);
}

static NOINLINE void toggle_stepping(void) {
#ifdef __x86_64__
  __asm__ volatile("pushfq; xorq $0x100, (%%rsp); popfq" ::: "cc", "memory");
#else
  errno = ENOTSUP;
  skip("only x86-64 lets a thread step itself");
#endif
}

// Between them, the calls take from the just-freed hunks and from a bitmap, and free to both.
static void use_fast_paths(int is_stepped) {
  char *many[BLOCKS];
  for (int i = 0; i < BLOCKS; i++) many[i] = need(2 * SIZE);
  for (int i = 1; i < BLOCKS; i++) free(many[i]);
  if (is_stepped) toggle_stepping();
  void **first = malloc(SIZE), **second = malloc(SIZE), **third = is_stepped ? malloc(SIZE) : NULL;
  *first = stamped(1);
  free(second);
  free(third);
  free(many[0]);
  first = realloc(first, 2 * SIZE);
  void *kept = stamped(2);
  if (is_stepped) toggle_stepping();
  CHECK(intact(*first, 1) && intact(kept, 2));
  free(first);
}

static void *be_stepped(void *unused) {
  use_fast_paths(0);
  use_fast_paths(1);
  STORE(is_finished, 1);
  return unused;
}

static void *take_over(void *unused) {
  static int *blocks[BLOCKS];
  for (size_t size = SIZE; size <= 2 * SIZE; size += SIZE) {
    for (int i = 0; i < BLOCKS; i++) *(blocks[i] = (int *)need(size)) = i;
    for (int i = 0; i < BLOCKS; i++) CHECKF(*blocks[i] == i, "a block was handed out twice");
    for (int i = 0; i < BLOCKS; i++) free(blocks[i]);
  }
  return unused;
}

int main(void) {
  CHECK(signal(SIGTRAP, on_step) != SIG_ERR);
  free(need(1));
  pthread_t thread = start_thread(be_stepped, 0);
  while (!LOAD(is_finished)) {
    int halt = LOAD(halts);
    if (halt == halts_seen) {
      usleep(20);
      continue;
    }
    gc_collect();
    CHECK(gc_heap_verify(NULL) == 0);
    pid_t child = fork();
    if (child == 0) {
      join_thread(start_thread(take_over, 0));
      _exit(gc_heap_verify(NULL));
    }
    CHECKF(wait_for_child(child) == 0, "in a child forked after instruction %d", halt);
    STORE(halts_seen, halt);
  }
  join_thread(thread);
  CHECKF(halts > 300, "only %d instructions", halts);
  return 0;
}
