// Keeping a heap profile in a folder of the test's own, and reading it with the command.
#pragma once
#include "child.h"

#include <ftw.h>
#include <hunkgc.h>

// A function that is a site of its own. It makes no tail call, and is never merged with its like.
#define SITE(name, allocation) \
  __attribute__((noipa)) static void *name(size_t size) { return opaque_pointer(allocation); }

struct amount {
  long bytes, blocks;
};

struct figures {
  struct amount live, peak, allocated;
};

static char command_path[PATH_MAX], folder[] = "/tmp/hunkgc-profile-XXXXXX";
static pid_t folder_owner;

static int remove_entry(const char *path, const struct stat *status UNUSED, int kind UNUSED, struct FTW *place UNUSED) {
  return remove(path);
}

static void remove_folder(void) {
  if (getpid() == folder_owner) nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

// Makes an empty folder the working directory.
static inline void enter_folder(void) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/bin/hunkgc", getenv("TEST_PREFIX") ?: "build");
  CHECK(realpath(path, command_path) && mkdtemp(folder) && chdir(folder) == 0);
  folder_owner = getpid();
  atexit(remove_folder);
}

static inline void start_profile(const char *rate) {
  CHECK(gc_set_option("profile_rate", rate) == 0 && gc_set_option("profile", "heap") == 0);
}

// The JSON of the profile in `file`, until the next call. This allocates nothing, and so leaves a profile as it is.
static inline const char *read_profile(const char *file) {
  static char text[4 << 20];
  int output = memfd_create("output", 0);
  pid_t child = fork();
  if (child == 0) {
    char *environment[] = {NULL};
    CHECK(dup2(output, 1) == 1);
    execle(command_path, "hunkgc", "report", "--format", "json", file, (char *)NULL, environment);
    FAIL("exec failed");
  }
  CHECKF(wait_for_child(child) == 0, "the command cannot read %s", file);
  ssize_t length = pread(output, text, sizeof text - 1, 0);
  CHECK(length > 0 && (size_t)length < sizeof text - 1 && close(output) == 0);
  text[length] = 0;
  CHECKF(!strstr(text, "libhunkgc"), "a stack in %s has a frame of the library's", file);
  return text;
}

static inline void add_amount(struct amount *sum, const char *json, const char *key) {
  struct amount found;
  CHECK(sscanf(strchr(strstr(json, key), '{'), "{\"bytes\":%ld,\"blocks\":%ld}", &found.bytes, &found.blocks) == 2);
  sum->bytes += found.bytes, sum->blocks += found.blocks;
}

// The sum over the stacks in which `function` called the allocator.
static inline struct figures figures_of(const char *json, const char *function) {
  struct figures sum = {{0, 0}, {0, 0}, {0, 0}};
  char key[100];
  snprintf(key, sizeof key, "\"site\":\"%s ", function);
  while ((json = strstr(json + 1, key))) {
    add_amount(&sum.live, json, "\"live\"");
    add_amount(&sum.peak, json, "\"peak\"");
    add_amount(&sum.allocated, json, "\"allocated\"");
  }
  return sum;
}

#define CHECK_BYTES(json, function, live_bytes, peak_bytes, allocated_bytes)                                          \
  do {                                                                                                                \
    struct figures it = figures_of(json, #function);                                                                  \
    CHECKF(it.live.bytes == (live_bytes) && it.peak.bytes == (peak_bytes) && it.allocated.bytes == (allocated_bytes), \
           "%s has %ld live, %ld at the peak, %ld in all", #function, it.live.bytes, it.peak.bytes,                   \
           it.allocated.bytes);                                                                                       \
  } while (0)
