// Another library takes the addresses of one that was unloaded; each leak is still put down to its own.
//
// expect: direct=2/30 indirect=0/0
// plugin: yes
// options: format=lsan
// shows: /first.so
// shows: /other.so
#include "leaks.h"

#ifdef PLUGIN
void plugin_start(size_t size) {
  lose(size);
  opaque(0);
}
#else
// Each copy is deleted, so that the report names its file.
NOINLINE static void use_copy(const char *plugin, const char *name, size_t size) {
  char path[PATH_MAX], command[3 * PATH_MAX];
  snprintf(path, sizeof path, "%s.%d/%s", plugin, getpid(), name);
  snprintf(command, sizeof command, "mkdir %s.%d && cp %s %s", plugin, getpid(), plugin, path);
  CHECK(system(command) == 0);
  void *library = dlopen(path, RTLD_NOW);
  CHECK(library);
  ((void (*)(size_t))dlsym(library, "plugin_start"))(size);
  CHECK(dlclose(library) == 0 && unlink(path) == 0);
  *strrchr(path, '/') = 0;
  CHECK(rmdir(path) == 0);
}

int main(int argc UNUSED, char **argv) {
  static const char *const names[] = {"first.so", "other.so"};
  unsetenv("HUNKGC_OPTIONS");
  for (size_t i = 0; i < 2; i = opaque(i + 1)) use_copy(argv[1], names[i], 10 * (i + 1));
  scrub();
}
#endif
