/* Lua 5.4 in a private heap. At the limit Lua collects, tries again, and then raises "not enough memory". */
#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>

#include "host.h"

enum { INSTRUCTIONS_PER_STEP = 100 };

static void *allocate(void *instance, void *block, size_t old_size, size_t size) {
  (void)old_size;
  return reallocate(instance, block, size);
}

/* Stops a loop that allocates nothing. */
static void count_instructions(lua_State *lua, lua_Debug *where) {
  (void)where;
  void *instance;
  lua_getallocf(lua, &instance);
  spend_fuel(instance);
}

/* Lua's own print writes each argument apart, so the lines of two threads would mix. */
static int print(lua_State *lua) {
  int count = lua_gettop(lua);
  luaL_Buffer line;
  luaL_buffinit(lua, &line);
  for (int i = 1; i <= count; i++) {
    if (i > 1) luaL_addchar(&line, '\t');
    luaL_tolstring(lua, i, NULL);
    luaL_addvalue(&line);
  }
  luaL_addchar(&line, '\n');
  fwrite(luaL_buffaddr(&line), 1, luaL_bufflen(&line), stdout);
  return 0;
}

/* A dropped instance closes nothing, so it gets no function that opens a file. */
static void open_libraries(lua_State *lua) {
  static const luaL_Reg libraries[] = {{LUA_GNAME, luaopen_base},       {LUA_COLIBNAME, luaopen_coroutine},
                                       {LUA_TABLIBNAME, luaopen_table}, {LUA_STRLIBNAME, luaopen_string},
                                       {LUA_MATHLIBNAME, luaopen_math}, {LUA_UTF8LIBNAME, luaopen_utf8}};
  for (size_t i = 0; i < sizeof libraries / sizeof *libraries; i++)
    luaL_requiref(lua, libraries[i].name, libraries[i].func, true);
  lua_register(lua, "print", print);
  if (luaL_dostring(lua, "dofile, loadfile = nil")) lua_error(lua);
}

/* All of this can meet the limit, so all of it runs in a protected call. */
static int run_protected(lua_State *lua) {
  const struct script *script = lua_touserdata(lua, 1);
  open_libraries(lua);
  const char *name = lua_pushfstring(lua, "@%s", script->path);
  if (luaL_loadbufferx(lua, script->text, script->length, name, "t") != LUA_OK) lua_error(lua);
  lua_call(lua, 0, 0);
  return 0;
}

bool run_script(struct instance *instance, const struct script *script) {
  const char *error = "not enough memory";
  lua_State *lua = lua_newstate(allocate, instance);
  if (lua) {
    if (instance->fuel) lua_sethook(lua, count_instructions, LUA_MASKCOUNT, INSTRUCTIONS_PER_STEP);
    lua_pushcfunction(lua, run_protected);
    lua_pushlightuserdata(lua, (void *)script);
    if (lua_pcall(lua, 1, 0, 0) == LUA_OK) return true;
    error = lua_type(lua, -1) == LUA_TSTRING ? lua_tostring(lua, -1) : "the error is not a string";
  }
  fprintf(stderr, "%s\n", error);
  return false;
}
