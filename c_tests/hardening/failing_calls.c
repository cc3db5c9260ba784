// Each system call that gets memory, threads or files fails in turn: once, and from then on. That gives ENOMEM, less
// parallelism or a message, and never a crash, a hang or a lost block. Once calls work again, so does the library.
//
// The suite tries every fourth call. `failing_calls 1` tries them all.
// options: markers=3
// timeout: 300
#include "everything.h"
#include "injector.h"

static const struct fault faults[] = {
    {"mmap", ENOMEM, {SYS_mmap, SYS_mprotect}},
    {"mremap", ENOMEM, {SYS_mremap}},
    {"munmap", ENOMEM, {SYS_munmap}},
    {"madvise", EAGAIN, {SYS_madvise, SYS_mincore}},
    {"clone", EAGAIN, {SYS_clone, SYS_clone3}},
    {"open", EMFILE, {SYS_openat}},
    {"read", ENOMEM, {SYS_pread64, SYS_getdents64, SYS_fstat, SYS_newfstatat}},
};

static void use_and_recover(void) {
  use_everything();
  STORE(*faults_are_over, 1);
  refusals = 0;
  use_small_blocks(NULL);
  collect_checked();
  CHECK(refusals == 0 && gc_heap_verify(NULL) == 0 && must_check_leaks() == 0);
}

int main(int argc, char **argv) {
  long stride = argc > 1 ? atol(argv[1]) : 4;
  for (const struct fault *fault = faults; fault < faults + COUNT(faults); fault++) {
    long runs = 0, failed = 0;
    for (long call = 0; survive(fault, call, call, use_and_recover); call += call < 4 ? 1 : stride, runs += 2)
      failed += 1 + survive(fault, call, LONG_MAX, use_and_recover);
    CHECKF(runs > 0, "%s is never called", fault->name);
    // Standard output would allocate, and the next child would start with a heap.
    fprintf(stderr, "%s: %ld runs survived %ld failed calls\n", fault->name, runs, failed);
  }
}
