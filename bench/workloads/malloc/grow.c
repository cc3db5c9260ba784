/* Growth by realloc: many strings extended to their exact length, several vectors grown by half, and one buffer
 * extended in 64 KiB steps to 32 MiB. */
#include "malloc_workload.h"

static uint64_t grow_strings(uint64_t *state, uint64_t sum) {
  enum { STRINGS = 1000 };
  static char *text[STRINGS];
  static size_t length[STRINGS];
  for (int step = 0; step < 800000; step++) {
    uint32_t i = below(state, STRINGS), added = 1 + below(state, 24);
    text[i] = must(realloc(text[i], length[i] + added));
    memset(text[i] + length[i], 'a' + step % 26, added);
    length[i] += added;
    if (length[i] > 40 + i * 2) {
      sum = mix(sum, text[i][0] + text[i][length[i] / 2]);
      free(text[i]);
      text[i] = NULL;
      length[i] = 0;
    }
  }
  return sum;
}

static uint64_t grow_vectors(uint64_t *state, uint64_t sum) {
  enum { VECTORS = 8 };
  for (int repeat = 0; repeat < 20; repeat++) {
    uint64_t *items[VECTORS] = {0};
    size_t target = log_size(state, 64, 11), length = 0;
    while (length < target) {
      size_t capacity = length + length / 2 + 4;
      for (int i = 0; i < VECTORS; i++) {
        items[i] = must(realloc(items[i], capacity * sizeof **items));
        for (size_t j = length; j < capacity; j++) items[i][j] = j + i;
      }
      length = capacity;
    }
    for (int i = 0; i < VECTORS; i++) {
      sum = mix(sum, items[i][length / 3]);
      free(items[i]);
    }
  }
  return sum;
}

static uint64_t grow_buffer(uint64_t sum) {
  enum { STEP = 64 << 10, STEPS = 512 };
  unsigned char *buffer = NULL;
  for (size_t i = 0; i < STEPS; i++) {
    buffer = must(realloc(buffer, (i + 1) * STEP));
    memset(buffer + i * STEP, (int)i, STEP);
  }
  for (size_t i = 0; i < STEPS; i++) sum = mix(sum, buffer[i * STEP]);
  free(buffer);
  return sum;
}

int main(int argc, char **argv) {
  long rounds = scaled(argc, argv, 6);
  uint64_t state = 5, sum = 0;
  for (long round = 0; round < rounds; round++) sum = grow_buffer(grow_vectors(&state, grow_strings(&state, sum)));
  return finish("grow", sum);
}
