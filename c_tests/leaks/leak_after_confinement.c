// A tool confines itself to an empty folder before it parses its input, so /proc is gone at exit.
//
// expect: direct=1/120 indirect=0/0
#include "leaks.h"

#include "surroundings.h"

int main(void) {
  lose_proc();
  lose(120);
  scrub();
}
