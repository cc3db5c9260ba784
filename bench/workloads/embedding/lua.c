// Runs a Lua script with its memory in a private heap, or with PEER_MALLOC on the process's malloc. Both close the
// state object by object, although a private heap could simply be destroyed.
#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>

#ifdef PEER_MALLOC
static lua_State *new_state(void) { return luaL_newstate(); }
#else
#include <hunkgc.h>

static void *allocate(void *heap, void *block, size_t old_size, size_t size) {
  (void)old_size;
  if (size == 0) {
    gc_free(block);
    return NULL;
  }
  return block ? gc_realloc(block, size) : gc_heap_alloc(heap, GC_LEAF, size);
}

static lua_State *new_state(void) {
  gc_heap *heap = gc_heap_new(0, NULL, NULL);
  return heap ? lua_newstate(allocate, heap) : NULL;
}
#endif

int main(int argc, char **argv) {
  lua_State *lua = new_state();
  if (!lua || argc != 2) return 2;
  luaL_openlibs(lua);
  if (luaL_dofile(lua, argv[1])) {
    fprintf(stderr, "%s\n", lua_tostring(lua, -1));
    return 1;
  }
  lua_close(lua);
  return 0;
}
