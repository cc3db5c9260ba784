// Gives every heap of a test a write barrier, and reports the test's stores to it.
//
// GCC's -fsanitize=thread calls a hook before each access to memory. This file has those hooks, in place of the
// sanitizer's runtime, and wraps the functions of the C library by which tests copy pointers.
#include "collector.h"
#include <hunkgc_inline.h>

// The blocks of two heaps never lie in the same zone of addresses.
enum { ZONE_SHIFT = 28, ZONES = 1 << 20, MOST_THREADS = 1 << 16 };
static gc_barrier *process_barrier, **private_barriers;
static int is_reporting;

// A hook comes before its store, and between the two another thread may make a slice that takes the report. So each
// thread reports its last store again at its next one, and until then what it has stored is a root.
static struct store {
  const void *volatile start;
  volatile size_t size;
} __attribute__((aligned(64))) * last_stores;
static __thread struct store *own_last;
static int thread_count;

static void before_store(const volatile void *start, size_t size) {
  if (!is_reporting) return;
  gc_barrier *private_barrier = private_barriers[((uintptr_t)start >> ZONE_SHIFT) % ZONES];
  gc_inline_written(private_barrier ?: process_barrier, start, size);
  // Only the thread that uses a private heap collects it, so an early report is as good as a late one.
  if (private_barrier) return;
  if (!own_last) CHECK((own_last = &last_stores[INCREMENT(thread_count)]) < last_stores + MOST_THREADS);
  gc_inline_written(process_barrier, own_last->start, own_last->size);
  own_last->size = 0, own_last->start = (const void *)start, own_last->size = size;
}

static void visit_last_stores(gc_visitor *visitor, void *context UNUSED) {
  for (struct store *store = last_stores + LOAD(thread_count); store > last_stores; store--)
    if (store->size && gc_base(store->start) && gc_type_of(gc_base(store->start)) != GC_LEAF)
      gc_visit_range(visitor, store->start, store->size);
}

// The collecting thread reports its last store now. A store in a callback would do that too late.
static void end_last_store(gc_event event UNUSED, void *context UNUSED) { before_store(NULL, 0); }

// The tables are mapped, so that they are no roots.
void __tsan_init(void) {
  if (process_barrier) return;
  private_barriers = map_memory(ZONES * sizeof *private_barriers);
  last_stores = map_memory(MOST_THREADS * sizeof *last_stores);
  CHECK((process_barrier = gc_heap_barrier(NULL)) && gc_add_root_callback(visit_last_stores, NULL) == 0);
  CHECK(gc_heap_set_listener(NULL, end_last_store, NULL) == 0);
  is_reporting = !getenv("TEST_NO_REPORTS");
}

// The zones of a destroyed heap are not written to until a new heap takes them over.
gc_heap *__real_gc_heap_new(size_t limit, gc_roots_fn roots, void *context);
gc_heap *__wrap_gc_heap_new(size_t limit, gc_roots_fn roots, void *context) {
  __tsan_init();
  gc_heap *heap = __real_gc_heap_new(limit, roots, context);
  if (!heap) return NULL;
  // A heap has 4 GiB of addresses, or twice its limit if that is greater, up to 4 TiB.
  uintptr_t base = (uintptr_t)gc_heap_base(heap), gib = 1024 * MIB;
  uintptr_t end = base + (limit <= 4 * gib ? 4 * gib : 2 * (limit < 2048 * gib ? limit : 2048 * gib));
  for (size_t zone = base >> ZONE_SHIFT; zone <= end >> ZONE_SHIFT; zone++)
    CHECK(private_barriers[zone] = gc_heap_barrier(heap));
  return heap;
}

#define WRAP_COPY(name)                                           \
  void *__real_##name(void *to, const void *from, size_t size);   \
  void *__wrap_##name(void *to, const void *from, size_t size) {  \
    return before_store(to, size), __real_##name(to, from, size); \
  }
WRAP_COPY(memcpy)
WRAP_COPY(memmove)

ssize_t __real_read(int descriptor, void *to, size_t size);
ssize_t __wrap_read(int descriptor, void *to, size_t size) {
  return before_store(to, size), __real_read(descriptor, to, size);
}

void __tsan_read_range(void *start UNUSED, size_t size UNUSED) {}
void __tsan_write_range(void *start, size_t size) { before_store(start, size); }
void __tsan_vptr_update(void *place UNUSED, void *value UNUSED) {}

#define PLAIN_HOOKS(size)                       \
  void __tsan_read##size(void *place UNUSED) {} \
  void __tsan_write##size(void *place) { before_store(place, size); }
PLAIN_HOOKS(1)
PLAIN_HOOKS(2)
PLAIN_HOOKS(4)
PLAIN_HOOKS(8)
PLAIN_HOOKS(16)

// These hooks replace the operation. Tests use no others, and one that does will fail to link.
#define ATOMIC_HOOK(bits, result, name, operation)                                                     \
  result __tsan_atomic##bits##_##name(uint##bits##_t *place, uint##bits##_t value, int order UNUSED) { \
    before_store(place, sizeof value);                                                                 \
    return operation(place, value, __ATOMIC_SEQ_CST);                                                  \
  }
#define ATOMIC_HOOKS(bits)                                                                                    \
  uint##bits##_t __tsan_atomic##bits##_load(uint##bits##_t *place, int order UNUSED) { return LOAD(*place); } \
  ATOMIC_HOOK(bits, void, store, __atomic_store_n)                                                            \
  ATOMIC_HOOK(bits, uint##bits##_t, exchange, __atomic_exchange_n)                                            \
  ATOMIC_HOOK(bits, uint##bits##_t, fetch_add, __atomic_fetch_add)
ATOMIC_HOOKS(8)
ATOMIC_HOOKS(32)
ATOMIC_HOOKS(64)
