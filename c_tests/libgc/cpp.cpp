// Boehm's C++ headers work, and an out-of-memory function may throw through the library.
// flags: -lgccpp
#include "check.h"
#include <gc/gc_allocator.h>
#include <gc/gc_cpp.h>
#include <list>
#include <vector>

static int destroyed;

struct Resource : gc_cleanup {
  explicit Resource(int id) : id(id) {}
  ~Resource() override { destroyed++; }
  int id;
};

static void *throw_bad_alloc(size_t) { throw std::bad_alloc(); }

int main() {
  GC_INIT();
  std::vector<Resource *, traceable_allocator<Resource *>> kept;
  for (int i = 0; i < 100000; i++) {
    Resource *resource = new Resource(i);
    if (i % 100 == 0) kept.push_back(resource);
    if (i % 100 == 1) delete resource;
  }
  GC_gcollect();
  CHECK(destroyed > 90000 && destroyed <= 99000);
  for (int i = 0; i < 1000; i++) CHECK(kept[i]->id == 100 * i);

  GC_set_warn_proc(GC_ignore_warn_proc);
  GC_set_oom_fn(throw_bad_alloc);
  GC_set_max_heap_size(16 * MIB);
  for (int round = 0; round < 3; round++) {
    std::list<long, gc_allocator<long>> hoard;
    try {
      for (;;) hoard.push_back(round);
    } catch (const std::bad_alloc &) {
      CHECK(hoard.size() > 100000);
    }
  }
}
