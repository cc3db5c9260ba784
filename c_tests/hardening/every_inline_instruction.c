// A thread is halted after each instruction of inline allocations. There a pack loses none of its blocks.
// options: markers=1
#include "cells.h"
#include "stepping.h"
#include <hunkgc_inline.h>

enum { CELLS = 24 };

// Each new block holds the only pointer to the one before, as soon as the compiler lets it.
static void link_cells(int is_stepped) {
  gc_type typed = cell_type();
  struct cell *list = NULL;
  if (is_stepped) toggle_stepping();
  for (uint64_t id = CELLS; id-- > 0;) {
    struct cell *cell = gc_inline_alloc(NULL, id % 2 ? typed : GC_CONSERVATIVE, sizeof *cell);
    *cell = (struct cell){list, NULL, id, ~id};
    list = cell;
  }
  if (is_stepped) toggle_stepping();
  check_list(list, CELLS);
}

static void pack(int halt UNUSED) { must_pack(NULL); }

int main(void) { step_through(link_cells, (action *[]){pack, NULL}); }
