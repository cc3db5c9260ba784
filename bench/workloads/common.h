/* What every C workload shares. A workload prints a checksum on standard output, which must be the same under every
 * contestant, and name=value figures on standard error. Include this, or a header that includes it, first. */
#ifndef WORKLOAD_COMMON_H
#define WORKLOAD_COMMON_H
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CHECK(condition) \
  ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: FAILED: %s\n", __FILE__, __LINE__, #condition), abort()))

static inline void *must(void *block) {
  CHECK(block != NULL);
  return block;
}

/* A required argument, as a positive number. */
static inline long number_argument(int argc, char **argv, int index) {
  CHECK(index < argc && atol(argv[index]) > 0);
  return atol(argv[index]);
}

static inline uint64_t now_ns(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return (uint64_t)t.tv_sec * 1000000000u + (uint64_t)t.tv_nsec;
}

static inline double ms_since(uint64_t start_ns) { return (now_ns() - start_ns) / 1e6; }

/* A field of /proc/self/status, such as "VmRSS:". */
static inline double status_mib(const char *field) {
  FILE *file = (FILE *)must(fopen("/proc/self/status", "r"));
  char line[256];
  double kib = 0;
  while (fgets(line, sizeof line, file))
    if (strncmp(line, field, strlen(field)) == 0) kib = atof(line + strlen(field));
  fclose(file);
  return kib / 1024;
}

static inline void figure(const char *name, double value) { fprintf(stderr, "%s=%.4f\n", name, value); }
#endif
