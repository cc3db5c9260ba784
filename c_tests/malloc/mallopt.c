// mallopt accepts everything, and honours the settings for trimming and for mmap.
#include "manual.h"
#include "measure.h"
#include "scenario.h"

// The MiB that stay resident of `count` blocks that are filled and then freed.
static long mib_kept_of(size_t count, size_t size) {
  static uintptr_t blocks[256];
  size_t bytes = 0;
  for (size_t i = 0; i < count; i++) blocks[i] = address(filled(size, 1));
  for (size_t i = 0; i < count; i++) free((void *)blocks[i]);
  for (size_t i = 0; i < count; i++) bytes += resident_in(blocks[i], size);
  return bytes / MIB;
}

// Real-time programs warm a pool in this way.
SCENARIO(never_trim_and_never_map) {
  CHECK(mallopt(M_TRIM_THRESHOLD, -1) && mallopt(M_MMAP_MAX, 0));
  CHECK(mib_kept_of(1, 64 * MIB) == 64 && mib_kept_of(96, MIB) == 96);
  malloc_trim(0);
  at_most("MiB resident after malloc_trim", rss_mib(), 32);
}

SCENARIO_WITH(what_is_kept_does_not_decay, "decay=8ms") {
  CHECK(mallopt(M_TRIM_THRESHOLD, -1) && mallopt(M_MMAP_MAX, 0));
  uintptr_t pool = address(filled(32 * MIB, 1));
  free((void *)pool);
  for (int i = 0; i < 10; i++) usleep(10000), free(need(MIB));
  CHECK(resident_in(pool, 32 * MIB) == 32 * MIB);
}

SCENARIO(a_low_threshold_for_trimming) {
  CHECK(mallopt(M_TRIM_THRESHOLD, 128 * KIB));
  CHECK(mib_kept_of(3, MIB) == 0);
}

SCENARIO(a_high_threshold_for_trimming) {
  CHECK(mallopt(M_TRIM_THRESHOLD, 40 * MIB));
  long kept = mib_kept_of(96, MIB);
  CHECKF(kept >= 36 && kept <= 80, "%ld MiB were kept", kept);
}

SCENARIO(padding_is_kept) { CHECK(mallopt(M_TOP_PAD, 64 * MIB) && mib_kept_of(48, MIB) == 48); }

SCENARIO_WITH(a_threshold_for_mapping, "decay=never") {
  CHECK(mallopt(M_MMAP_THRESHOLD, 2 * MIB));
  CHECK(mib_kept_of(1, MIB) == 1 && mib_kept_of(1, 2 * MIB) == 0);
}

SCENARIO(any_setting_is_accepted_and_harmless) {
  static const int values[] = {0, 1, -1, INT_MAX, INT_MIN};
  uint64_t random = 1;
  for (int parameter = -10; parameter <= 10; parameter++)
    for (size_t i = 0; i < COUNT(values); i++) {
      CHECK(mallopt(parameter, values[i]) == 1);
      exercise(&random, 20);
    }
}
