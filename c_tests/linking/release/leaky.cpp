// The program of the saved reports and suppressions. With an argument, it waits for the end of its input.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

namespace shop {
struct Cart {
  virtual ~Cart() {}
  Cart *next = nullptr;
};
void make_ring() {
  Cart *first = new Cart;
  first->next = new Cart;
  first->next->next = first;
}
}  // namespace shop

static void *volatile sink;
static void copy_name() { sink = strdup("a lost name"); }
static void grow_buffer() { sink = realloc(calloc(1, 10), 3000); }
static void make_array() { sink = new int[25]; }

static void *work(void *) {
  shop::make_ring();
  copy_name();
  grow_buffer();
  make_array();
  sink = malloc(500);
  return nullptr;
}

int main(int argc, char **) {
  pthread_t thread;
  pthread_create(&thread, nullptr, work, nullptr);
  pthread_join(thread, nullptr);
  if (argc > 1 && puts("ready") && fflush(stdout) == 0) getchar();
}
