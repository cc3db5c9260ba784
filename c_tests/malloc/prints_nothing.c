// A program that only uses malloc gets no output, from its start to its exit, even when requests fail.
#include "child.h"
#include "manual.h"

static void run_again(void *unused UNUSED) { exec_self("", "again"); }

int main(int argc, char **argv UNUSED) {
  if (argc > 1) {
    uint64_t state = 1;
    exercise(&state, 24);
    return need(100) && !malloc(opaque(SIZE_MAX / 4)) && !calloc(opaque(SIZE_MAX), 2) ? 0 : 1;
  }
  const struct outcome *outcome = in_child(run_again, NULL);
  CHECKF(outcome->status == 0 && !*outcome->output, "status %#x: %s", outcome->status, outcome->output);
  return 0;
}
