// A program may keep blocks in its argument list, which lies above its first frame.
//
// expect: direct=0/0 indirect=0/0
#include "leaks.h"

int main(int argc UNUSED, char **argv) {
  *(char *volatile *)argv = strdup("renamed");
  scrub();
}
