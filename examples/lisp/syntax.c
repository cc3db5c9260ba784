/* From text to values and back. Both directions recurse in C, so both bound their depth. */
#include <ctype.h>
#include <stdlib.h>

#include "lisp.h"

/* Returns whether any text is left. */
bool skip_blanks(struct source *source) {
  for (bool in_comment = false; source->text < source->end; source->text++) {
    char c = *source->text;
    if (c == '\n') source->line++;
    in_comment = c == ';' || (in_comment && c != '\n');
    if (!in_comment && !isspace((unsigned char)c)) return true;
  }
  return false;
}

static bool is_in_atom(unsigned char c) { return c > ' ' && c != 0x7f && !strchr("()';\"", c); }

static value read_atom(struct lisp *lisp, struct source *source) {
  const char *start = source->text;
  while (is_in_atom(*source->text)) source->text++;
  size_t length = source->text - start;
  if (length == 0) fail(lisp, "unexpected character 0x%02x", (unsigned char)*start);
  if (!isdigit((unsigned char)start[*start == '-'])) return intern(lisp, start, length);

  char *end;
  double number = strtod(start, &end);
  if (end != source->text) fail(lisp, "%.*s is not a number", (int)length, start);
  return from_number(number);
}

static value read_list(struct lisp *lisp, struct source *source, int depth) {
  value items = NIL;
  while (skip_blanks(source) && *source->text != ')') items = cons(lisp, read_form(lisp, source, depth + 1), items);
  if (source->text == source->end) fail(lisp, "missing )");
  source->text++;
  return reverse(lisp, items);
}

value read_form(struct lisp *lisp, struct source *source, int depth) {
  if (depth > MAX_NESTING) fail(lisp, "forms are nested more than %d deep", MAX_NESTING);
  if (!skip_blanks(source)) fail(lisp, "the text ends where a form should be");
  switch (*source->text) {
    case ')': fail(lisp, "unexpected )");
    case '(': source->text++; return read_list(lisp, source, depth);
    case '\'':
      source->text++;
      value quoted = cons(lisp, read_form(lisp, source, depth + 1), NIL);
      return cons(lisp, intern(lisp, "quote", strlen("quote")), quoted);
    default: return read_atom(lisp, source);
  }
}

static void print_list(value list, int depth) {
  for (char before = '('; tag_of(list) == TAG_PAIR; list = pair_of(list)->cdr, before = ' ') {
    putchar(before);
    print(pair_of(list)->car, depth + 1);
  }
  if (list != NIL) {
    fputs(" . ", stdout);
    print(list, depth + 1);
  }
  putchar(')');
}

void print(value v, int depth) {
  if (depth > MAX_NESTING) {
    fputs("...", stdout);
  } else if (is_number(v)) {
    printf("%.15g", number_of(v));
  } else if (tag_of(v) == TAG_PAIR) {
    print_list(v, depth);
  } else if (tag_of(v) == TAG_SYMBOL) {
    fputs(symbol_of(v)->name, stdout);
  } else {
    printf(tag_of(v) == TAG_CONSTANT ? "%s" : "<%s>", kind_of(v));
  }
}
