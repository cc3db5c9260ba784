// Under ulimit -v or -d of 512 MiB, mmap gets half and malloc a third, exhaustion is ENOMEM, and the heap recovers.
#include "manual.h"

static const size_t limit = 512 * MIB;

static void *to_free;
static int asked, answered;

static void *free_when_asked(void *unused) {
  for (int turn = 1;; turn++) {
    await(&asked, turn);
    for (void **block; (block = to_free); free(block)) to_free = *block;
    STORE(answered, turn);
  }
  return unused;
}

// With no memory left, blocks that another thread has just freed must serve. They are a third of one page.
static void **reuse_from_other_thread(void **list, size_t size) {
  void **last = to_free = list;
  for (int i = 0; i < 9; i++) last = *last;
  list = EXCHANGE(*last, NULL);
  await(&answered, INCREMENT(asked));
  void **block = (void **)need(size);
  *block = list;
  return block;
}

static size_t exhaust(size_t size) {
  void **list = NULL, **block;
  size_t total = 0;
  while (errno = 0, total <= limit && address(block = malloc(size))) {
    *block = list;
    list = block;
    total += size;
  }
  CHECKF(errno == ENOMEM, "errno is %d after %zu MiB in blocks of %zu", errno, total / MIB, size);
  if (size < 4 * KIB) list = reuse_from_other_thread(list, size);
  while ((block = list)) {
    list = *block;
    free(block);
  }
  return total;
}

static int limited(void) {
  free(need(100));
  start_thread(free_when_asked, 0);
  void *own = mmap(NULL, limit / 2, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECKF(own != MAP_FAILED, "the allocator left no room for the program's own mmap");
  if (own != MAP_FAILED) munmap(own, limit / 2);
  static const size_t sizes[] = {16 * MIB, 2000, 300 * KIB};
  for (size_t i = 0; i < COUNT(sizes); i++) {
    size_t total = exhaust(sizes[i]);
    CHECKF(total >= limit / 3, "only %zu MiB in blocks of %zu", total / MIB, sizes[i]);
  }
  return 0;
}

int main(int argc, char **argv) {
  deadline(10);
  if (argc > 1) return limited();
  static const int resources[] = {RLIMIT_AS, RLIMIT_DATA};
  for (size_t i = 0; i < COUNT(resources); i++) {
    pid_t child = fork();
    CHECKF(child >= 0, "fork failed");
    if (child == 0) {
      setrlimit(resources[i], &(struct rlimit){limit, limit});
      _exit(execl("/proc/self/exe", argv[0], "limited", (char *)NULL));
    }
    int status;
    waitpid(child, &status, 0);
    CHECKF(status == 0, "under ulimit %s: status %#x", i ? "-d" : "-v", status);
  }
  return 0;
}
