// A thread is halted after each instruction of the fast paths. There a collection loses none of its blocks, a leak
// check finds none, the heap is sound, and in a forked child a thread that takes over its cache is given no block
// twice.
// options: markers=1
#include "collector.h"
#include "manual.h"

enum { SIZE = 48, BLOCKS = 200 };
static int halts, halts_seen, is_finished;
// Each holds the only pointer to a block, until that is handed to the library.
static void *own[3], *foreign[4];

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

static NOINLINE void fill(void **slots, size_t count, size_t size) {
  for (size_t i = 0; i < count; i++) slots[i] = need(size);
}

// Between them, the calls take from the just-freed hunks and from a bitmap, and free to both and to another thread.
static void use_fast_paths(int is_stepped) {
  static void *many[BLOCKS];
  fill(many, BLOCKS, 2 * SIZE);
  fill(own, COUNT(own), 2 * SIZE);
  for (int i = 0; i < BLOCKS; i++) free(EXCHANGE(many[i], NULL));
  scrub();
  if (is_stepped) toggle_stepping();
  void **first = malloc(SIZE), **second = calloc(1, SIZE), **third = is_stepped ? malloc(SIZE) : NULL;
  *first = stamped(1);
  free(second);
  free(third);
  free(EXCHANGE(own[0], NULL));
  free(realloc(EXCHANGE(own[1], NULL), 2 * SIZE - 1));
  free(realloc(EXCHANGE(own[2], NULL), SIZE / 2));
  free(EXCHANGE(foreign[is_stepped], NULL));
  free(realloc(EXCHANGE(foreign[2 + is_stepped], NULL), 4 * SIZE - 1));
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
  fill(foreign, COUNT(foreign), 4 * SIZE);
  scrub();
  pthread_t thread = start_thread(be_stepped, 0);
  while (!LOAD(is_finished)) {
    int halt = LOAD(halts);
    if (halt == halts_seen) {
      usleep(20);
      continue;
    }
    gc_collect();
    CHECKF(gc_heap_verify(NULL) == 0 && gc_check_leaks() == 0, "after instruction %d", halt);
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
