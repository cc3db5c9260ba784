// A library's global held the block until dlclose; the report must still name its function. argv[1] is the library.
//
// expect: direct=1/90 indirect=0/0
// flags: -ldl
// plugin: yes
// stack: plugin_start
#include "leaks.h"

#ifdef PLUGIN
static void *volatile state;

NOINLINE void plugin_start(void) { state = malloc(90); }
#else
NOINLINE void use_plugin(const char *path) {
  void *library = dlopen(path, RTLD_NOW);
  if (!library) abort();
  ((void (*)(void))dlsym(library, "plugin_start"))();
  dlclose(library);
}

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  use_plugin(argv[1]);
  scrub();
  return 0;
}
#endif
