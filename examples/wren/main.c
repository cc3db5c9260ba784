/* Runs a Wren script: wren SCRIPT [SCALE]. It uses only Wren's public interface, so the original and both ports share
 * it. A script may import the files beside it, and the module "host" below. */
#define _GNU_SOURCE
#include <err.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sysexits.h>
#include <unistd.h>
#include <wren.h>

static const char host_module[] =
    "class Host {\n"
    "  foreign static scale\n"          /* The command's second argument, or 1. */
    "  foreign static resident(name)\n" /* Prints name=MiB on standard error. */
    "  foreign static afterwards(fn)\n" /* Has fn called with 0, 1, ... after the script, until it returns false. */
    "}\n"
    "foreign class Resource {\n"
    "  construct new(number) {}\n"
    "  foreign number\n"
    "}\n";

static const char *folder;
static double scale = 1;
static WrenHandle *afterwards;
static long opened, closed;

/* Like many a C library's structure, it cannot be moved. */
struct resource {
  struct resource *self;
  double number;
};

static void open_resource(WrenVM *vm) {
  double number = wrenGetSlotType(vm, 1) == WREN_TYPE_NUM ? wrenGetSlotDouble(vm, 1) : 0;
  struct resource *resource = wrenSetSlotNewForeign(vm, 0, 0, sizeof *resource);
  *resource = (struct resource){resource, number};
  opened++;
}

static struct resource *intact(struct resource *resource) {
  if (resource->self != resource) errx(EX_SOFTWARE, "a resource has moved, or was closed already");
  return resource;
}

static void close_resource(void *resource) {
  intact(resource)->self = NULL;
  closed++;
}

__attribute__((destructor)) static void report_resources(void) {
  if (opened) printf("%ld of %ld resources were closed\n", closed, opened);
}

static void get_number(WrenVM *vm) { wrenSetSlotDouble(vm, 0, intact(wrenGetSlotForeign(vm, 0))->number); }

static void get_scale(WrenVM *vm) { wrenSetSlotDouble(vm, 0, scale); }

static void print_resident(WrenVM *vm) {
  const char *name = wrenGetSlotType(vm, 1) == WREN_TYPE_STRING ? wrenGetSlotString(vm, 1) : "resident";
  FILE *file = fopen("/proc/self/statm", "r");
  double pages;
  if (!file || fscanf(file, "%*f %lf", &pages) != 1) err(EX_OSFILE, "/proc/self/statm");
  fclose(file);
  fprintf(stderr, "%s=%.1f\n", name, pages * getpagesize() / (1 << 20));
}

static void set_afterwards(WrenVM *vm) {
  if (afterwards) wrenReleaseHandle(vm, afterwards);
  afterwards = wrenGetSlotHandle(vm, 1);
}

static WrenForeignMethodFn bind_method(WrenVM *, const char *module, const char *, bool, const char *signature) {
  if (strcmp(module, "host") != 0) return NULL;
  if (strcmp(signature, "scale") == 0) return get_scale;
  if (strcmp(signature, "resident(_)") == 0) return print_resident;
  return strcmp(signature, "number") == 0 ? get_number : set_afterwards;
}

static WrenForeignClassMethods bind_class(WrenVM *, const char *module, const char *) {
  if (strcmp(module, "host") != 0) return (WrenForeignClassMethods){0};
  return (WrenForeignClassMethods){open_resource, close_resource};
}

/* Returns text to free, or NULL. */
static char *read_text(const char *path) {
  FILE *file = fopen(path, "r");
  if (!file) return NULL;
  char *text = NULL;
  size_t size = 0;
  if (getdelim(&text, &size, '\0', file) < 0) {
    free(text);
    text = ferror(file) ? NULL : strdup("");
  }
  fclose(file);
  return text;
}

static void free_module(WrenVM *, const char *, WrenLoadModuleResult module) { free((char *)module.source); }

static WrenLoadModuleResult load_module(WrenVM *, const char *name) {
  if (strcmp(name, "host") == 0) return (WrenLoadModuleResult){.source = host_module};
  char *path;
  if (asprintf(&path, "%s/%s.wren", folder, name) < 0) err(EX_OSERR, "%s", name);
  WrenLoadModuleResult module = {.source = read_text(path), .onComplete = free_module};
  free(path);
  return module;
}

static void print_text(WrenVM *, const char *text) { fputs(text, stdout); }

static void print_error(WrenVM *, WrenErrorType, const char *module, int line, const char *message) {
  fflush(stdout);
  if (module) fprintf(stderr, "%s:%d: ", module, line);
  fprintf(stderr, "%s\n", message);
}

static WrenInterpretResult call_afterwards(WrenVM *vm) {
  WrenHandle *call = wrenMakeCallHandle(vm, "call(_)");
  WrenInterpretResult result;
  int round = 0;
  do {
    wrenEnsureSlots(vm, 2);
    wrenSetSlotHandle(vm, 0, afterwards);
    wrenSetSlotDouble(vm, 1, round++);
    result = wrenCall(vm, call);
  } while (result == WREN_RESULT_SUCCESS && wrenGetSlotCount(vm) > 0 && wrenGetSlotType(vm, 0) == WREN_TYPE_BOOL &&
           wrenGetSlotBool(vm, 0));
  wrenReleaseHandle(vm, call);
  return result;
}

int main(int argc, char **argv) {
  char *end = "";
  if (argc == 3) scale = strtod(argv[2], &end);
  if (argc < 2 || argc > 3 || *end || !(scale > 0)) errx(EX_USAGE, "give a script, and perhaps a scale above 0");
  char *source = read_text(argv[1]);
  if (!source) err(EX_NOINPUT, "%s", argv[1]);
  folder = dirname(argv[1]);

  WrenConfiguration configuration;
  wrenInitConfiguration(&configuration);
  configuration.loadModuleFn = load_module;
  configuration.bindForeignMethodFn = bind_method;
  configuration.bindForeignClassFn = bind_class;
  configuration.writeFn = print_text;
  configuration.errorFn = print_error;
  WrenVM *vm = wrenNewVM(&configuration);
  WrenInterpretResult result = wrenInterpret(vm, "main", source);
  if (result == WREN_RESULT_SUCCESS && afterwards) result = call_afterwards(vm);
  if (afterwards) wrenReleaseHandle(vm, afterwards);
  wrenFreeVM(vm);
  free(source);
  return result == WREN_RESULT_SUCCESS ? 0 : 1;
}
