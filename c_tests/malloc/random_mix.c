// Under a random mix of all calls across threads, no two blocks overlap and every usable byte belongs to its block.
#include "check.h"

static unsigned char *shared[2048];

static unsigned char *mark(unsigned char *block, size_t size, int byte) {
  CHECKF(address(block), "no block of %zu bytes", size);
  size_t usable = malloc_usable_size(block);
  CHECKF(usable >= size, "%zu usable bytes where %zu were asked for", usable, size);
  return memset(block, byte, usable);
}

static void *body(void *seed) {
  uint64_t state = (uintptr_t)seed;
  for (int i = 0; i < 60000; i++) {
    size_t size = random_size(&state, i % 200 ? 13 : 21);
    unsigned char **slot = &shared[next_random(&state) % COUNT(shared)];
    unsigned char *block = __atomic_exchange_n(slot, NULL, __ATOMIC_ACQ_REL);
    size_t usable = malloc_usable_size(block);
    int byte = block ? block[0] : 0;
    CHECKF(all_bytes(block, usable, byte), "a live block of %zu bytes was overwritten", usable);
    unsigned choice = next_random(&state) % 4;
    if (choice == 0) {
      block = realloc(block, size);
      CHECKF(block && all_bytes(block, size < usable ? size : usable, byte), "realloc lost usable bytes");
    } else {
      free(block);
      block = choice == 1 ? malloc(size) : choice == 2 ? calloc(size, 1) : memalign((size_t)16 << i % 10, size);
      CHECKF(choice != 2 || (block && all_bytes(block, size, 0)), "calloc(%zu, 1) is not zero", size);
    }
    free(__atomic_exchange_n(slot, mark(block, size, 1 + i % 255), __ATOMIC_ACQ_REL));
  }
  return NULL;
}

int main(void) {
  deadline(10);
  for (uintptr_t generation = 0; generation < 3; generation++) {
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT(threads); i++) threads[i] = start_thread(body, generation * 4 + i);
    for (size_t i = 0; i < COUNT(threads); i++) join_thread(threads[i]);
  }
  return 0;
}
