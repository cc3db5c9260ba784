// The first allocation may come before any constructor, from inside atexit, pthread_atfork or pthread_setspecific.
#include "manual.h"

static pthread_key_t keys[40];
static char *early_block;

static void nothing(void) {}

static void *use_last_key(void *unused) {
  pthread_setspecific(keys[COUNT(keys) - 1], keys);
  free(need(100));
  CHECKF(pthread_getspecific(keys[COUNT(keys) - 1]) == keys, "a thread's key lost its value");
  return unused;
}

// glibc keeps the first few dozen of each in fixed tables. Then it allocates, for the first two with a lock held.
static void early(int argc, char **argv) {
  deadline(3);
  if (argc < 2) return;
  for (size_t i = 0; i < COUNT(keys); i++) pthread_key_create(&keys[i], NULL);
  for (int i = 0; i < 100; i++) {
    if (strcmp(argv[1], "atexit") == 0) atexit(nothing);
    if (strcmp(argv[1], "pthread_atfork") == 0) pthread_atfork(nothing, nothing, nothing);
  }
  use_last_key(NULL);
  early_block = filled(3000, 3);
}
__attribute__((section(".preinit_array"), used)) static void (*const run_early)(int, char **) = early;

int main(int argc, char **argv UNUSED) {
  if (argc > 1) {
    join_thread(start_thread(use_last_key, 0));
    early_block = realloc(early_block, MIB);
    CHECKF(early_block && all_bytes(early_block, 3000, 3), "an early block lost its contents");
    free(early_block);
    return 0;
  }
  deadline(12);
  static const char *const modes[] = {"atexit", "pthread_atfork", "pthread_setspecific"};
  for (size_t i = 0; i < COUNT(modes); i++) {
    pid_t child = fork();
    CHECKF(child >= 0, "fork failed");
    if (child == 0) run_self(modes[i]);
    int status;
    waitpid(child, &status, 0);
    CHECKF(status == 0, "first allocation inside %s: status %#x", modes[i], status);
  }
  return 0;
}
