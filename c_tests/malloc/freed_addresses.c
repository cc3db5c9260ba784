// As with glibc, freed big blocks no longer count against the process, although a later block of 3 MiB stays.
#include "manual.h"
#include "scenario.h"
#include <sys/sysinfo.h>

// The limit also holds while the program loads.
static void limit_to_a_gib(const char *scenario) {
  struct rlimit limit;
  if (getenv("TEST_EMULATOR")) skip("an emulator does not pass on a limit on addresses");
  CHECK(getrlimit(RLIMIT_AS, &limit) == 0);
  if (limit.rlim_cur == 1024 * MIB) return;
  CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){1024 * MIB, 1024 * MIB}) == 0);
  run_self(scenario);
}

SCENARIO(a_larger_block_fits_after_a_free) {
  limit_to_a_gib(__func__);
  char *big = need(600 * MIB);
  need(3 * MIB);
  free(big);
  need(700 * MIB);
}

SCENARIO(a_mapping_fits_after_a_free) {
  limit_to_a_gib(__func__);
  char *big = need(600 * MIB);
  need(3 * MIB);
  free(big);
  map_memory(700 * MIB);
}

SCENARIO(a_block_grows_with_no_room_for_two) {
  limit_to_a_gib(__func__);
  size_t *big = (size_t *)need(500 * MIB);
  for (size_t i = 0; i < 500 * MIB / 8; i += MIB / 8 - 1) big[i] = ~i;
  char *later = filled(3 * MIB, 7);
  CHECK(big = realloc(big, 600 * MIB));
  CHECK_ERROR(realloc(opaque_pointer(big), 1100 * MIB), NULL, ENOMEM);
  for (size_t i = 0; i < 500 * MIB / 8; i += MIB / 8 - 1) CHECK(big[i] == ~i);
  CHECK(all_bytes(later, 3 * MIB, 7));
}

// Adjacent blocks merge into one mapping, which the kernel refuses to copy if it is larger than the machine.
SCENARIO(fork_works_after_more_than_the_machine_has) {
  static void *big[16384];
  struct sysinfo machine;
  CHECK(sysinfo(&machine) == 0);
  size_t count = ((machine.totalram + machine.totalswap) * machine.mem_unit >> 30) + 2;
  for (size_t i = 0; i < count && i < COUNT(big); i++) big[i] = malloc(1024 * MIB);
  need(3 * MIB);
  for (size_t i = 0; i < COUNT(big); i++) free(big[i]);
  malloc_trim(0);
  pid_t child = fork();
  if (child == 0) _exit(0);
  CHECK(wait_for_child(child) == 0);
}
