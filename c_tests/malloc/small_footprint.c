// A small program stays small, and so does a mostly idle thread: no huge page or big cache for a few blocks.
#include "manual.h"
#include "measure.h"

enum { THREADS = 100 };
static pthread_barrier_t ready;

static void few_blocks(void) {
  for (size_t size = 16; size <= 4 * KIB; size *= 2) filled(size, 1);
}

static long private_kib(void) { return status_field("RssAnon:"); }  // leaves out the libraries' shared code

static void *idle(void *unused) {
  few_blocks();
  pthread_barrier_wait(&ready);
  for (;;) pause();
  return unused;
}

int main(void) {
  deadline(10);
  few_blocks();
  long alone = private_kib();
  pthread_barrier_init(&ready, NULL, THREADS + 1);
  for (int i = 0; i < THREADS; i++) start_thread(idle, 0);
  pthread_barrier_wait(&ready);
  at_most("KiB for each thread with 8 KiB live", (private_kib() - alone) / THREADS, 256);
  at_most("KiB of private memory in a program with 8 KiB live", alone, 1536);
  return 0;
}
