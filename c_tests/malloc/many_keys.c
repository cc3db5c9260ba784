// Threads whose first allocation is inside pthread_setspecific, for a key above 31, leave nothing behind.
#include "check.h"

static pthread_key_t keys[40];

static void *set_last_key(void *argument) {
  CHECK(pthread_setspecific(keys[COUNT(keys) - 1], keys) == 0);
  return argument;
}

int main(void) {
  for (size_t i = 0; i < COUNT(keys); i++) CHECK(pthread_key_create(&keys[i], NULL) == 0);
  join_thread(start_thread(set_last_key, 0));
  size_t before = mallinfo2().uordblks;
  for (int i = 0; i < 200; i++) join_thread(start_thread(set_last_key, 0));
  CHECKF(mallinfo2().uordblks == before, "%zu bytes were lost", mallinfo2().uordblks - before);
}
