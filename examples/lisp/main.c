/* The command line, and the loop over a program's top-level forms. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "lisp.h"

/* Often enough that the heap grows by well under a megabyte between two safepoints. */
enum { STEPS_PER_SAFEPOINT = 4096 };
enum { DEFAULT_LIMIT_MIB = 256, MAX_LIMIT_MIB = 4096 };

static const struct machine idle = {true, NIL, NIL, NIL};

static void read_next(struct lisp *lisp) {
  struct source rest = lisp->source;
  value form = read_form(lisp, &rest, 0);
  lisp->machine = (struct machine){false, form, NIL, NIL};
  lisp->source = rest;
}

static bool run_machine(struct lisp *lisp) {
  for (unsigned steps = 1; !lisp->machine.returning || lisp->machine.frames != NIL; steps++) {
    if (!perform(lisp, step)) return false;
    if (steps % STEPS_PER_SAFEPOINT == 0) gc_heap_safepoint(lisp->heap);
  }
  return true;
}

enum form_result { EVALUATED, RUN_ERROR, SYNTAX_ERROR };

static enum form_result read_and_evaluate(struct lisp *lisp) {
  if (gc_heap_enter(lisp->heap) != 0) {
    perror("lisp: gc_heap_enter");
    exit(2);
  }
  enum form_result result = !perform(lisp, read_next) ? SYNTAX_ERROR : run_machine(lisp) ? EVALUATED : RUN_ERROR;
  lisp->machine = idle;
  gc_heap_leave(lisp->heap, visit_roots, lisp);
  gc_heap_safepoint(lisp->heap);
  return result;
}

/* Goes on after a form that fails, but not after one that cannot be read: nothing says where the next one starts. */
static bool run_program(struct lisp *lisp, const char *path) {
  bool clean = true;
  while (skip_blanks(&lisp->source)) {
    int line = lisp->source.line;
    enum form_result result = read_and_evaluate(lisp);
    if (result == EVALUATED) continue;
    fflush(stdout);
    fprintf(stderr, "%s:%d: %s\n", path, line, lisp->message);
    if (result == SYNTAX_ERROR) return false;
    clean = false;
  }
  return clean;
}

/* Returns the file's text with a NUL after it, or NULL with errno set. */
static char *read_file(const char *path, size_t *length) {
  FILE *file = fopen(path, "r");
  if (!file) return NULL;
  char *text = NULL, chunk[4096];
  FILE *copy = open_memstream(&text, length);
  bool copied = copy != NULL;
  for (size_t count; copied && (count = fread(chunk, 1, sizeof chunk, file)) > 0;)
    copied = fwrite(chunk, 1, count, copy) == count;
  copied = copied && !ferror(file);
  int error = errno;
  if (copy) fclose(copy);
  fclose(file);
  if (copied) return text;
  free(text);
  errno = error;
  return NULL;
}

static void print_statistics(const gc_heap *heap) {
  fprintf(stderr, "%" PRIu64 " collections, %" PRIu64 " packs, %" PRIu64 " KiB live, %" PRIu64 " KiB committed\n",
          gc_heap_stat(heap, GC_STAT_COLLECTIONS), gc_heap_stat(heap, GC_STAT_PACKS),
          gc_heap_stat(heap, GC_STAT_LIVE_BYTES) / 1024, gc_heap_stat(heap, GC_STAT_COMMITTED_BYTES) / 1024);
}

struct options {
  const char *path;
  long limit_mib;
  bool statistics;
};

static bool parse_options(char **arguments, struct options *options) {
  for (char *argument, *end; (argument = *arguments++);) {
    if (strcmp(argument, "--stats") == 0) {
      options->statistics = true;
    } else if (strcmp(argument, "--limit") == 0 && *arguments) {
      options->limit_mib = strtol(*arguments++, &end, 10);
      if (*end || options->limit_mib < 1 || options->limit_mib > MAX_LIMIT_MIB) return false;
    } else if (argument[0] != '-' && !options->path) {
      options->path = argument;
    } else {
      return false;
    }
  }
  return options->path != NULL;
}

int main(int argc, char **argv) {
  struct options options = {.limit_mib = DEFAULT_LIMIT_MIB};
  if (argc < 2 || !parse_options(argv + 1, &options)) {
    fprintf(stderr, "usage: lisp [--limit MIB] [--stats] FILE\nThe limit is from 1 to %d, by default %d.\n",
            MAX_LIMIT_MIB, DEFAULT_LIMIT_MIB);
    return 2;
  }
  size_t length;
  char *text = read_file(options.path, &length);
  if (!text) {
    fprintf(stderr, "lisp: %s: %s\n", options.path, strerror(errno));
    return 2;
  }
  struct lisp lisp = {.machine = idle, .source = {text, text + length, 1}};
  if (!open_heap(&lisp, (size_t)options.limit_mib << 20) || !perform(&lisp, define_special_forms) ||
      !perform(&lisp, define_primitives)) {
    fprintf(stderr, "lisp: cannot make a heap of %ld MiB: %s\n", options.limit_mib, strerror(errno));
    return 2;
  }

  bool clean = run_program(&lisp, options.path);
  fflush(stdout);
  if (options.statistics) print_statistics(lisp.heap);
  close_heap(&lisp);
  free(text);
  return clean ? 0 : 1;
}
