// The build puts this before every test of a preloaded kind. Most of those would pass on the C library's allocator, and
// the loader only warns when it cannot preload, so each first makes sure that it runs on hunkgc.
#pragma once
#include "check.h"

#ifndef PLUGIN
// It asks for the next definition, since a test may have a malloc of its own. Neither call allocates.
__attribute__((constructor)) static void require_hunkgc(void) {
  Dl_info found;
  CHECK(dladdr(dlsym(RTLD_NEXT, "malloc"), &found));
  CHECKF(strstr(found.dli_fname, "libhunkgc"), "malloc is from %s: preload libhunkgc.so", found.dli_fname);
}
#endif
