/* A small Lisp in a private heap; docs/embedding.md walks through it.
 *
 * Allocation never collects or moves anything, so C locals may hold values freely within one step of the machine.
 * Between steps, where blocks do move, every value is in `struct lisp`. */
#ifndef LISP_H
#define LISP_H
#include <hunkgc_inline.h>
#include <setjmp.h>
#include <stdio.h>

#include "value.h"

/* The evaluator's whole state. Its stack is a list of frames in the heap, so recursion is bounded by the heap alone. */
struct machine {
  bool returning;
  value subject; /* the form to evaluate or, when returning, its result */
  value environment, frames;
};

struct entry {
  struct entry *next;
  struct symbol *symbol; /* NULL once it has died */
  value global;
};

struct source {
  const char *text, *end;
  int line;
};

enum { BUCKETS = 256, MAX_NESTING = 1000 };
enum outcome { DONE, FAILED, HEAP_FULL };

struct lisp {
  gc_heap *heap;
  gc_barrier *barrier;
  size_t limit;
  gc_type pair_type, closure_type, frame_type;
  struct machine machine;
  struct entry *symbols[BUCKETS];
  struct source source;
  jmp_buf escape;
  char message[160];
};

typedef void action_fn(struct lisp *lisp);

/* heap.c */
bool open_heap(struct lisp *lisp, size_t limit);
void close_heap(struct lisp *lisp);
bool make_room(struct lisp *lisp);
void visit_value(gc_visitor *visitor, value *slot);
void visit_roots(gc_visitor *visitor, void *context);
void *allocate(struct lisp *lisp, gc_type type, size_t size);
value cons(struct lisp *lisp, value car, value cdr);
value new_closure(struct lisp *lisp, struct closure fields);
value new_frame(struct lisp *lisp, struct frame fields);

/* symbols.c */
value intern(struct lisp *lisp, const char *name, size_t length);
void define(struct lisp *lisp, const char *name, value global);
void visit_symbols(gc_visitor *visitor, struct lisp *lisp);
size_t count_symbols(struct lisp *lisp);
void free_symbols(struct lisp *lisp);

/* errors.c */
_Noreturn void fail(struct lisp *lisp, const char *format, ...) __attribute__((format(printf, 2, 3)));
_Noreturn void fail_heap_full(struct lisp *lisp);
bool perform(struct lisp *lisp, action_fn *action);
value expect(struct lisp *lisp, value v, enum tag tag);
const char *kind_of(value v);

/* syntax.c */
bool skip_blanks(struct source *source);
value read_form(struct lisp *lisp, struct source *source, int depth);
void print(value v, int depth);

/* eval.c */
void define_special_forms(struct lisp *lisp);
void step(struct lisp *lisp);
value reverse(struct lisp *lisp, value list);
size_t length_of(struct lisp *lisp, value list);

/* primitives.c */
void define_primitives(struct lisp *lisp);
value call_primitive(struct lisp *lisp, value primitive, value arguments);

static inline value car(struct lisp *lisp, value v) { return pair_of(expect(lisp, v, TAG_PAIR))->car; }
static inline value cdr(struct lisp *lisp, value v) { return pair_of(expect(lisp, v, TAG_PAIR))->cdr; }
#endif
