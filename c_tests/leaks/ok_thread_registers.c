// A spinning thread holds three blocks only in a general register, a vector register and (x86-64) the red zone.
//
// expect: direct=0/0 indirect=0/0
#include "leaks.h"

#define MASK ((uintptr_t)0x5555555555555555)

static volatile uintptr_t masked[3];
static volatile int ready;

NOINLINE void make_masked(void) {
  for (int i = 0; i < 3; i++) masked[i] = (uintptr_t)malloc(80 + i) ^ MASK;
}

static void *spin(void *unused) {
  make_masked();
  scrub();
  uintptr_t a = masked[0], b = masked[1], c = masked[2];
#if defined(__x86_64__)
  __asm__ volatile(
      "xor %4, %0; xor %4, %1; xor %4, %2\n"
      "movq %1, %%xmm7; xor %1, %1\n"
      "mov %2, -64(%%rsp); xor %2, %2\n"
      "movl $1, %3\n"
      "1: pause; jmp 1b"
      : "+&r"(a), "+&r"(b), "+&r"(c), "=m"(ready)
      : "r"(MASK)
      : "xmm7", "memory");
#else
  a ^= MASK, b ^= MASK, c ^= MASK;
  for (;;) {
    __asm__ volatile("" : "+r"(a), "+r"(b), "+r"(c));
    ready = 1;
  }
#endif
  return unused;
}

int main(void) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, spin, NULL)) abort();
  while (!ready) usleep(1000);
  return 0;
}
