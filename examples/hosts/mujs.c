/* MuJS in a private heap. At the limit MuJS throws "out of memory" at once: the script frees memory by calling gc(). */
#include <mujs.h>
#include <stdio.h>

#include "host.h"

/* MuJS allocates in order to enter a catch clause. So some pages are set aside, and given up when the heap is full. */
enum { RESERVE_BYTES = 320 << 10 };

struct host {
  struct instance *instance;
  void *reserve;
};

static void *allocate(void *context, void *block, int size) {
  struct host *host = context;
  void *result = reallocate(host->instance, block, size);
  if (!result && size) host->reserve = reallocate(host->instance, host->reserve, 0);
  return result;
}

static void keep_reserve(struct host *host) {
  if (!host->reserve) host->reserve = reallocate(host->instance, NULL, RESERVE_BYTES);
}

static void collect(js_State *js) {
  js_gc(js, false);
  keep_reserve(js_getcontext(js));
  js_pushundefined(js);
}

static void print(js_State *js) {
  int count = js_gettop(js);
  js_pushliteral(js, "");
  for (int i = 1; i < count; i++) {
    js_pushliteral(js, i > 1 ? " " : "");
    js_concat(js);
    js_copy(js, i);
    js_concat(js);
  }
  puts(js_tostring(js, -1));
  js_pushundefined(js);
}

static bool run_protected(js_State *js, const struct script *script) {
  if (js_try(js)) return false;
  js_newcfunction(js, print, "print", 0);
  js_setglobal(js, "print");
  js_newcfunction(js, collect, "gc", 0);
  js_setglobal(js, "gc");
  keep_reserve(js_getcontext(js));
  js_loadstring(js, script->path, script->text);
  js_pushundefined(js);
  js_call(js, 0);
  js_endtry(js);
  return true;
}

bool run_script(struct instance *instance, const struct script *script) {
  struct host host = {instance, NULL};
  js_State *js = js_newstate(allocate, &host, 0);
  if (js) js_setcontext(js, &host);
  if (js && run_protected(js, script)) return true;
  fprintf(stderr, "%s: %s\n", script->path, js ? js_trystring(js, -1, "out of memory") : "out of memory");
  return false;
}
