// Another library takes the addresses of one that was unloaded; each leak is still put down to its own.
//
// expect: direct=2/30 indirect=0/0
// plugin: yes
// options: format=lsan
// shows: /first.so
// shows: /other.so
#include "leaks.h"
#include <sys/sendfile.h>
#include <sys/stat.h>

#ifdef PLUGIN
void plugin_start(size_t size) {
  lose(size);
  opaque(0);
}
#else
// Each copy is deleted, so that the report names its file.
NOINLINE static void use_copy(const char *plugin, const char *name, size_t size) {
  char path[PATH_MAX];
  int length = snprintf(path, sizeof path, "%s.%d", plugin, getpid());
  CHECK(mkdir(path, 0700) == 0);
  snprintf(path + length, sizeof path - length, "/%s", name);
  int original = open(plugin, O_RDONLY), copy = open(path, O_WRONLY | O_CREAT, 0700);
  CHECK(sendfile(copy, original, NULL, INT_MAX) > 0 && close(original) + close(copy) == 0);
  void *library = dlopen(path, RTLD_NOW);
  CHECK(library);
  ((void (*)(size_t))dlsym(library, "plugin_start"))(size);
  CHECK(dlclose(library) == 0 && unlink(path) == 0);
  *strrchr(path, '/') = 0;
  CHECK(rmdir(path) == 0);
}

int main(int argc UNUSED, char **argv) {
  static const char *const names[] = {"first.so", "other.so"};
  for (size_t i = 0; i < 2; i = opaque(i + 1)) use_copy(argv[1], names[i], 10 * (i + 1));
  scrub();
}
#endif
