// Leaks an object with a vtable, from a thread. Tests know its line numbers.
#include <pthread.h>

namespace shop {
struct Cart {
  virtual ~Cart() {}
  char items[32];
};

static void *open_cart(void *) { return new Cart; }
}  // namespace shop

int main() {
  pthread_t thread;
  return pthread_create(&thread, nullptr, shop::open_cart, nullptr) || pthread_join(thread, nullptr);
}
