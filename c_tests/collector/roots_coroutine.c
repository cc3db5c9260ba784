// A running coroutine's unregistered stack, the stack it left, and a suspended coroutine's malloc stack all keep
// blocks.
#include "collector.h"
#include <ucontext.h>

enum { N = 100, STACK = 256 * 1024 };
static ucontext_t home, running, suspended;
static int finished;

static void *collector(void *unused) {
  collect_checked();
  return unused;
}

static void on_mapped_stack(void) {
  void *volatile held[N];
  pthread_t thread;
  for (int i = 0; i < N; i++) held[i] = stamped(1000 + i);
  collect_checked();
  CHECK(pthread_create(&thread, NULL, collector, NULL) == 0 && pthread_join(thread, NULL) == 0);
  for (int i = 0; i < N; i++) CHECK(intact(held[i], 1000 + i));
  finished++;
}

static void on_malloc_stack(void) {
  void *volatile held[N];
  for (int i = 0; i < N; i++) held[i] = stamped(2000 + i);
  CHECK(swapcontext(&suspended, &home) == 0);
  collect_checked();
  for (int i = 0; i < N; i++) CHECK(intact(held[i], 2000 + i));
  finished++;
}

static void start(ucontext_t *context, void (*body)(void), void *stack) {
  CHECK(stack && getcontext(context) == 0);
  context->uc_stack.ss_sp = stack;
  context->uc_stack.ss_size = STACK;
  context->uc_link = &home;
  makecontext(context, body, 0);
  CHECK(swapcontext(&home, context) == 0);
}

int main(void) {
  void *volatile held[N];
  for (int i = 0; i < N; i++) held[i] = stamped(i);
  char *guarded = mmap(NULL, 3 * STACK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(guarded != MAP_FAILED && mprotect(guarded + STACK, STACK, PROT_READ | PROT_WRITE) == 0);
  start(&suspended, on_malloc_stack, calloc(1, STACK));
  start(&running, on_mapped_stack, guarded + STACK);
  CHECK(munmap(guarded, 3 * STACK) == 0);
  collect_checked();
  CHECK(swapcontext(&home, &suspended) == 0 && finished == 2);
  for (int i = 0; i < N; i++) CHECK(intact(held[i], i));
  return 0;
}
