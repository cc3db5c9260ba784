// Fork handlers registered before the allocator's may allocate, and may wait for a thread that is allocating.
#include "manual.h"

static pthread_mutex_t library_lock = PTHREAD_MUTEX_INITIALIZER;
static int stop, forking;

static void allocate(void) {
  uint64_t state = 1;
  exercise(&state, 22);
}

static void before(void) {
  STORE(forking, 1);
  pthread_mutex_lock(&library_lock);
  allocate();
}

static void after(void) {
  allocate();
  pthread_mutex_unlock(&library_lock);
  STORE(forking, 0);
}

// A library's constructor can run before a preloaded allocator's. This stands in for one.
static void early(void) { pthread_atfork(before, after, after); }
__attribute__((section(FIRST_OF_ALL), used)) static void (*const run_early)(void) = early;

static void *library_thread(void *unused) {
  while (!LOAD(stop)) {
    pthread_mutex_lock(&library_lock);
    while (!LOAD(forking) && !LOAD(stop)) usleep(100);
    allocate();
    pthread_mutex_unlock(&library_lock);
    while (LOAD(forking)) usleep(100);
  }
  return unused;
}

int main(void) {
  deadline(4);
  pthread_t thread = start_thread(library_thread, 0);
  for (int round = 0; round < 10; round++) {
    usleep(2000);
    pid_t child = fork();
    CHECKF(child >= 0, "fork failed");
    if (child == 0) _exit(0);
    int status;
    for (int waited = 0; waitpid(child, &status, WNOHANG) == 0; waited++, usleep(1000))
      if (waited == 2000) kill(child, SIGKILL);
    CHECKF(status == 0, "the child hung or died in its handler (status %#x)", status);
  }
  STORE(stop, 1);
  join_thread(thread);
  return 0;
}
