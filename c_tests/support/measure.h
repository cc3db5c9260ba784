// What the kernel says about this process. Nothing here allocates.
#pragma once
#include "check.h"

static inline const char *read_text(const char *path, char *text, size_t room) {
  int fd = open(path, O_RDONLY);
  CHECKF(fd >= 0, "cannot open %s", path);
  ssize_t got = read(fd, text, room - 1);
  close(fd);
  text[got > 0 ? got : 0] = 0;
  return text;
}

// A number from the process's status file, or -1 if the kernel has no such line.
static inline long status_field(const char *name) {
  char text[4096];
  const char *at = strstr(read_text("/proc/self/status", text, sizeof text), name);
  return at ? strtol(at + strlen(name), NULL, 10) : -1;
}

static inline long rss_kib(void) {
  char text[128];
  const char *second = strchr(read_text("/proc/self/statm", text, sizeof text), ' ');
  return strtol(second, NULL, 10) * (long)(page_size() / 1024);
}

static inline long rss_mib(void) { return rss_kib() / 1024; }
static inline long peak_mib(void) { return status_field("VmHWM:") / 1024; }

// How many bytes of the system pages that lie wholly in a range are resident. What is not mapped is not.
static inline size_t resident_in(uintptr_t start, size_t size) {
  size_t page = page_size(), bytes = 0;
  unsigned char flags;
  for (uintptr_t at = (start + page - 1) & -page; at + page <= start + size; at += page)
    if (mincore((void *)at, page, &flags) == 0 && flags & 1) bytes += page;
  return bytes;
}

// A bound that really counts system pages, given for those of 4 KiB.
static inline long by_system_page(long bound) { return bound * (long)(page_size() / 4096); }

// Fails if a measure is over its bound. With SHOW_MEASURES set it is printed either way.
// Under an emulator the measures would be of the emulator.
static inline void at_most(const char *what, long measured, long bound) {
  CHECKF(measured <= bound || getenv("TEST_EMULATOR"), "%s: %ld, bound %ld", what, measured, bound);
  if (getenv("SHOW_MEASURES")) fprintf(stderr, "%s: %ld, bound %ld\n", what, measured, bound);
}
