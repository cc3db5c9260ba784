// A constructor litters the stack where glibc's start-up frames then lie, which main cannot scrub.
//
// expect: direct=1/77 indirect=0/0
// stack: lose_early
#include "leaks.h"

__attribute__((constructor)) static void lose_early(void) {
  void *volatile copies[64];
  copies[0] = malloc(77);
  for (size_t i = 1; i < COUNT(copies); i++) copies[i] = copies[0];
}

int main(void) {}
