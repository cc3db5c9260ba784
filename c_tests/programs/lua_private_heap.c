// Lua 5.4 runs on a private heap, survives collections and its limit, and an abandoned state is reclaimed.
// flags: -I/usr/include/lua5.4 -llua5.4
#include "collector.h"
#include <lauxlib.h>
#include <lualib.h>

static gc_heap *heap;
static lua_State *state;

static const char script[] =
    "local kept = {}\n"
    "local producer = coroutine.wrap(function()\n"
    "  for i = 1, math.maxinteger do coroutine.yield({name = 'item ' .. i, get = function() return i end}) end\n"
    "end)\n"
    "for i = 1, 50000 do\n"
    "  local item = producer()\n"
    "  if i % 10 == 0 then kept[#kept + 1] = item end\n"
    "  if i % 10000 == 0 then collect_and_pack() end\n"
    "end\n"
    "local ok, why = pcall(function()\n"
    "  local hog = {}\n"
    "  for i = 1, 100000 do hog[i] = string.rep('x', 1000) .. i end\n"
    "end)\n"
    "collectgarbage()\n"
    "assert(not ok and why == 'not enough memory', why)\n"
    "for i, item in ipairs(kept) do assert(item.name == 'item ' .. i * 10 and item.get() == i * 10) end\n"
    "assert(#kept == 5000)\n"
    "result = kept\n";

static void *allocate(void *context, void *block, size_t old_size, size_t size) {
  (void)old_size;
  if (block) return gc_realloc(block, size);
  return size ? gc_heap_alloc(context, GC_CONSERVATIVE, size) : NULL;
}

static void roots(gc_visitor *visitor, void *context) { gc_visit_range(visitor, context, sizeof(lua_State *)); }

static int collect_and_pack(lua_State *caller) {
  (void)caller;
  CHECK(must_audit(heap) == 0);  // Lua leaks nothing
  gc_heap_collect(heap);
  gc_heap_pack(heap);
  CHECK(gc_heap_stat(heap, GC_STAT_MOVED_BYTES) == 0 && gc_heap_verify(heap) == 0);
  return 0;
}

static void run(void) {
  CHECK(state = lua_newstate(allocate, heap));
  luaL_openlibs(state);
  lua_register(state, "collect_and_pack", collect_and_pack);
  if (luaL_dostring(state, script)) FAIL("%s", lua_tostring(state, -1));
  CHECK(gc_heap_stat(heap, GC_STAT_LIVE_BYTES) >= (uint64_t)lua_gc(state, LUA_GCCOUNT) * 1024);
}

int main(void) {
  CHECK(heap = gc_heap_new(16 << 20, roots, &state));
  run();
  lua_close(state);
  CHECK(gc_heap_stat(heap, GC_STAT_LIVE_BYTES) == 0);

  run();
  uint64_t live = gc_heap_stat(heap, GC_STAT_LIVE_BYTES);
  state = NULL;
  CHECK(gc_heap_collect(heap) > 0 && gc_heap_stat(heap, GC_STAT_LIVE_BYTES) <= live / 10);
  gc_heap_destroy(heap);
  return 0;
}
