// The variables of an object that dlmopen has loaded are roots, and the threads that its C library starts are threads.
// plugin: yes
#include "check.h"

enum { N = 100 };

#ifdef PLUGIN
void *volatile global[N];
static __thread void *volatile local[N];
void *volatile *locals(void) { return local; }
#else
#include "collector.h"
#include "scenario.h"

static void *open_plugin(void) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s.so", program_invocation_name);
  void *plugin = dlmopen(LM_ID_NEWLM, path, RTLD_NOW);
  CHECKF(plugin, "%s", dlerror());
  return plugin;
}

static void check_variables(void *plugin) {
  void *volatile *global = dlsym(plugin, "global"), *volatile * (*locals)(void) = dlsym(plugin, "locals");
  stamp_into(global, NULL, N, 0);
  stamp_into(locals(), NULL, N, N);
  collect_checked();
  CHECK(all_intact(global, N, 0) && all_intact(locals(), N, N));
}

// glibc 2.34 does not link the records of namespaces, so `make test-libcs` tries another way of finding them.
SCENARIO(variables_are_roots) {
  void *first = open_plugin(), *second = open_plugin();
  check_variables(first);
  CHECK(dlclose(first) == 0);
  check_variables(second);
}

static void *allocate_for_good(void *argument UNUSED) {
  // Blocks of this size are mapped and unmapped, with the heap locked.
  for (;;) free(opaque_pointer(malloc(40 * MIB)));
  return NULL;
}

SCENARIO(a_fork_waits_for_its_threads) {
  __typeof__(pthread_create) *create = dlsym(dlmopen(LM_ID_NEWLM, "libpthread.so.0", RTLD_NOW), "pthread_create");
  CHECK(create && create(&(pthread_t){0}, NULL, allocate_for_good, NULL) == 0);
  for (int i = 0; i < 100; i++, usleep(100)) {
    pid_t child = fork();
    if (child == 0) deadline(5), _exit(!malloc(MIB));
    CHECK(wait_for_child(child) == 0);
  }
}
#endif
