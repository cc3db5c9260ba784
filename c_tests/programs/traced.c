// What gdb_and_strace runs: threads that hold blocks while another collects.
#include "cells.h"

static int ready, collected;

static void *hold_blocks(void *argument UNUSED) {
  void *volatile slots[100];
  stamp_into(slots, NULL, COUNT(slots), 0);
  INCREMENT(ready);
  await(&collected, 1);
  CHECK(all_intact(slots, COUNT(slots), 0));
  return NULL;
}

static __attribute__((noipa)) void inspect(void *block) { CHECK(intact(block, 0)); }

int main(void) {
  pthread_t threads[3];
  for (size_t i = 0; i < COUNT(threads); i++) threads[i] = start_thread(hold_blocks, 0);
  await(&ready, COUNT(threads));
  struct cell *list = sparse_list(NULL, 30000, 3);
  for (int round = 0; round < 5; round++) collect_checked();
  gc_pack();
  inspect(stamped(0));
  STORE(collected, 1);
  for (size_t i = 0; i < COUNT(threads); i++) join_thread(threads[i]);
  check_list(list, 30000);
  puts("all blocks are intact");
}
