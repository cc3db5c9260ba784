/* A program that changes its favourite size. Each phase fills 64 MiB with one size and frees 90% of it at random. The
 * figure is resident memory: the peak, and what standard error shows after the last phase and after freeing all. */
#include "malloc_workload.h"
#include <unistd.h>

struct block {
  struct block *next;
  uint64_t value;
};

static long resident_mib(void) {
  long total = 0, resident = 0;
  FILE *file = fopen("/proc/self/statm", "r");
  if (!file) return -1;
  if (fscanf(file, "%ld %ld", &total, &resident) != 2) resident = 0;
  fclose(file);
  return resident * sysconf(_SC_PAGESIZE) >> 20;
}

int main(int argc, char **argv) {
  static const size_t sizes[] = {48, 192, 32, 1024, 80, 400};
  size_t bytes = scaled(argc, argv, 64 << 20), live = 0;
  uint64_t state = 6, sum = 0;
  struct block *kept = NULL;
  for (size_t phase = 0; phase < sizeof sizes / sizeof *sizes; phase++) {
    size_t size = sizes[phase];
    struct block *fresh = NULL;
    for (size_t i = 0; i < bytes / size; i++) {
      struct block *block = memset(must(malloc(size)), 1, size);
      *block = (struct block){fresh, i};
      fresh = block;
    }
    for (struct block *next; fresh; fresh = next) {
      next = fresh->next;
      if (below(&state, 10)) {
        free(fresh);
      } else {
        fresh->next = kept;
        kept = fresh;
        live += size;
      }
    }
  }
  long after_phases = resident_mib();
  for (struct block *next; kept; kept = next) {
    next = kept->next;
    sum = mix(sum, kept->value);
    free(kept);
  }
  fprintf(stderr, "live %zu MiB, resident %ld MiB, after freeing all %ld MiB\n", live >> 20, after_phases,
          resident_mib());
  return finish("phase", sum);
}
