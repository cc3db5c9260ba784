// Blocks from C++'s operators are counted without bias too, each for the operator's caller.
#include "profile.h"

#include <new>

SITE(plain, new char[size])
SITE(aligned, operator new(size, std::align_val_t(64)))
SITE(unfailing, operator new(size, std::nothrow))

int main() {
  enum { TIMES = 400000, SIZE = 192 };
  enter_folder();
  start_profile("8192");
  for (int n = 0; n < TIMES; n++) {
    delete[] static_cast<char *>(plain(SIZE));
    operator delete(aligned(SIZE), std::align_val_t(64));
    operator delete(unfailing(SIZE));
  }
  const char *json = read_profile("heap"),
             *sites[] = {"plain(unsigned long)", "aligned(unsigned long)", "unfailing(unsigned long)"};
  for (const char *site : sites) {
    figures found = figures_of(json, site);
    // That is more than six standard deviations.
    CHECKF(labs(found.allocated.blocks - TIMES) < TIMES / 15 && found.live.bytes == 0, "%s: %ld", site,
           found.allocated.blocks);
  }
}
