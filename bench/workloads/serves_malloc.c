/* Prints the file that this process's malloc comes from. The loader only warns about a library that it cannot preload,
 * and some builds of an allocator export no malloc, so without this check a table could show glibc under any name. */
#include "common.h"
#include <dlfcn.h>

int main(void) {
  Dl_info info;
  CHECK(dladdr(must(dlsym(RTLD_DEFAULT, "malloc")), &info));
  puts(info.dli_fname);
  return 0;
}
