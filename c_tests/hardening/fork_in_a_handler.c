// A program with one thread may fork in a signal handler, whatever that interrupts, also once the library has started
// marking threads. The child goes on from there.
// options: markers=3
#include "collector.h"
#include "measure.h"
#include "scenario.h"
#include <sys/time.h>

static volatile sig_atomic_t forks, is_child;
static gc_heap *heap;
static void **tree;

static void arm(void) { CHECK(setitimer(ITIMER_PROF, &(struct itimerval){.it_value = {0, 100}}, NULL) == 0); }

static void fork_and_wait(int signal_number UNUSED) {
  pid_t child = fork();
  is_child = child == 0;
  if (is_child) return deadline(5);
  CHECK(wait_for_child(child) == 0);
  forks++;
  arm();
}

static void **grow(int depth) {
  void **node = gc_heap_alloc(heap, GC_CONSERVATIVE, 2 * sizeof *node);
  CHECK(node);
  for (int i = 0; depth && i < 2; i++) node[i] = grow(depth - 1);
  return node;
}

static int count(void **node) { return node && gc_base(node) ? 1 + count(node[0]) + count(node[1]) : 0; }
static void visit_tree(gc_visitor *visitor, void *context UNUSED) { tree = gc_visit(visitor, tree); }
static void collect(void) { must_collect(heap); }

static void interrupt(void (*work)(void)) {
  tree = grow(16);
  collect();
  CHECK(status_field("Threads:") == 3 && signal(SIGPROF, fork_and_wait) != SIG_ERR);
  arm();
  while (forks < 40 && !is_child) work();
  signal(SIGPROF, SIG_IGN);
  collect();
  CHECK(count(tree) == (2 << 16) - 1);
}

// Blocks of this size are mapped and unmapped, with the heap locked.
static void allocate(void) { free(opaque_pointer(malloc(40 * MIB))); }

UNUSED static void fork_too(void) {
  pid_t child = fork();
  if (child == 0) _exit(0);
  // The handler may fork at any point up to the end of the wait, and its child has no child to wait for.
  int status;
  CHECK((waitpid(child, &status, 0) == child && status == 0) || is_child);
}

SCENARIO(in_the_allocator) { interrupt(allocate); }
SCENARIO(in_a_collection) { interrupt(collect); }
// musl and older releases of glibc hold a lock of their own around the fork handlers, and deadlock on that.
#if defined __GLIBC__ && !GLIBC_BEFORE(34)
SCENARIO(in_a_fork) { interrupt(fork_too); }
#endif
SCENARIO(in_a_private_collection) {
  CHECK(heap = gc_heap_new(0, visit_tree, NULL));
  interrupt(collect);
}
