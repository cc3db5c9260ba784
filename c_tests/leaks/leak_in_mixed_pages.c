// In a mixed page each guest and each host is found or lost by itself, with its own size.
// expect: direct=3/1301 indirect=2/356
// stack: lose_some
#include "leaks.h"
#include "mixed.h"

static void *volatile kept[3];

static NOINLINE void lose_some(void) {
  // Four in a row: one is lost, one is kept by its last byte, one through that, and one by a host.
  char *lost = new_guest(45), *by_end = new_guest(45), *by_guest = new_guest(45), *by_host = new_guest(45);
  kept[0] = by_end + 44;
  memcpy(by_end + 32, &by_guest, sizeof by_guest);
  free(EXCHANGE(*host_beside(lost), NULL));
  *(char **)*host_beside(by_host) = by_host;

  // What only a freed guest refers to is lost, and with it a guest and a host that it refers to.
  char **freed = (char **)new_guest(1000), **holder = (char **)new_guest(1000);
  freed[100] = (char *)holder;
  holder[0] = new_guest(100);
  holder[124] = EXCHANGE(hosts[HOSTS / 2], NULL);
  free(opaque_pointer(freed));

  // A host is lost between guests that are kept.
  kept[1] = new_guest(100);
  char **host = host_beside(kept[1]);
  while (!all_bytes(*host, HOST_SIZE, HOST_BYTE)) host++;
  *host = NULL;
}

int main(void) {
  make_hosts();
  lose_some();
  scrub();
}
