// A whole program, which the script `header` compiles in each language. A changed signature is an error here.
#include <hunkgc.h>
#include <hunkgc.h>
#include <hunkgc_inline.h>
#include <hunkgc_inline.h>

#define PROMISED(result, name, parameters) result(*promised_##name) parameters = name

PROMISED(void *, gc_alloc, (size_t));
PROMISED(void *, gc_alloc_leaf, (size_t));
PROMISED(void *, gc_alloc_typed, (uint32_t, size_t));
PROMISED(void *, gc_realloc, (void *, size_t));
PROMISED(void, gc_free, (void *));
PROMISED(size_t, gc_collect, (void));
PROMISED(size_t, gc_pack, (void));
PROMISED(void, gc_inhibit, (void));
PROMISED(void, gc_allow, (void));
PROMISED(int, gc_pin, (void *));
PROMISED(int, gc_unpin, (void *));
PROMISED(void *, gc_base, (const void *));
PROMISED(size_t, gc_size, (const void *));
PROMISED(int, gc_add_roots, (const void *, size_t));
PROMISED(int, gc_remove_roots, (const void *));
PROMISED(void, gc_set_stack, (const void *, size_t));
PROMISED(int, gc_should_move, (const void *));
PROMISED(int, gc_write_profile, (const char *));
PROMISED(int, gc_add_root_callback, (void (*)(gc_visitor *, void *), void *));
PROMISED(int, gc_remove_root_callback, (gc_roots_fn, void *));
PROMISED(void *, gc_visit, (gc_visitor *, void *));
PROMISED(void *, gc_visit_weak, (gc_visitor *, void *));
PROMISED(void, gc_visit_range, (gc_visitor *, const void *, size_t));
PROMISED(void, gc_visit_stack, (gc_visitor *));
PROMISED(gc_type, gc_type_register, (const gc_type_info *));
PROMISED(int, gc_set_finalizer, (void *, gc_finalizer_fn, void *));
PROMISED(size_t, gc_run_finalizers, (void));
PROMISED(gc_weak *, gc_weak_new, (void *, void *));
PROMISED(void *, gc_weak_key, (const gc_weak *));
PROMISED(void *, gc_weak_value, (const gc_weak *));
PROMISED(gc_heap *, gc_heap_new, (size_t, gc_roots_fn, void *));
PROMISED(void, gc_heap_destroy, (gc_heap *));
PROMISED(void *, gc_heap_alloc, (gc_heap *, gc_type, size_t));
PROMISED(size_t, gc_heap_alloc_many, (gc_heap *, gc_type, size_t, size_t, void **));
PROMISED(size_t, gc_heap_collect, (gc_heap *));
PROMISED(size_t, gc_heap_pack, (gc_heap *));
PROMISED(size_t, gc_heap_safepoint, (gc_heap *));
PROMISED(void *, gc_heap_base, (const gc_heap *));
PROMISED(int, gc_heap_enter, (gc_heap *));
PROMISED(int, gc_heap_leave, (gc_heap *, gc_roots_fn, void *));
PROMISED(size_t, gc_heap_audit, (gc_heap *, uint32_t, gc_finding_fn, void *));
PROMISED(uint64_t, gc_heap_stat, (const gc_heap *, gc_stat_id));
PROMISED(int, gc_heap_verify, (gc_heap *));
PROMISED(void, gc_describe, (const void *));
PROMISED(int, gc_heap_set_option, (gc_heap *, const char *, const char *));
PROMISED(int, gc_heap_account, (gc_heap *, ptrdiff_t));
PROMISED(int, gc_heap_walk, (gc_heap *, int (*)(void *, void *), void *));
PROMISED(int, gc_heap_set_listener, (gc_heap *, void (*)(gc_event, void *), void *));
PROMISED(size_t, gc_heap_finalize_all, (gc_heap *));
PROMISED(gc_type, gc_type_of, (const void *));
PROMISED(uint64_t, gc_hash, (void *));
PROMISED(int, gc_set_option, (const char *, const char *));

#if GC_CONSERVATIVE != 1 || GC_LEAF != 2 || GC_TYPE_UNIQUE != 1 || GC_AUDIT_REPAIR != 1
#error "a constant has changed"
#endif

int main(void) {
  gc_trace_fn no_trace = 0;
  gc_type_info info = {"name", no_trace, 1, 2, 3, 4};
  gc_finding finding = {GC_FINDING_DANGLING, 1, &info, 2, 3, 4};
  gc_finding_kind kind = finding.kind;
  int types = info.pointer_words == 1 && info.count_offset == 2 && info.count_size == 3 && info.flags == 4;
  int findings = kind == 5 && finding.type == 1 && finding.size == 2 && finding.stored == 3 && finding.found == 4;
  return !(types && findings && GC_STAT_LIVE_BYTES == 0 && GC_STAT_PAUSE_MAX_NS == 8);
}
