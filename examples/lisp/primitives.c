/* The built-in functions. */
#include "lisp.h"

enum primitive {
  ADD,
  SUBTRACT,
  MULTIPLY,
  DIVIDE,
  LESS,
  EQUAL,
  CONS,
  CAR,
  CDR,
  IS_PAIR,
  IS_SAME,
  LIST,
  PRINT,
  SYMBOL,
  SYMBOL_COUNT,
  PRIMITIVES
};
enum { ANY = -1 };

static const struct {
  const char *name;
  int arguments;
} primitives[PRIMITIVES] = {
    [ADD] = {"+", 2},         [SUBTRACT] = {"-", 2},    [MULTIPLY] = {"*", 2},
    [DIVIDE] = {"/", 2},      [LESS] = {"<", 2},        [EQUAL] = {"=", 2},
    [CONS] = {"cons", 2},     [CAR] = {"car", 1},       [CDR] = {"cdr", 1},
    [IS_PAIR] = {"pair?", 1}, [IS_SAME] = {"eq?", 2},   [LIST] = {"list", ANY},
    [PRINT] = {"print", ANY}, [SYMBOL] = {"symbol", 2}, [SYMBOL_COUNT] = {"symbol-count", 0},
};

void define_primitives(struct lisp *lisp) {
  for (int i = 0; i < PRIMITIVES; i++) define(lisp, primitives[i].name, BOX(TAG_PRIMITIVE, i));
}

static value truth(bool holds) { return holds ? TRUE : NIL; }

static double number(struct lisp *lisp, value v) {
  if (!is_number(v)) fail(lisp, "expected a number, got %s", kind_of(v));
  return number_of(v);
}

static value print_line(struct lisp *lisp, value items) {
  for (; items != NIL; items = cdr(lisp, items)) {
    print(car(lisp, items), 0);
    if (cdr(lisp, items) != NIL) putchar(' ');
  }
  putchar('\n');
  return NIL;
}

/* (symbol 'item 7) is item7. */
static value numbered_symbol(struct lisp *lisp, value stem, value suffix) {
  char name[128];
  int length =
      snprintf(name, sizeof name, "%s%.15g", symbol_of(expect(lisp, stem, TAG_SYMBOL))->name, number(lisp, suffix));
  if (length >= (int)sizeof name) fail(lisp, "the name is too long");
  return intern(lisp, name, length);
}

value call_primitive(struct lisp *lisp, value primitive, value arguments) {
  enum primitive which = payload_of(primitive);
  int wanted = primitives[which].arguments;
  size_t given = length_of(lisp, arguments);
  if (wanted != ANY && given != (size_t)wanted)
    fail(lisp, "%s takes %d argument(s), got %zu", primitives[which].name, wanted, given);
  value a = given > 0 ? car(lisp, arguments) : NIL, b = given > 1 ? car(lisp, cdr(lisp, arguments)) : NIL;
  switch (which) {
    case ADD: return from_number(number(lisp, a) + number(lisp, b));
    case SUBTRACT: return from_number(number(lisp, a) - number(lisp, b));
    case MULTIPLY: return from_number(number(lisp, a) * number(lisp, b));
    case DIVIDE: return from_number(number(lisp, a) / number(lisp, b));
    case LESS: return truth(number(lisp, a) < number(lisp, b));
    case EQUAL: return truth(number(lisp, a) == number(lisp, b));
    case CONS: return cons(lisp, a, b);
    case CAR: return car(lisp, a);
    case CDR: return cdr(lisp, a);
    case IS_PAIR: return truth(tag_of(a) == TAG_PAIR);
    case IS_SAME: return truth(a == b);
    case LIST: return arguments;
    case PRINT: return print_line(lisp, arguments);
    case SYMBOL: return numbered_symbol(lisp, a, b);
    default: return from_number(count_symbols(lisp));
  }
}
