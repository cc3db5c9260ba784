// glibc's tuning and reporting functions come from this library and answer for its heap.
// flags: -Wno-deprecated-declarations
#include "manual.h"
#include "scenario.h"

static void *library_of(const char *name) {
  Dl_info info;
  void *symbol = dlsym(RTLD_DEFAULT, name);
  CHECKF(symbol && dladdr(symbol, &info), "%s is not exported", name);
  return info.dli_fbase;
}

SCENARIO(every_documented_name_is_exported) {
  static const char *const names[] = {"malloc",
                                      "free",
                                      "calloc",
                                      "realloc",
                                      "aligned_alloc",
                                      "posix_memalign",
                                      "memalign",
                                      "valloc",
                                      "pvalloc",
                                      "malloc_usable_size",
                                      "cfree",
                                      "free_sized",
                                      "free_aligned_sized",
                                      "malloc_trim",
                                      "mallopt",
                                      "mallinfo",
                                      "mallinfo2",
                                      "malloc_stats",
                                      "malloc_info",
#ifdef __GLIBC__
                                      "__libc_malloc",
                                      "__libc_free",
                                      "__libc_calloc",
                                      "__libc_realloc",
                                      "__libc_memalign",
                                      "__libc_valloc",
                                      "__libc_pvalloc",
                                      "__libc_mallinfo",
                                      "__libc_mallopt"
#endif
  };
  for (size_t i = 0; i < COUNT(names); i++)
    CHECKF(library_of(names[i]) == library_of("gc_alloc"), "%s is another library's", names[i]);
}

static size_t bytes_in_use(void) {
  struct mallinfo2 info = mallinfo2();
  CHECK(info.uordblks <= info.arena && info.fordblks <= info.arena);
  return info.uordblks + info.hblkhd;
}

SCENARIO(mallinfo_follows_allocation_and_free) {
  static char *blocks[8192];
  for (size_t size = KIB; size <= 8 * MIB; size *= 2) {
    size_t before = bytes_in_use(), count = 8 * MIB / size;
    for (size_t i = 0; i < count; i++) blocks[i] = need(size);
    size_t during = bytes_in_use();
    CHECKF(during >= before + 7 * MIB && during <= before + 12 * MIB, "8 MiB in blocks of %zu count as %zu", size,
           during - before);
    struct mallinfo old = mallinfo();
    CHECK((size_t)old.uordblks + (size_t)old.hblkhd == during);
    for (size_t i = 0; i < count; i++) free(blocks[i]);
    CHECK(bytes_in_use() <= before + MIB);
  }
}

SCENARIO(the_rarer_frees_free) {
  void (*old_free)(void *) = dlsym(RTLD_DEFAULT, "cfree");
  void (*sized)(void *, size_t) = dlsym(RTLD_DEFAULT, "free_sized");
  void (*aligned)(void *, size_t, size_t) = dlsym(RTLD_DEFAULT, "free_aligned_sized");
  CHECK(old_free && sized && aligned);
  size_t before = bytes_in_use();
  for (int i = 0; i < 5000; i++)
    old_free(need(1000)), sized(need(1000), 1000), aligned(aligned_alloc(256, 1024), 256, 1024);
  CHECK(bytes_in_use() <= before + MIB);
}

SCENARIO(mallopt_accepts_the_usual_settings) {
  CHECK(mallopt(M_TRIM_THRESHOLD, 1 << 20) == 1 && mallopt(M_MMAP_THRESHOLD, 1 << 20) == 1);
  CHECK(mallopt(M_ARENA_MAX, 1) == 1 && mallopt(M_TOP_PAD, 0) == 1 && mallopt(M_MMAP_MAX, 0) == 1);
  uint64_t state = 1;
  exercise(&state, 22);
}

static unsigned long largest_number_in(const char *text) {
  unsigned long largest = 0;
  while ((text = strpbrk(text, "0123456789"))) {
    unsigned long number = strtoul(text, (char **)&text, 10);
    if (number > largest && number < 1000 * MIB) largest = number;
  }
  return largest;
}

static void print_stats(void *unused UNUSED) {
  for (int i = 0; i < 20000; i++) need(1000);
  close(1);
  malloc_stats();
}

SCENARIO(malloc_stats_prints_to_standard_error) {
  const struct outcome *outcome = in_child(print_stats, NULL);
  CHECKF(outcome->status == 0 && largest_number_in(outcome->output) >= 20000 * 1000, "%s", outcome->output);
}

// This stream allocates as it grows, so malloc_info must not write under a lock.
SCENARIO(malloc_info_writes_xml) {
  for (int i = 0; i < 20000; i++) need(1000);
  char *text;
  size_t length;
  FILE *stream = open_memstream(&text, &length);
  for (int i = 0; i < 300; i++) CHECK(malloc_info(0, stream) == 0);
  CHECK(malloc_info(1, stream) != 0 && fclose(stream) == 0);
  CHECK(strstr(text, "<malloc version=") == text && count_of(text, "</malloc>") == 300);
  CHECK(largest_number_in(text) >= 20000 * 1000);
}
