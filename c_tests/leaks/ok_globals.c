// Blocks held by data, bss, a function static, putenv and another live block.
//
// expect: direct=0/0 indirect=0/0
#include "leaks.h"

static void *volatile in_data = (void *)&in_data;
static void *volatile in_bss[100000];

NOINLINE void keep(void) {
  static void *volatile *volatile in_function;
  in_data = malloc(10);
  in_bss[99999] = malloc(20);
  in_function = calloc(4, sizeof *in_function);
  in_function[3] = malloc(30);
  putenv(strdup("KEPT=yes"));
}

int main(void) {
  keep();
  scrub();
  return 0;
}
