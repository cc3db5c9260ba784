// A thread that a second copy of the C library starts is unknown to the first, which still says that there is one.
#include "collector.h"

static int step;

static void *hold_blocks(void *argument UNUSED) {
  void *volatile slots[100];
  stamp_into(slots, NULL, COUNT(slots), 0);
  STORE(step, 1);
  await(&step, 2);
  CHECK(all_intact(slots, COUNT(slots), 0));
  STORE(step, 3);
  return NULL;
}

int main(void) {
  void *libc = dlmopen(LM_ID_NEWLM, "libpthread.so.0", RTLD_NOW);
  CHECKF(libc, "%s", dlerror());
  __typeof__(pthread_create) *create = dlsym(libc, "pthread_create");
  pthread_t thread;
  CHECK(create(&thread, NULL, hold_blocks, NULL) == 0);
  await(&step, 1);
  collect_checked();
  // The first copy now installs its own handler for the signal that stops threads.
  join_thread(start_thread(opaque_pointer((void *)gc_base), 0));
  collect_checked();
  STORE(step, 2);
  await(&step, 3);
}
