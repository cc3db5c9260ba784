// A program that asks for a heap that is not executable before it starts, as every program in V does, runs.
#include "libgc.h"

SCENARIO(the_heap_is_not_executable_as_asked) {
  GC_set_pages_executable(0);
  GC_INIT();
  CHECK(GC_malloc(40) && GC_get_pages_executable() == 0);
}
