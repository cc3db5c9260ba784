/* Collects, and with an argument leaks 100 blocks. It fails if malloc is not hunkgc's. */
#include <hunkgc.h>
#include <string.h>

int main(int argc, char **argv) {
  static char *volatile last;
  for (int i = 0; argc > 1 && i < 100; i++) last = strdup(argv[1]);
  last = strdup("kept");
  for (int i = 0; i < 1000; i++) gc_alloc(100);
  return gc_base(last) == last && gc_collect() > 0 ? 0 : 1;
}
