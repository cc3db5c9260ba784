// For a key above 31, pthread_setspecific calls calloc. That may be a thread's first allocation, at which the library
// must not set a key of its own in the same table.
// expect: direct=0/0 indirect=0/0
#include "leaks.h"

static pthread_key_t keys[40];

static void *set_last_key(void *argument) {
  CHECK(pthread_setspecific(keys[COUNT(keys) - 1], keys) == 0);
  return argument;
}

// Before any constructor, and so before the library can have a key.
static void make_keys(void) {
  for (size_t i = 0; i < COUNT(keys); i++) CHECK(pthread_key_create(&keys[i], NULL) == 0);
}
__attribute__((section(FIRST_OF_ALL), used)) static void (*const first)(void) = make_keys;

int main(void) {
  for (int i = 0; i < 20; i++) join_thread(start_thread(set_last_key, 0));
}
