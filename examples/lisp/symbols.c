/* The symbol table, which also holds the globals. It is weak: a symbol with no global lives only while a value refers
 * to it. Symbols are hashed by name, since a pack changes their addresses. */
#include <stdlib.h>

#include "lisp.h"

void visit_symbols(gc_visitor *visitor, struct lisp *lisp) {
  for (size_t i = 0; i < BUCKETS; i++) {
    for (struct entry *entry = lisp->symbols[i]; entry; entry = entry->next) {
      bool defined = entry->global != UNBOUND;
      entry->symbol = defined ? gc_visit(visitor, entry->symbol) : gc_visit_weak(visitor, entry->symbol);
      visit_value(visitor, &entry->global);
    }
  }
}

/* A callback may not free, so the entries of dead symbols go here, before each use of their bucket. */
static void prune(struct entry **link) {
  for (struct entry *entry; (entry = *link);) {
    if (entry->symbol) {
      link = &entry->next;
    } else {
      *link = entry->next;
      free(entry);
    }
  }
}

static size_t hash(const char *name, size_t length) {
  size_t sum = 0;
  while (length--) sum = sum * 31 + (unsigned char)*name++;
  return sum;
}

value intern(struct lisp *lisp, const char *name, size_t length) {
  struct entry **bucket = &lisp->symbols[hash(name, length) % BUCKETS];
  prune(bucket);
  for (struct entry *entry = *bucket; entry; entry = entry->next) {
    const char *known = entry->symbol->name;
    if (strncmp(known, name, length) == 0 && known[length] == '\0') return BOX(TAG_SYMBOL, entry->symbol);
  }

  struct symbol *symbol = allocate(lisp, GC_LEAF, sizeof *symbol + length + 1);
  memcpy(symbol->name, name, length);
  symbol->name[length] = '\0';
  symbol->entry = malloc(sizeof *symbol->entry);
  if (!symbol->entry) fail(lisp, "out of memory for the symbol table");
  *symbol->entry = (struct entry){*bucket, symbol, UNBOUND};
  *bucket = symbol->entry;
  return BOX(TAG_SYMBOL, symbol);
}

void define(struct lisp *lisp, const char *name, value global) {
  symbol_of(intern(lisp, name, strlen(name)))->entry->global = global;
}

size_t count_symbols(struct lisp *lisp) {
  size_t count = 0;
  for (size_t i = 0; i < BUCKETS; i++) {
    prune(&lisp->symbols[i]);
    for (const struct entry *entry = lisp->symbols[i]; entry; entry = entry->next) count++;
  }
  return count;
}

void free_symbols(struct lisp *lisp) {
  for (size_t i = 0; i < BUCKETS; i++) {
    for (struct entry *entry; (entry = lisp->symbols[i]); free(entry)) lisp->symbols[i] = entry->next;
  }
}
