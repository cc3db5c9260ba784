/* What the collector knows of this Lisp: where values are, in each type of block and outside the heap. */
#include "lisp.h"

void visit_value(gc_visitor *visitor, value *slot) {
  if (is_block(*slot)) *slot = BOX(tag_of(*slot), gc_visit(visitor, block_of(*slot)));
}

static void trace_pair(gc_visitor *visitor, void *block, void *context) {
  (void)context;
  struct pair *pair = block;
  visit_value(visitor, &pair->car);
  visit_value(visitor, &pair->cdr);
}

static void trace_closure(gc_visitor *visitor, void *block, void *context) {
  (void)context;
  struct closure *closure = block;
  visit_value(visitor, &closure->parameters);
  visit_value(visitor, &closure->body);
  visit_value(visitor, &closure->environment);
}

static void trace_frame(gc_visitor *visitor, void *block, void *context) {
  (void)context;
  struct frame *frame = block;
  visit_value(visitor, &frame->forms);
  visit_value(visitor, &frame->results);
  visit_value(visitor, &frame->last);
  visit_value(visitor, &frame->environment);
  visit_value(visitor, &frame->next);
}

void visit_roots(gc_visitor *visitor, void *context) {
  struct lisp *lisp = context;
  visit_value(visitor, &lisp->machine.subject);
  visit_value(visitor, &lisp->machine.environment);
  visit_value(visitor, &lisp->machine.frames);
  visit_symbols(visitor, lisp);
}

bool open_heap(struct lisp *lisp, size_t limit) {
  lisp->pair_type = gc_type_register(&(gc_type_info){.name = "pair", .trace = trace_pair});
  lisp->closure_type = gc_type_register(&(gc_type_info){.name = "closure", .trace = trace_closure});
  lisp->frame_type = gc_type_register(&(gc_type_info){.name = "frame", .trace = trace_frame});
  if (!lisp->pair_type || !lisp->closure_type || !lisp->frame_type) return false;
  lisp->limit = limit;
  lisp->heap = gc_heap_new(limit, visit_roots, lisp);
  return lisp->heap && (lisp->barrier = gc_heap_barrier(lisp->heap));
}

void close_heap(struct lisp *lisp) {
  gc_heap_destroy(lisp->heap);
  free_symbols(lisp);
}

/* A heap that is still seven eighths full counts as full: going on would mean a pack every few steps. */
bool make_room(struct lisp *lisp) {
  gc_heap_pack(lisp->heap);
  return gc_heap_stat(lisp->heap, GC_STAT_LIVE_BYTES) < lisp->limit / 8 * 7;
}

void *allocate(struct lisp *lisp, gc_type type, size_t size) {
  void *block = gc_heap_alloc(lisp->heap, type, size);
  if (!block) fail_heap_full(lisp);
  return block;
}

value cons(struct lisp *lisp, value car, value cdr) {
  struct pair *pair = allocate(lisp, lisp->pair_type, sizeof *pair);
  *pair = (struct pair){car, cdr};
  return BOX(TAG_PAIR, pair);
}

value new_closure(struct lisp *lisp, struct closure fields) {
  struct closure *closure = allocate(lisp, lisp->closure_type, sizeof *closure);
  *closure = fields;
  return BOX(TAG_CLOSURE, closure);
}

value new_frame(struct lisp *lisp, struct frame fields) {
  struct frame *frame = allocate(lisp, lisp->frame_type, sizeof *frame);
  *frame = fields;
  return BOX(TAG_FRAME, frame);
}
