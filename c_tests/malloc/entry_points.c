// All entry points belong to one allocator, so that any block can be sized, resized and freed by any of them.
#include "manual.h"

static void *owner(const char *name) {
  Dl_info info;
  void *symbol = dlsym(RTLD_DEFAULT, name);
  return symbol && dladdr(symbol, &info) ? info.dli_fbase : NULL;
}

static void use(void *block, size_t size, const char *from) {
  CHECKF(address(block) && malloc_usable_size(block) >= size, "%s gave no block of %zu bytes", from, size);
  memset(block, 5, size);
  block = realloc(block, size + 50000);
  CHECKF(block && all_bytes(block, size, 5), "realloc lost a block from %s", from);
  free(block);
}

int main(void) {
  deadline(10);
  static const char *const names[] = {
      "free",           "calloc",        "realloc",        "aligned_alloc",   "malloc_usable_size", "memalign",
      "posix_memalign", "pvalloc",       "valloc",         "free_sized",      "free_aligned_sized", "__libc_malloc",
      "__libc_free",    "__libc_calloc", "__libc_realloc", "__libc_memalign", "__libc_valloc",      "__libc_pvalloc"};
  for (size_t i = 0; i < COUNT(names); i++)
    CHECKF(!owner(names[i]) || owner(names[i]) == owner("malloc"), "%s is not from malloc's library", names[i]);

  size_t page = page_size();
  use(pvalloc(1), page, "pvalloc");
  use(pvalloc(page + 1), 2 * page, "pvalloc");
  use(reallocarray(NULL, 10, 10), 100, "reallocarray");
  use(strdup("seven b"), 8, "strdup");
  use(realpath("/", NULL), 2, "realpath");
  char *text;
  size_t length;
  FILE *stream = open_memstream(&text, &length);
  for (int i = 0; i < 10000; i++) fputs("0123456789", stream);
  fclose(stream);
  use(text, length, "open_memstream");

  void *(*inner_malloc)(size_t) = (void *(*)(size_t))dlsym(RTLD_DEFAULT, "__libc_malloc");
  void (*inner_free)(void *) = (void (*)(void *))dlsym(RTLD_DEFAULT, "__libc_free");
  if (inner_malloc) use(inner_malloc(100), 100, "__libc_malloc");
  if (inner_free) inner_free(need(100));
  void (*sized)(void *, size_t) = (void (*)(void *, size_t))dlsym(RTLD_DEFAULT, "free_sized");
  void (*aligned)(void *, size_t, size_t) = (void (*)(void *, size_t, size_t))dlsym(RTLD_DEFAULT, "free_aligned_sized");
  if (sized) sized(NULL, 0), sized(realloc(need(1000), 600), 600);
  if (aligned) aligned(NULL, 64, 0), aligned(aligned_alloc(4096, 10), 4096, 10);
  return 0;
}
