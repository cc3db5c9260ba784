// Allocation works under the loader's locks: in constructors, lazy thread-local storage and dl_iterate_phdr.
// plugin: yes
#include "manual.h"
#include <link.h>

#ifdef PLUGIN
static __thread char scratch[100000];
static char *kept;

static void *body(void *seed) {
  uint64_t state = (uintptr_t)seed;
  exercise(&state, 20);
  return NULL;
}

// dlopen holds its lock here, so the new thread's first malloc must not need it.
__attribute__((constructor)) static void opened(void) {
  kept = filled(5000, 1);
  join_thread(start_thread(body, 1));
}

__attribute__((destructor)) static void closed(void) { free(kept); }

char *make_block(void) {
  memset((void *)address(scratch), 1, sizeof scratch);
  return filled(300, 6);
}
#else
static const char *path;

static int each_object(struct dl_phdr_info *info, size_t size, void *state) {
  (void)info, (void)size;
  exercise(state, 18);
  return 1;
}

static void *open_and_close(void *seed) {
  uint64_t state = (uintptr_t)seed;
  for (int i = 0; i < 150; i++) {
    void *library = dlopen(path, RTLD_NOW);
    CHECKF(library, "%s", dlerror());
    char *block = ((char *(*)(void))dlsym(library, "make_block"))();
    dlclose(library);
    dl_iterate_phdr(each_object, &state);
    CHECKF(all_bytes(block, 300, 6), "a block did not outlive the library that made it");
    free(block);
  }
  return NULL;
}

int main(int argc, char **argv) {
  deadline(4);
  CHECKF(argc > 1, "the library's path is missing");
  path = argv[1];
  pthread_t threads[] = {start_thread(open_and_close, 1), start_thread(open_and_close, 2),
                         start_thread(open_and_close, 3)};
  for (size_t i = 0; i < COUNT(threads); i++) join_thread(threads[i]);
  return 0;
}
#endif
