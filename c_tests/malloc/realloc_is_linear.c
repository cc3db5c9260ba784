// Growing a block in small steps moves a bounded multiple of its final size, even with neighbours in the way.
#include "manual.h"
#include "measure.h"
#include "scenario.h"

// A block this large may change its address by remapping, which costs a page table entry for each page.
static size_t cost_of_moving(size_t size) { return size >= 32 * MIB ? size / 16 : size; }

static void grow_in_turn(int count, size_t step, size_t final_size, int with_obstacles) {
  char *blocks[8] = {0};
  size_t moved = 0;
  for (size_t size = 0; size < final_size; size += step)
    for (int i = 0; i < count; i++) {
      uintptr_t old = address(blocks[i]);
      CHECK(blocks[i] = realloc(blocks[i], size + step));
      blocks[i][size] = (char)(size / step + i);
      if (address(blocks[i]) == old) continue;
      moved += cost_of_moving(size);
      at_most("bytes moved for each final byte", moved / (count * final_size), 16);
      if (with_obstacles) need(size + step);
    }
  for (int i = 0; i < count; i++) {
    for (size_t size = 0; size < final_size; size += step) CHECK(blocks[i][size] == (char)(size / step + i));
    free(blocks[i]);
  }
}

SCENARIO(by_one_byte) { grow_in_turn(1, 1, 2 * MIB, 0); }
SCENARIO(by_one_byte_past_obstacles) { grow_in_turn(1, 1, 2 * MIB, 1); }
SCENARIO(eight_blocks_in_turn) { grow_in_turn(8, 100, 8 * MIB, 0); }
SCENARIO(two_huge_blocks_past_obstacles) { grow_in_turn(2, 16 * KIB, 128 * MIB, 1); }

SCENARIO(shrinking_in_steps_keeps_the_front) {
  size_t moved = 0;
  char *block = filled(16 * MIB, 5);
  for (size_t size = 16 * MIB; size > 64; size -= 64) {
    uintptr_t old = address(block);
    CHECK((block = realloc(block, size)) && block[0] == 5 && block[size - 1] == 5);
    if (address(block) != old) moved += size;
  }
  at_most("bytes moved for each first byte", moved / (16 * MIB), 16);
}

// Each move by mremap can split a mapping, and the kernel allows only so many.
SCENARIO(huge_moves_leave_few_mappings) {
  static char maps[1 << 20];
  char *blocks[6] = {0};
  uint64_t state = 1;
  for (int i = 0; i < 3000; i++) {
    char **slot = &blocks[next_random(&state) % COUNT(blocks)];
    int fresh = !*slot;
    CHECK((*slot = realloc(*slot, (1 + next_random(&state) % 100) * MIB)) &&
          (fresh || (*slot)[MIB - 1] == slot - blocks));
    (*slot)[MIB - 1] = (char)(slot - blocks);
  }
  FILE *file = fopen("/proc/self/maps", "r");
  CHECK(file && fread(maps, 1, sizeof maps - 1, file) > 0);
  at_most("mappings", count_of(maps, "\n"), 2000);
}
