// A size that the kernel refuses to a plain mmap, twice the machine's memory, is refused by malloc too.
#include "manual.h"
#include <sys/sysinfo.h>

int main(void) {
  deadline(10);
  struct sysinfo machine;
  sysinfo(&machine);
  size_t size = 2 * (machine.totalram + machine.totalswap) * machine.mem_unit;
  if (mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED) {
    puts("nothing to check: this kernel grants every request");
    return 0;
  }
  errno = 0;
  CHECKF(!address(malloc(size)), "malloc granted %zu MiB; using it would wake the out-of-memory killer", size / MIB);
  CHECKF(errno == ENOMEM, "errno is %d", errno);
  free(filled(MIB, 1));
  return 0;
}
