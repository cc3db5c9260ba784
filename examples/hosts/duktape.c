/* Duktape in a private heap. At the limit Duktape collects, tries again, and then throws an Error. */
#include <duktape.h>
#include <stdio.h>

#include "host.h"

/* In a full heap each collection would win room for about one more object, and Duktape would crawl on for minutes. So
   once a small block has been refused, all are, until a fair amount has been freed. */
enum { SMALL_BYTES = 512, HEADROOM_BYTES = 64 << 10 };

struct host {
  struct instance *instance;
  long bytes_to_free;
  bool started;
  jmp_buf cannot_start; /* Duktape overflows the stack if it is refused memory while it starts */
};

static void *resize(void *context, void *block, duk_size_t size) {
  struct host *host = context;
  if (host->bytes_to_free > 0 && block && size == 0) host->bytes_to_free -= gc_size(block);
  if (host->bytes_to_free > 0 && !block) {
    spend_fuel(host->instance);
    return NULL;
  }
  void *result = reallocate(host->instance, block, size);
  if (!result && size > 0 && !host->started) longjmp(host->cannot_start, 1);
  if (!result && size > 0 && size <= SMALL_BYTES) host->bytes_to_free = HEADROOM_BYTES;
  return result;
}

static void *allocate(void *host, duk_size_t size) { return resize(host, NULL, size); }
static void release(void *host, void *block) {
  if (block) resize(host, block, 0);
}

static duk_ret_t print(duk_context *duk) {
  duk_push_string(duk, " ");
  duk_insert(duk, 0);
  duk_join(duk, duk_get_top(duk) - 1);
  puts(duk_get_string(duk, -1));
  return 0;
}

/* All of this can meet the limit, so all of it runs in a protected call. */
static duk_ret_t run_protected(duk_context *duk, void *argument) {
  const struct script *script = argument;
  duk_push_c_function(duk, print, DUK_VARARGS);
  duk_put_global_string(duk, "print");
  duk_push_string(duk, script->path);
  duk_compile_lstring_filename(duk, 0, script->text, script->length);
  duk_call(duk, 0);
  return 0;
}

static duk_context *start(struct host *host) {
  if (setjmp(host->cannot_start)) return NULL;
  duk_context *duk = duk_create_heap(allocate, resize, release, host, NULL);
  host->started = true;
  return duk;
}

bool run_script(struct instance *instance, const struct script *script) {
  struct host host = {.instance = instance};
  duk_context *duk = start(&host);
  if (duk && duk_safe_call(duk, run_protected, (void *)script, 0, 1) == DUK_EXEC_SUCCESS) return true;
  fprintf(stderr, "%s: %s\n", script->path, duk ? duk_safe_to_string(duk, -1) : "out of memory");
  return false;
}
