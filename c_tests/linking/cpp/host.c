// A C program that opens C++ plugins, each with a runtime that no other object sees, and has new fail in each.
#include "check.h"

int main(int argc, char **argv) {
  for (int i = 1; i < argc; i++) {
    void *plugin = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL);
    CHECKF(plugin, "%s", dlerror());
    ((void (*)(void))dlsym(plugin, "fail_in_every_way"))();
  }
  CHECK(!dlerror());
  return 0;
}
