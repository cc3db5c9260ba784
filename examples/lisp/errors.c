/* Errors jump out of the action in progress. Nothing needs undoing: what it allocated is garbage. */
#include <stdarg.h>

#include "lisp.h"

void fail(struct lisp *lisp, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(lisp->message, sizeof lisp->message, format, arguments);
  va_end(arguments);
  longjmp(lisp->escape, FAILED);
}

void fail_heap_full(struct lisp *lisp) {
  snprintf(lisp->message, sizeof lisp->message, "out of memory: the heap is full (--limit raises it)");
  longjmp(lisp->escape, HEAP_FULL);
}

static enum outcome attempt(struct lisp *lisp, action_fn *action) {
  switch (setjmp(lisp->escape)) {
    case FAILED: return FAILED;
    case HEAP_FULL: return HEAP_FULL;
  }
  action(lisp);
  return DONE;
}

/* An action changes the interpreter only after its last allocation, so one that met a full heap can be run again. */
bool perform(struct lisp *lisp, action_fn *action) {
  enum outcome outcome = attempt(lisp, action);
  if (outcome == HEAP_FULL && make_room(lisp)) outcome = attempt(lisp, action);
  return outcome == DONE;
}

const char *kind_of(value v) {
  switch (tag_of(v)) {
    case TAG_CONSTANT: return v == NIL ? "()" : "true";
    case TAG_SPECIAL: return "a special form";
    case TAG_PRIMITIVE:
    case TAG_CLOSURE: return "a function";
    case TAG_SYMBOL: return "a symbol";
    case TAG_PAIR: return "a pair";
    default: return "a number";
  }
}

value expect(struct lisp *lisp, value v, enum tag tag) {
  if (tag_of(v) != tag) fail(lisp, "expected %s, got %s", kind_of(BOX(tag, 0)), kind_of(v));
  return v;
}
