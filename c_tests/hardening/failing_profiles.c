// Each system call that a profile makes fails in turn: once, and from then on. That may cost the profile, but no block
// and not the program. Once calls work again, a profile can be started.
#include "injector.h"
#include "profile.h"

static const struct fault faults[] = {
    {"mmap", ENOMEM, {SYS_mmap, SYS_madvise}},
    {"open", EMFILE, {SYS_openat, SYS_renameat2, SYS_unlinkat}},
    {"read", EIO, {SYS_pread64, SYS_fstat, SYS_newfstatat}},
    {"prepare", ENOSPC, {SYS_ftruncate, SYS_fcntl, SYS_fchmod}},
    {"probe", EFAULT, {SYS_futex}},
};

static void profile_and_recover(void) {
  CHECK(gc_set_option("profile_rate", "1") == 0);
  gc_set_option("profile", "heap");
  char *text = strdup("kept"), *longer = realloc(text, 5000);
  gc_free(gc_alloc(100));
  CHECK(!text || strcmp(longer ?: text, "kept") == 0);
  STORE(*faults_are_over, 1);
  free(longer ?: text);
  CHECK(gc_set_option("profile", "none") == 0 && gc_set_option("profile", "heap") == 0);
  free(opaque_pointer(malloc(10)));
  CHECK(gc_heap_verify(NULL) == 0);
}

static int files;

static int count_file(const char *path UNUSED, const struct stat *status UNUSED, int kind) {
  files += kind == FTW_F;
  return 0;
}

int main(void) {
  enter_folder();
  for (const struct fault *fault = faults; fault < faults + COUNT(faults); fault++) {
    long call = 0;
    while (survive(fault, call, call, profile_and_recover)) survive(fault, call, LONG_MAX, profile_and_recover), call++;
    CHECKF(call > 0, "%s is never called", fault->name);
  }
  CHECKF(ftw(".", count_file, 4) == 0 && files <= 3, "%d files are left", files);
}
