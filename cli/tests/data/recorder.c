// Preloaded into a test program, prints its real allocation stacks and modules, from which tests make findings.
#define _GNU_SOURCE
#include <execinfo.h>
#include <link.h>
#include <stdio.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t);

static int recording;

static inline __attribute__((always_inline)) void record(const char *allocator, size_t size) {
  if (!recording) return;
  recording = 0;
  void *returns[64];
  int count = backtrace(returns, 64);
  printf("stack %s %zx", allocator, size);
  for (int i = 1; i < count; i++) printf(" %zx", (size_t)returns[i]);
  puts("");
  recording = 1;
}

void *malloc(size_t size) {
  record("malloc", size);
  return __libc_malloc(size);
}

void *calloc(size_t count, size_t size) {
  record("calloc", count * size);
  return __libc_calloc(count, size);
}

static int print_module(struct dl_phdr_info *info, size_t size, void *unused) {
  size_t end = 0;
  for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum; segment++)
    if (segment->p_type == PT_LOAD) end = segment->p_vaddr + segment->p_memsz;
  printf("module %s %zx %zx\n", *info->dlpi_name ? info->dlpi_name : "-", info->dlpi_addr, info->dlpi_addr + end);
  return 0;
}

__attribute__((constructor)) static void start(void) {
  dl_iterate_phdr(print_module, NULL);
  recording = 1;
}
