// strdup (6), asprintf (8) and getline (120, glibc's choice): the stack must get out of libc, which has no frame
// pointers.
//
// expect: direct=3/134 indirect=0/0
// stack: lose_strings
#include "leaks.h"

static const char *volatile word = "hello";

NOINLINE void lose_strings(void) {
  static char text[] = "one line\n";
  char *formatted, *line = NULL;
  size_t capacity = 0;
  sink = strdup(word);
  if (asprintf(&formatted, "%s-%d", word, 7) < 0) abort();
  FILE *in = fmemopen(text, sizeof text - 1, "r");
  if (!in || getline(&line, &capacity, in) < 0) abort();
  fclose(in);
  sink = NULL;
}

int main(void) {
  lose_strings();
  scrub();
  return 0;
}
