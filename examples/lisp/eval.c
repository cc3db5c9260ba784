/* The evaluator, as a machine that takes one small step at a time. Each function here returns the next state, and only
 * `step` stores it. A call in tail position leaves no frame, so loops run in constant space. */
#include "lisp.h"

enum special { QUOTE, IF, DEFINE, LAMBDA, BEGIN, SPECIALS };

static const struct {
  const char *name, *usage;
  size_t least, most;
} specials[SPECIALS] = {
    [QUOTE] = {"quote", "(quote FORM)", 1, 1},
    [IF] = {"if", "(if TEST THEN [ELSE])", 2, 3},
    [DEFINE] = {"define", "(define NAME FORM)", 2, 2},
    [LAMBDA] = {"lambda", "(lambda (NAME...) FORM...)", 2, SIZE_MAX},
    [BEGIN] = {"begin", "(begin FORM...)", 1, SIZE_MAX},
};

void define_special_forms(struct lisp *lisp) {
  for (int i = 0; i < SPECIALS; i++) define(lisp, specials[i].name, BOX(TAG_SPECIAL, i));
}

value reverse(struct lisp *lisp, value list) {
  value reversed = NIL;
  for (; list != NIL; list = cdr(lisp, list)) reversed = cons(lisp, car(lisp, list), reversed);
  return reversed;
}

size_t length_of(struct lisp *lisp, value list) {
  size_t length = 0;
  for (; list != NIL; list = cdr(lisp, list)) length++;
  return length;
}

/* An environment is a list of (symbol . value) pairs, the innermost first. */
static value look_up(struct lisp *lisp, value symbol, value environment) {
  for (; environment != NIL; environment = cdr(lisp, environment)) {
    const struct pair *binding = pair_of(car(lisp, environment));
    if (binding->car == symbol) return binding->cdr;
  }
  value global = symbol_of(symbol)->entry->global;
  if (global == UNBOUND) fail(lisp, "%s is not defined", symbol_of(symbol)->name);
  return global;
}

static struct machine evaluating(value form, value environment, value frames) {
  return (struct machine){false, form, environment, frames};
}

static struct machine returning(value result, value frames) { return (struct machine){true, result, NIL, frames}; }

/* Evaluates the first of the frame's forms, while the frame waits with the rest. */
static struct machine descend(struct lisp *lisp, struct frame frame) {
  value first = car(lisp, frame.forms);
  frame.forms = cdr(lisp, frame.forms);
  return evaluating(first, frame.environment, new_frame(lisp, frame));
}

static struct machine start_body(struct lisp *lisp, value forms, value environment, value frames) {
  if (cdr(lisp, forms) == NIL) return evaluating(car(lisp, forms), environment, frames);
  return descend(lisp, (struct frame){FRAME_BODY, forms, NIL, NIL, environment, frames});
}

static struct machine start_special(struct lisp *lisp, enum special special, value forms, value environment,
                                    value frames) {
  size_t count = length_of(lisp, forms);
  if (count < specials[special].least || count > specials[special].most)
    fail(lisp, "expected %s", specials[special].usage);
  value first = car(lisp, forms), rest = cdr(lisp, forms);
  switch (special) {
    case QUOTE: return returning(first, frames);
    case IF: return descend(lisp, (struct frame){FRAME_IF, forms, NIL, NIL, environment, frames});
    case DEFINE:
      return descend(lisp,
                     (struct frame){FRAME_DEFINE, rest, expect(lisp, first, TAG_SYMBOL), NIL, environment, frames});
    case LAMBDA:
      for (value names = first; names != NIL; names = cdr(lisp, names)) expect(lisp, car(lisp, names), TAG_SYMBOL);
      return returning(new_closure(lisp, (struct closure){first, rest, environment}), frames);
    default: return start_body(lisp, forms, environment, frames);
  }
}

static struct machine evaluate(struct lisp *lisp, value form, value environment, value frames) {
  if (tag_of(form) == TAG_SYMBOL) return returning(look_up(lisp, form, environment), frames);
  if (tag_of(form) != TAG_PAIR) return returning(form, frames);
  value head = car(lisp, form);
  if (tag_of(head) == TAG_SYMBOL) head = look_up(lisp, head, environment);
  if (tag_of(head) == TAG_SPECIAL) return start_special(lisp, payload_of(head), cdr(lisp, form), environment, frames);
  return descend(lisp, (struct frame){FRAME_CALL, form, NIL, NIL, environment, frames});
}

static struct machine apply(struct lisp *lisp, value function, value arguments, value frames) {
  if (tag_of(function) == TAG_PRIMITIVE) return returning(call_primitive(lisp, function, arguments), frames);
  const struct closure *closure = block_of(expect(lisp, function, TAG_CLOSURE));
  size_t wanted = length_of(lisp, closure->parameters), given = length_of(lisp, arguments);
  if (wanted != given) fail(lisp, "the function takes %zu argument(s), got %zu", wanted, given);
  value environment = closure->environment;
  for (value names = closure->parameters; names != NIL; names = cdr(lisp, names), arguments = cdr(lisp, arguments)) {
    environment = cons(lisp, cons(lisp, car(lisp, names), car(lisp, arguments)), environment);
  }
  return start_body(lisp, closure->body, environment, frames);
}

/* A step that is run again only overwrites its own store. */
static void add_result(struct lisp *lisp, struct frame *frame, value result) {
  value last = cons(lisp, result, NIL);
  if (frame->last == NIL)
    frame->results = last;
  else
    GC_STORE(lisp->barrier, pair_of(frame->last)->cdr, last);
  frame->last = last;
}

/* Hands a result to a copy of the frame that waited for it. */
static struct machine resume(struct lisp *lisp, struct frame frame, value result) {
  switch (frame.kind) {
    case FRAME_IF: {
      value branch = result != NIL ? frame.forms : cdr(lisp, frame.forms);
      return evaluating(branch == NIL ? NIL : car(lisp, branch), frame.environment, frame.next);
    }
    case FRAME_DEFINE: symbol_of(frame.results)->entry->global = result; return returning(frame.results, frame.next);
    case FRAME_BODY: return start_body(lisp, frame.forms, frame.environment, frame.next);
    default: {
      add_result(lisp, &frame, result);
      if (frame.forms != NIL) return descend(lisp, frame);
      return apply(lisp, car(lisp, frame.results), cdr(lisp, frame.results), frame.next);
    }
  }
}

void step(struct lisp *lisp) {
  struct machine now = lisp->machine;
  lisp->machine = now.returning ? resume(lisp, *(struct frame *)block_of(now.frames), now.subject)
                                : evaluate(lisp, now.subject, now.environment, now.frames);
}
