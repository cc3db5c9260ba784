/* A value is 64 bits: a double, or a NaN whose top 16 bits are a tag and whose low 48 are an address or an index. */
#ifndef LISP_VALUE_H
#define LISP_VALUE_H
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef uint64_t value;

enum tag {
  TAG_CONSTANT = 0xfff9, /* the first pattern above the NaN that arithmetic makes */
  TAG_SPECIAL,
  TAG_PRIMITIVE,
  TAG_SYMBOL, /* this tag and those after it hold the address of a block */
  TAG_PAIR,
  TAG_CLOSURE,
  TAG_FRAME,
};

#define BOX(tag, payload) ((value)(tag) << 48 | (value)(payload))
#define NIL BOX(TAG_CONSTANT, 0)
#define TRUE BOX(TAG_CONSTANT, 1)
#define UNBOUND BOX(TAG_CONSTANT, 2)

static inline unsigned tag_of(value v) { return v >> 48; }
static inline uint64_t payload_of(value v) { return v << 16 >> 16; }
static inline bool is_number(value v) { return tag_of(v) < TAG_CONSTANT; }
static inline bool is_block(value v) { return tag_of(v) >= TAG_SYMBOL; }
static inline void *block_of(value v) { return (void *)(uintptr_t)payload_of(v); }

static inline value from_number(double number) {
  value v;
  memcpy(&v, &number, sizeof v);
  return v;
}

static inline double number_of(value v) {
  double number;
  memcpy(&number, &v, sizeof number);
  return number;
}

/* The blocks. None is changed once it is made, but for the last pair of a call's results. */

struct pair {
  value car, cdr;
};

struct closure {
  value parameters, body, environment;
};

/* Work that waits for a result. */
struct frame {
  enum frame_kind { FRAME_IF, FRAME_DEFINE, FRAME_BODY, FRAME_CALL } kind;
  value forms;         /* those that are still to come */
  value results, last; /* of a call's forms so far, and their last pair; or the name to define */
  value environment, next;
};

struct symbol {
  struct entry *entry; /* in the symbol table, outside the heap */
  char name[];
};

static inline struct pair *pair_of(value v) { return block_of(v); }
static inline struct symbol *symbol_of(value v) { return block_of(v); }
#endif
