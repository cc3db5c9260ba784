// exit runs on an mmap'ed coroutine stack; it, the main stack and a suspended coroutine's malloc'ed stack each hold a
// block.
//
// expect: direct=0/0 indirect=0/0
#include "leaks.h"

#include <ucontext.h>

enum { STACK_SIZE = 256 * 1024 };

static ucontext_t scheduler, sleeper, quitter;

static void sleep_forever(void) {
  void *volatile held = malloc(31);
  scrub();
  swapcontext(&sleeper, &scheduler);
  free(held);
}

static void quit(void) {
  void *volatile held = malloc(32);
  scrub();
  exit(held == NULL);
}

NOINLINE void start(ucontext_t *context, void *stack, void (*body)(void)) {
  getcontext(context);
  context->uc_stack.ss_sp = stack;
  context->uc_stack.ss_size = STACK_SIZE;
  makecontext(context, body, 0);
  swapcontext(&scheduler, context);
}

int main(void) {
  void *volatile held = malloc(33);
  scrub();
  start(&sleeper, malloc(STACK_SIZE), sleep_forever);
  start(&quitter, mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), quit);
  free(held);
  return 1;
}
