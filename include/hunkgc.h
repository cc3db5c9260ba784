/* hunkgc: a checked malloc, a leak checker and a parallel compacting collector.
 *
 * There is no set-up call. A function that returns int gives 0, or -1 with errno set. One that returns a pointer gives
 * NULL with errno set: ENOMEM for lack of memory, EINVAL for a bad argument. Every block is 16-byte aligned.
 * <stdlib.h> and <malloc.h> declare the standard allocator. */

#ifndef HUNKGC_H
#define HUNKGC_H

/* Generated from src/ffi by build.rs. */

#include <stddef.h>
#include <stdint.h>

// An audit expects at most one reference to a block of this type.
#define GC_TYPE_UNIQUE 1

// Free the leaks, without their finalizers, and correct the counts. For private heaps only.
#define GC_AUDIT_REPAIR 1

// In one stop, since the option `pause` is off.
#define GC_PAUSE_NO_TARGET 0

// In one stop, since that is short enough.
#define GC_PAUSE_WITHIN_TARGET 1

// In slices, with the kernel tracking writes.
#define GC_PAUSE_SLICES 2

// In one stop, since the kernel will not track writes.
#define GC_PAUSE_REFUSED 3

// In slices, with the program's write barrier.
#define GC_PAUSE_BARRIER 4

// What a listener is told. More may be added, so ignore the others.
typedef enum gc_event {
  // The calling thread is about to collect.
  GC_EVENT_START,
  // It has finished, or given up.
  GC_EVENT_END,
  // That collection has made finalizers due.
  GC_EVENT_FINALIZERS_DUE,
} gc_event;

// What an audit has found.
typedef enum gc_finding_kind {
  // Unreachable, and no other leak refers to it. A leaked cycle has one such block.
  GC_FINDING_LEAK,
  // Reachable only from a leak.
  GC_FINDING_INDIRECT_LEAK,
  // The stored count differs from the references found.
  GC_FINDING_WRONG_COUNT,
  // A block of a unique type has several references.
  GC_FINDING_ALIAS,
  // Only conservative words refer to a counted block.
  GC_FINDING_ONLY_BORROWED,
  // `gc_visit` was given an address in free memory, which is in `block`.
  GC_FINDING_DANGLING,
} gc_finding_kind;

// A statistic.
typedef enum gc_stat_id {
  // In allocated blocks.
  GC_STAT_LIVE_BYTES,
  // In free hunks of pages that are in use.
  GC_STAT_IDLE_BYTES,
  // In free pages not yet given back.
  GC_STAT_FREE_PAGE_BYTES,
  // In pages that are in use or not yet given back.
  GC_STAT_COMMITTED_BYTES,
  GC_STAT_MOVED_BYTES,
  GC_STAT_COLLECTIONS,
  GC_STAT_PACKS,
  GC_STAT_PAUSE_TOTAL_NS,
  GC_STAT_PAUSE_MAX_NS,
  // The pauses for collections, of which each slice is one.
  GC_STAT_PAUSES = 16,
  // Half of them, and 99%, were no longer than this. It is up to a quarter too long.
  GC_STAT_PAUSE_MEDIAN_NS,
  GC_STAT_PAUSE_P99_NS,
  // How the heap collects: one of `GC_PAUSE_NO_TARGET` and the constants after it.
  GC_STAT_PAUSE_MODE,
  // The collections in which only blocks allocated since the last one could die.
  GC_STAT_YOUNG_COLLECTIONS,
} gc_stat_id;

// What `GC_STORE` in `hunkgc_inline.h` needs to know of a heap.
typedef struct gc_barrier gc_barrier;

// A private heap: exact, with a limit, and used by one thread at a time. Where a function says so, NULL means the
// process heap.
typedef struct gc_heap gc_heap;

// What a callback passes to the `gc_visit` functions.
typedef struct gc_visitor gc_visitor;

// A weak reference: itself a collectable block, in its key's heap.
typedef struct gc_weak gc_weak;

// The type of a block. 0 is no type.
typedef uint32_t gc_type;

// Visits roots. It runs while the heap is stopped, any number of times and on any thread, and must visit the same
// references each time. It must not lock, and may call only the `gc_visit` functions, `gc_size`, `gc_base`,
// `gc_type_of` and `gc_heap_base`.
typedef void (*gc_roots_fn)(struct gc_visitor *visitor, void *context);

// Visits the references in a block, under the rules of `gc_roots_fn`, on several threads at once. `context` is the
// private heap's, or NULL. In the process heap the block may be all zero, or partly written.
typedef void (*gc_trace_fn)(struct gc_visitor *visitor, void *block, void *context);

// Describes a type.
typedef struct gc_type_info {
  // Shown in reports.
  const char *name;
  // Visits a block's references. If it is NULL, `pointer_words` says where they are.
  gc_trace_fn trace;
  // Bit i is set if word i holds a pointer. Bit 63 stands for all later words too.
  uint64_t pointer_words;
  // Where a block's reference count is.
  uint32_t count_offset;
  // The count's size: 0 for none, 1, 2, 4 or 8.
  uint32_t count_size;
  uint32_t flags;
} gc_type_info;

// Runs once after its block has died, with all that the block refers to intact. It may allocate, collect, resurrect
// the block or set a new finalizer.
typedef void (*gc_finalizer_fn)(void *block, void *context);

// Receives a block of a walk, and returns 0 to go on. It may allocate and free, and must not leave by a jump.
typedef int (*gc_block_fn)(void *block, void *context);

// Runs on the thread that collects, perhaps inside an allocation, while no thread is stopped. It may allocate, but its
// calls collect nothing and run no finalizer. It must not leave by a jump.
typedef void (*gc_listener_fn)(enum gc_event event, void *context);

// One finding. A `malloc` block has type 0.
typedef struct gc_finding {
  enum gc_finding_kind kind;
  gc_type type;
  void *block;
  size_t size;
  // The block's reference count.
  uint64_t stored;
  // The references that the audit counted.
  uint64_t found;
} gc_finding;

// Receives a finding, after the heap has resumed.
typedef void (*gc_finding_fn)(const struct gc_finding *finding, void *context);

// Any aligned word of the block may be a pointer.
#define GC_CONSERVATIVE 1

// The block holds no pointers.
#define GC_LEAF 2

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Allocates a zeroed block that is collected once nothing points into it. Every word of it is scanned. For tagged or
// NaN-boxed pointers, set the option `pointer_mask` first. Every block is aligned to 16 bytes, and one whose size is a
// power of two, up to 64 KiB, to that size.
void *gc_alloc(size_t size);

// Allocates a collectable block that is neither zeroed nor scanned.
void *gc_alloc_leaf(size_t size);

// Allocates a collectable block of a type. Unless that is `GC_LEAF`, the block is zeroed.
void *gc_alloc_typed(gc_type type, size_t size);

// Resizes any block, keeping its type, heap and road. With NULL it is `gc_alloc`; with size 0 it frees and returns
// NULL. On failure the old block is untouched; shrinking never fails. A pinned block that would have to move gives
// `EBUSY`. In a zeroed block, all past the kept bytes is zero.
void *gc_realloc(void *block, size_t size);

// Frees any block at once, as `free` does. It drops the block's finalizer and pins, and clears the weak references to
// it. Anything but NULL or a live block prints a message and aborts.
void gc_free(void *block);

// Collects the process heap, and runs the finalizers that are due. Returns the bytes reclaimed.
size_t gc_collect(void);

// Collects and compacts the process heap. Returns the bytes given back to the system.
size_t gc_pack(void);

// Keeps every thread from collecting or packing the process heap, until the matching `gc_allow`. Calls nest.
void gc_inhibit(void);

// Undoes one `gc_inhibit`.
void gc_allow(void);

// Keeps a block alive and in place, until the matching `gc_unpin`. Calls nest.
int gc_pin(void *block);

// Undoes one `gc_pin`.
int gc_unpin(void *block);

// The live block, of any heap, that holds an address; or NULL.
void *gc_base(const void *pointer);

// The usable size of a live block, or 0.
size_t gc_size(const void *block);

// The type of a live block. It is 0 for a `malloc` block, and with `EINVAL` for none.
gc_type gc_type_of(const void *block);

// A well-mixed number that a live block keeps for life, however it moves. It is 0 only on failure.
uint64_t gc_hash(void *block);

// Returns 1 if copying a `malloc` block to a new one of its size, and freeing it, would help to empty a sparse page.
// Make that copy before any other allocation. Anything else gives 0, with `EINVAL` if it is no live block.
int gc_should_move(const void *block);

// Makes a range of memory a conservative root of the process heap. Additions with the same start nest.
int gc_add_roots(const void *start, size_t size);

// Undoes one `gc_add_roots` with this start.
int gc_remove_roots(const void *start);

// Names the stack of the coroutine that the calling thread is about to switch to, or has just switched to. While the
// thread is on it, nothing beyond its end is scanned. A size of 0 names none.
void gc_set_stack(const void *start, size_t size);

// Has `roots` called whenever the process heap is traced.
int gc_add_root_callback(gc_roots_fn roots, void *context);

// Undoes one `gc_add_root_callback` with the same arguments.
int gc_remove_root_callback(gc_roots_fn roots, void *context);

// Keeps the block that `pointer` points into, and returns the pointer to store back. Any other value comes back
// unchanged. For a tagged, boxed or offset reference: decode, visit, encode. A pointer just past the end of a block
// is one to the next: visit the start, and add the offset again.
void *gc_visit(struct gc_visitor *visitor, void *pointer);

// Like `gc_visit`, but does not keep the block, and returns NULL once it has died.
void *gc_visit_weak(struct gc_visitor *visitor, void *pointer);

// Keeps, in place, every block that an aligned word of the range points into.
void gc_visit_range(struct gc_visitor *visitor, const void *start, size_t size);

// Does `gc_visit_range` for the stack and the registers of the thread that asked for the collection.
void gc_visit_stack(struct gc_visitor *visitor);

// Registers a type for every heap, copying `info` and its name. Returns 0 on failure.
gc_type gc_type_register(const struct gc_type_info *info);

// Sets the finalizer of a collectable block, or with NULL removes it. `context` is not traced. Finalizers run on the
// calling thread at the end of an explicit collect, pack, safepoint or leave, and in `gc_run_finalizers`.
int gc_set_finalizer(void *block, gc_finalizer_fn finalizer, void *context);

// Runs the finalizers of the process heap that are due. Returns how many ran.
size_t gc_run_finalizers(void);

// Runs every finalizer that is left, also of blocks that are still reachable, as at shutdown. Returns how many ran.
// `heap` may be NULL.
size_t gc_heap_finalize_all(struct gc_heap *heap);

// Makes a weak reference to the collectable block `key`. `value`, which is NULL or in the same heap, lives only as
// long as the key does.
struct gc_weak *gc_weak_new(void *key, void *value);

// The key, or NULL once it has died.
void *gc_weak_key(const struct gc_weak *weak);

// The value, or NULL once the key has died.
void *gc_weak_value(const struct gc_weak *weak);

// Makes a heap that may commit `limit` bytes, or 4 GiB if that is 0. Its only roots are what `roots` visits, which may
// be NULL, and what is pinned. It collects only when it is called to, unless `collect_at_limit` is set.
// Callbacks get `context`.
struct gc_heap *gc_heap_new(size_t limit, gc_roots_fn roots, void *context);

// Runs the heap's remaining finalizers, then frees everything.
void gc_heap_destroy(struct gc_heap *heap);

// Allocates a block in the heap's innermost road. A full heap gives `ENOMEM`, and stays usable. `heap` may be NULL.
void *gc_heap_alloc(struct gc_heap *heap, gc_type type, size_t size);

// Allocates up to `count` blocks into `blocks`, and returns how many. `heap` may be NULL.
size_t gc_heap_alloc_many(struct gc_heap *heap, gc_type type, size_t size, size_t count, void **blocks);

// Collects, and runs the finalizers that are due. Returns the bytes reclaimed. `heap` may be NULL.
size_t gc_heap_collect(struct gc_heap *heap);

// Collects and compacts. Returns the bytes given back to the system. `heap` may be NULL.
size_t gc_heap_pack(struct gc_heap *heap);

// Collects or packs, but only when that pays. Returns the bytes reclaimed. `heap` may be NULL.
size_t gc_heap_safepoint(struct gc_heap *heap);

// An address below all the heap's blocks, fixed for its life. With a limit of 4 GiB or less, the distance from it to
// any of them fits 32 bits and is never 0.
void *gc_heap_base(const struct gc_heap *heap);

// Opens a road: a nested scope that owns all new blocks.
int gc_heap_enter(struct gc_heap *heap);

// Closes the innermost road. The enclosing one gets the blocks that are pinned or that `keep` visits, which may be
// NULL, and all that they reach; these may move. The rest die. No older block or root may still point into the road,
// except at a pinned block or through a slot that `keep` visits.
int gc_heap_leave(struct gc_heap *heap, gc_roots_fn keep, void *context);

// Sets an option of one heap, in place of what `gc_set_option` has set for all: `move`, `pause`, `collect_every`,
// or for a private heap `collect_at_limit`. A bad name or value also gets one line on standard error. `heap` may be NULL.
int gc_heap_set_option(struct gc_heap *heap,
                       const char *name,
                       const char *value);

// Says that memory outside the heap, which its blocks keep alive, has grown or shrunk. Growth brings the next
// collection nearer, but this call makes none. `heap` may be NULL.
int gc_heap_account(struct gc_heap *heap, ptrdiff_t bytes);

// Declares that from now on the program reports each pointer that it stores in a collectable block of this heap, by
// `GC_STORE` or `gc_inline_written`. The option `pause` then relies on that in place of the kernel, so one that is left
// out frees a live block: test with the option `check_barrier`. The result holds for the heap's life. `heap` may be NULL.
struct gc_barrier *gc_heap_barrier(struct gc_heap *heap);

// Calls `each` for every allocated collectable block, garbage included, until it returns other than 0. Meanwhile the
// heap is not collected, and nothing moves. From a root or trace callback it gives `EBUSY`. `heap` may be NULL.
int gc_heap_walk(struct gc_heap *heap, gc_block_fn each, void *context);

// Sets the heap's one listener, or with NULL removes it. `heap` may be NULL.
int gc_heap_set_listener(struct gc_heap *heap, gc_listener_fn listener, void *context);

// Reports the leaks so far, as the options `format`, `log_path` and `suppressions` say, and returns the number of
// leaked blocks. It needs no option, and does not change the exit status. If it cannot check, it says why, sets `errno`
// and returns 0.
size_t gc_check_leaks(void);

// Keeps the block that holds an address, and all that it reaches, out of leak reports until it is freed.
int gc_ignore_leak(const void *block);

// Writes the heap profile now, as pprof, to a file that only its owner can read. `EINVAL` means that none is being kept:
// see the option `profile`. The `hunkgc` command finds the names; without it the error is `ENOSYS`.
int gc_write_profile(const char *path);

// Looks for leaks and bad references, and returns how many it found. Each goes to `found`, or if that is NULL is
// printed. Each `gc_visit` and each word of `pointer_words` counts as one reference. `heap` may be NULL.
size_t gc_heap_audit(struct gc_heap *heap, uint32_t flags, gc_finding_fn found, void *context);

// A statistic of a heap, or 0 for an unknown `id`. Live and idle bytes take time for each page. `heap` may be NULL.
uint64_t gc_heap_stat(const struct gc_heap *heap, enum gc_stat_id id);

// Checks the heap's own invariants, and prints the first that is broken, with `EFAULT`. `heap` may be NULL.
int gc_heap_verify(struct gc_heap *heap);

// Prints what an address is. It can be called from a debugger.
void gc_describe(const void *pointer);

// Sets an option, as `HUNKGC_OPTIONS` does. A bad name or value also gets one line on standard error.
int gc_set_option(const char *name, const char *value);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* HUNKGC_H */
