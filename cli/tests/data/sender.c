// Hands the findings in a file to `hunkgc run`, and ends as the verdict says, or else with the given status.
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

int main(int argc, char **argv) {
  static char findings[1 << 16];
  size_t size = fread(findings, 1, sizeof findings, fopen(argv[1], "r"));
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  const char *name = strcpy(address.sun_path + 1, strrchr(getenv("HUNKGC_RUN"), ':') + 1);
  int server = socket(AF_UNIX, SOCK_STREAM, 0);
  char verdict[9];
  if (connect(server, (void *)&address, offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name))) return 90;
  if (write(server, findings, size) != size || read(server, verdict, 9) != 9) return 91;
  return verdict[0] == 1 ? 23 : verdict[0] == 2 ? 2 : atoi(argv[2]);
}
