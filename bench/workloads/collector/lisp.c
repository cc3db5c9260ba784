/* A small Lisp with closures, tail calls and environments made of 16-byte conses. A value is a tagged word, so
 * nearly every reference is an interior pointer. The live heap is small. Figure: wall time. */
#include "gc_peer.h"

typedef uintptr_t value;
enum { NIL = 0, TAG_MASK = 7, TAG_INT = 1, TAG_PAIR = 2, TAG_CLOSURE = 3, TAG_SYMBOL = 4 };
struct pair {
  value car, cdr;
};
struct closure {
  value parameters, body, environment;
};

enum { QUOTE, IF, LAMBDA, DEFINE, CAR, CDR, CONS, ADD, SUBTRACT, MULTIPLY, REMAINDER, LESS, MAX_SYMBOLS = 64 };
static char names[MAX_SYMBOLS][16] = {"quote", "if", "fn", "def", "car", "cdr", "cons", "+", "-", "*", "%", "<"};
static value globals[MAX_SYMBOLS];

static const char program[] =
    "(def range (fn (n acc) (if (< 0 n) (range (- n 1) (cons n acc)) acc)))"
    "(def fold (fn (f acc xs) (if xs (fold f (f acc (car xs)) (cdr xs)) acc)))"
    "(def onto (fn (xs ys) (fold (fn (acc x) (cons x acc)) ys xs)))"
    "(def map (fn (f xs) (onto (fold (fn (acc x) (cons (f x) acc)) () xs) ())))"
    "(def affine (fn (a b) (fn (x) (% (+ (* a x) b) 1000003))))"
    "(def compose (fn (f g) (fn (x) (f (g x)))))"
    "(def insert (fn (t k) (if t"
    "  (if (< k (car t))"
    "    (cons (car t) (cons (insert (car (cdr t)) k) (cdr (cdr t))))"
    "    (cons (car t) (cons (car (cdr t)) (insert (cdr (cdr t)) k))))"
    "  (cons k (cons () ())))))"
    "(def flatten (fn (t acc) (if t (flatten (car (cdr t)) (cons (car t) (flatten (cdr (cdr t)) acc))) acc)))"
    "(def sort (fn (xs) (flatten (fold insert () xs) ())))"
    "(def digest (fn (xs) (fold (fn (h x) (% (+ (* h 31) x) 1000000007)) 0 xs)))"
    "(def numbers (range 10000 ()))"
    "(def makers (map (fn (n) (compose (affine 618041 n) (fn (x) (* x x)))) (range 14 ())))"
    "(fold (fn (h f) (+ h (digest (sort (map f numbers))))) 0 makers)";

static value from_int(intptr_t n) { return (value)n << 3 | TAG_INT; }
static intptr_t to_int(value v) {
  CHECK((v & TAG_MASK) == TAG_INT);
  return (intptr_t)v >> 3;
}
static struct pair *to_pair(value v) {
  CHECK((v & TAG_MASK) == TAG_PAIR);
  return (struct pair *)(v - TAG_PAIR);
}
static value car(value v) { return to_pair(v)->car; }
static value cdr(value v) { return to_pair(v)->cdr; }
static value cons(value head, value tail) {
  struct pair *pair = must(gc_alloc(sizeof *pair));
  *pair = (struct pair){head, tail};
  return (value)pair + TAG_PAIR;
}

static value intern(const char *text, size_t length) {
  CHECK(length < sizeof names[0]);
  for (value i = 0;; i++) {
    CHECK(i < MAX_SYMBOLS);
    if (!names[i][0]) memcpy(names[i], text, length);
    if (strlen(names[i]) == length && memcmp(names[i], text, length) == 0) return i << 3 | TAG_SYMBOL;
  }
}

static value read_form(const char **text);
static value read_list(const char **text) {
  *text += strspn(*text, " ");
  if (**text == ')') {
    ++*text;
    return NIL;
  }
  value head = read_form(text);
  return cons(head, read_list(text));
}
static value read_form(const char **text) {
  const char *start = *text;
  if (*start == '(') {
    ++*text;
    return read_list(text);
  }
  *text += strcspn(start, " ()");
  return *start >= '0' && *start <= '9' ? from_int(atol(start)) : intern(start, (size_t)(*text - start));
}

static value lookup(value symbol, value environment) {
  for (; environment; environment = cdr(environment))
    if (car(car(environment)) == symbol) return cdr(car(environment));
  return globals[symbol >> 3];
}

static value primitive(value operation, value a, value b) {
  switch (operation) {
    case CONS: return cons(a, b);
    case ADD: return from_int(to_int(a) + to_int(b));
    case SUBTRACT: return from_int(to_int(a) - to_int(b));
    case MULTIPLY: return from_int(to_int(a) * to_int(b));
    case REMAINDER: return from_int(to_int(a) % to_int(b));
    default: return to_int(a) < to_int(b) ? from_int(1) : NIL;
  }
}

static value eval(value form, value environment) {
  for (;;) {
    if ((form & TAG_MASK) == TAG_SYMBOL) return lookup(form, environment);
    if ((form & TAG_MASK) != TAG_PAIR) return form;
    value head = car(form), rest = cdr(form);
    value operation = (head & TAG_MASK) == TAG_SYMBOL ? head >> 3 : MAX_SYMBOLS;
    switch (operation) {
      case QUOTE: return car(rest);
      case DEFINE: return globals[car(rest) >> 3] = eval(car(cdr(rest)), environment);
      case CAR: return car(eval(car(rest), environment));
      case CDR: return cdr(eval(car(rest), environment));
      case IF: form = car(eval(car(rest), environment) ? cdr(rest) : cdr(cdr(rest))); continue;
      case LAMBDA: {
        struct closure *made = must(gc_alloc(sizeof *made));
        *made = (struct closure){car(rest), car(cdr(rest)), environment};
        return (value)made + TAG_CLOSURE;
      }
    }
    if (operation <= LESS) {
      value first = eval(car(rest), environment);
      return primitive(operation, first, eval(car(cdr(rest)), environment));
    }
    value callee = eval(head, environment);
    CHECK((callee & TAG_MASK) == TAG_CLOSURE);
    const struct closure *closure = (const struct closure *)(callee - TAG_CLOSURE);
    value inner = closure->environment;
    for (value parameters = closure->parameters; parameters; parameters = cdr(parameters), rest = cdr(rest))
      inner = cons(cons(car(parameters), eval(car(rest), environment)), inner);
    form = closure->body;
    environment = inner;
  }
}

int main(void) {
  peer_start();
  value result = NIL;
  for (const char *text = program; *text;) result = eval(read_form(&text), NIL);
  return finish((uint64_t)to_int(result), 0x000000018b5ce3bbu);
}
