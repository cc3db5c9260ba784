// A library's data and thread-local storage are roots while it is loaded, and the loader's locks deadlock nothing.
// plugin: yes
#ifdef PLUGIN
#include "collector.h"

enum { N = 200 };
static void *volatile data[N];
static __thread void *volatile local[N];

__attribute__((constructor)) static void opened(void) {
  stamp_into(data, NULL, N, 0);
  gc_collect();
}

__attribute__((destructor)) static void closed(void) { CHECK(all_intact(data, N, 0)); }

void fill_local(void) { stamp_into(local, NULL, N, N); }
int all_kept(void) { return all_intact(data, N, 0) && all_intact(local, N, N); }

void hide_data(uintptr_t *hidden) {
  for (int i = 0; i < N; i++) hidden[i] = hide(data[i]);
}
#else
#include "holder.h"
#include "scenario.h"
#include "stress.h"
#include <link.h>

static void *open_plugin(void) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s.so", program_invocation_name);
  void *library = dlopen(path, RTLD_NOW);
  CHECKF(library, "%s", dlerror());
  return library;
}

static void use_plugin(void *library, void (*meanwhile)(void)) {
  ((void (*)(void))dlsym(library, "fill_local"))();
  meanwhile();
  CHECK(((int (*)(void))dlsym(library, "all_kept"))());
}

static void *use_plugin_and_wait(void *library) { return use_plugin(library, wait_for_release), NULL; }
static void collect_beside_one(void) { collect_beside_holders(1); }

SCENARIO(roots_from_dlopen_until_dlclose) {
  static uintptr_t hidden[200];
  collect_checked();
  void *library = open_plugin();
  pthread_t thread = start_thread(use_plugin_and_wait, address(library));
  use_plugin(library, collect_beside_one);
  join_thread(thread);
  ((void (*)(uintptr_t *))dlsym(library, "hide_data"))(hidden);
  CHECK(dlclose(library) == 0);
  collect_checked();
#ifdef __GLIBC__  // musl unloads nothing
  CHECK(gone(hidden, 200, 0) >= MOST_OF(200));
#endif
}

static void build(void) { build_and_check(100); }

static void open_and_close(uint64_t *state UNUSED) {
  void *library = open_plugin();
  use_plugin(library, build);
  CHECK(dlclose(library) == 0);
}

static int call_once_locked(struct dl_phdr_info *info UNUSED, size_t size UNUSED, void *body) {
  ((void (*)(void))body)();
  return 1;
}

static void build_under_lock(uint64_t *state UNUSED) {
  dl_iterate_phdr(call_once_locked, build);
  usleep(50);  // the loader's lock is not fair
}

static void collect_under_lock(uint64_t *state UNUSED) {
  dl_iterate_phdr(call_once_locked, collect_checked);
  usleep(500);
}

SCENARIO(stopped_in_dlopen_and_dlclose) { STRESS(open_and_close, open_and_close, build_under_lock); }
SCENARIO(collecting_inside_dl_iterate_phdr) { STRESS(collect_under_lock, build_under_lock); }

static void *hold_under_lock(void *unused) { return dl_iterate_phdr(call_once_locked, hold), unused; }

// The callback may be waiting for a lock that the collecting thread holds.
SCENARIO(a_thread_waits_inside_dl_iterate_phdr) {
  pthread_t thread = start_thread(hold_under_lock, 0);
  collect_beside_holders(1);
  join_thread(thread);
}
#endif
