/* The command line of the three hosts: runs a script in any number of instances, on any number of threads. */
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "host.h"

enum { MAX_LIMIT_MIB = 1 << 20, MAX_THREADS = 1024 };

static struct script script;
static long limit_mib = 256, fuel, instances = 1, threads = 1;
static bool statistics;
static atomic_long started, failed;

static bool run_with_fuel(struct instance *instance) {
  if (setjmp(instance->out_of_fuel) == 0) return run_script(instance, &script);
  fprintf(stderr, "%s: dropped after %ld steps\n", script.path, fuel);
  return false;
}

static bool run_instance(void) {
  struct instance instance = {.heap = gc_heap_new((size_t)limit_mib << 20, NULL, NULL), .fuel = fuel};
  if (!instance.heap) err(2, "cannot make a heap");
  bool succeeded = run_with_fuel(&instance);
  if (statistics) {
    fprintf(stderr, "%" PRIu64 " KiB live, %" PRIu64 " KiB idle, %" PRIu64 " KiB committed\n",
            gc_heap_stat(instance.heap, GC_STAT_LIVE_BYTES) / 1024,
            gc_heap_stat(instance.heap, GC_STAT_IDLE_BYTES) / 1024,
            gc_heap_stat(instance.heap, GC_STAT_COMMITTED_BYTES) / 1024);
  }
  gc_heap_destroy(instance.heap);
  return succeeded;
}

static void *work(void *unused) {
  while (started++ < instances) failed += !run_instance();
  return unused;
}

static void read_script(const char *path) {
  FILE *file = fopen(path, "r"), *copy = open_memstream(&script.text, &script.length);
  if (!file || !copy) err(2, "%s", path);
  for (int byte; (byte = getc(file)) != EOF;)
    if (putc(byte, copy) == EOF) err(2, "%s", path);
  if (ferror(file) || fclose(copy) != 0) err(2, "%s", path);
  fclose(file);
  script.path = path;
}

static long number(const char *option, long most) {
  char *end;
  long value = strtol(optarg, &end, 10);
  if (*end || value < 1 || value > most) errx(2, "%s takes a number from 1 to %ld", option, most);
  return value;
}

static void parse_arguments(int argc, char **argv) {
  static const char usage[] = "usage: [--limit MIB] [--fuel STEPS] [--instances N] [--threads N] [--stats] FILE";
  static const struct option options[] = {
      {"limit", required_argument, NULL, 'l'},     {"fuel", required_argument, NULL, 'f'},
      {"instances", required_argument, NULL, 'i'}, {"threads", required_argument, NULL, 't'},
      {"stats", no_argument, NULL, 's'},           {0}};
  for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
    switch (option) {
      case 'l': limit_mib = number("--limit", MAX_LIMIT_MIB); break;
      case 'f': fuel = number("--fuel", LONG_MAX / 2); break;
      case 'i': instances = number("--instances", INT_MAX); break;
      case 't': threads = number("--threads", MAX_THREADS); break;
      case 's': statistics = true; break;
      default: errx(2, usage);
    }
  }
  if (optind != argc - 1) errx(2, usage);
  read_script(argv[optind]);
}

int main(int argc, char **argv) {
  parse_arguments(argc, argv);
  pthread_t workers[MAX_THREADS];
  for (long i = 0; i < threads; i++)
    if ((errno = pthread_create(&workers[i], NULL, work, NULL))) err(2, "cannot start a thread");
  for (long i = 0; i < threads; i++) pthread_join(workers[i], NULL);
  free(script.text);
  return failed ? 1 : 0;
}
