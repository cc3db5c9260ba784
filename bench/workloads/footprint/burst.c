/* A service loads a batch of 160 MiB, drops it and sleeps. The argument is how many blocks in 1,000 outlive the batch,
 * as interned names and log records do. */
#include "footprint.h"

int main(int argc, char **argv) {
  enum { PARTS = 20, PART_BYTES = 8 << 20 };
  uint32_t survivors = argc > 1 ? atoi(argv[1]) : 0;
  uint64_t state = 1, sum = 0;
  struct item *parts[PARTS] = {0}, *kept = NULL;
  for (int part = 0; part < PARTS; part++) {
    for (size_t bytes = 0; bytes < PART_BYTES;) {
      uint32_t size = usual_size(&state);
      if (below(&state, 1000) < survivors)
        kept = push_item(kept, size, &state);
      else
        parts[part] = push_item(parts[part], size, &state);
      bytes += size;
    }
    end_step(resident_mib());
  }
  for (int part = 0; part < PARTS; part++) sum += drop_items(parts[part]);
  end_step(resident_mib());
  idle_and_report();
  return finish("burst", sum + drop_items(kept));
}
