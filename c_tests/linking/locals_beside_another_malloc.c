// Opened by dlopen, the library still finds what glibc keeps for a thread in blocks from its own malloc: the
// thread-local storage of plugins, and the values of keys above 31.
// plugin: yes
#include "check.h"

enum { N = 100 };

#ifdef PLUGIN
static __thread void *volatile local[N];
void *volatile *locals(void) { return local; }
#else
#include <hunkgc.h>
#define CALL(name) ((__typeof__(name) *)dlsym(library, #name))

static void *library, *volatile *(*locals)(void);
static pthread_key_t keys[N];
static int step;

static NOINLINE void fill(void) {
  for (int i = 0; i < N; i++) {
    locals()[i] = CALL(gc_alloc)(64);
    CHECK(pthread_setspecific(keys[i], CALL(gc_alloc)(64)) == 0);
  }
}

static void check_alive(void) {
  int in_locals = 0, in_keys = 0;
  for (int i = 0; i < N; i++) {
    in_locals += !!CALL(gc_base)(locals()[i]);
    in_keys += !!CALL(gc_base)(pthread_getspecific(keys[i]));
  }
  CHECKF(in_locals == N && in_keys == N, "%d locals and %d keys of %d kept their blocks", in_locals, in_keys, N);
}

static void *hold(void *argument) {
  fill();
  STORE(step, 1);
  await(&step, 2);
  check_alive();
  return argument;
}

int main(int argc UNUSED, char **argv) {
  CHECKF(library = dlopen(getenv("HUNKGC_LIBRARY"), RTLD_NOW), "%s", dlerror());
  CHECK(locals = dlsym(dlopen(argv[1], RTLD_NOW), "locals"));
  for (int i = 0; i < N; i++) CHECK(pthread_key_create(&keys[i], NULL) == 0);
  fill();
  pthread_t thread = start_thread(hold, 0);
  await(&step, 1);
  for (int i = 0; i < N; i++) CHECK(CALL(gc_alloc)(64));
  CHECK(CALL(gc_collect)() > 0);
  check_alive();
  STORE(step, 2);
  join_thread(thread);
}
#endif
