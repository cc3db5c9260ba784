// What the soak's threads make and pass around. An item's contents follow from its header, so anyone can check it.
#pragma once
#include "cells.h"

enum item_kind { BUFFER, LEAF, TREE, LIST, WEAK, PRIVATE_HEAP, ITEM_KINDS };

struct item {
  void *parts[2];
  gc_heap *heap;
  enum item_kind kind;
  unsigned char byte;
  size_t size;
};

static long finalizers_run;

static void check_finalized(void *block, void *context UNUSED) {
  const struct cell *cell = block;
  CHECK(is_cell(cell, 0) && (!cell->next || is_cell(cell->next, 1)));
  INCREMENT(finalizers_run);
}

static void *must(void *block) {
  CHECK(block);
  return block;
}

// Conservative nodes that point into the middle of each other, with stamped leaves.
static void *new_tree(size_t depth, uint64_t id) {
  if (depth == 0) return stamped(id);
  char **node = must(gc_alloc(32));
  CHECK(all_bytes(node, 32, 0));
  for (int side = 0; side < 2; side++) SET(node[side], (char *)new_tree(depth - 1, 2 * id + side) + 8);
  return node;
}

static void check_tree(char **node, size_t depth, uint64_t id) {
  CHECK(depth ? gc_base(node) == node : intact(node, id));
  for (int side = 0; depth && side < 2; side++) check_tree((char **)(node[side] - 8), depth - 1, 2 * id + side);
}

static void check_item(const struct item *item) {
  CHECK(gc_base(item) == item);
  switch (item->kind) {
    case BUFFER:
    case LEAF: return CHECK(gc_size(item->parts[0]) >= item->size && all_bytes(item->parts[0], item->size, item->byte));
    case TREE: return check_tree(item->parts[0], item->size, item->byte);
    case WEAK:
      CHECK(gc_weak_key(item->parts[1]) == item->parts[0]);
      return check_list(gc_weak_value(item->parts[1]), item->size);
    default: return check_list(item->parts[0], item->size);
  }
}

static gc_type item_type;

static void fill_item(struct item *item, size_t size, uint64_t *random) {
  memset(item->parts[0], item->byte = next_random(random), item->size = size);
}

static size_t buffer_size(uint64_t *random) {
  return next_random(random) % 20000 ? random_size(random, next_random(random) % 16 ? 11 : 20)
                                     : 16 * MIB + random_size(random, 24);
}

// Items that own memory are from malloc. The others are typed, so that a pack can move their parts.
static struct item *new_item(uint64_t *random) {
  enum item_kind kind = next_random(random) % 64 ? next_random(random) % 8 % PRIVATE_HEAP : PRIVATE_HEAP;
  int is_manual = kind == BUFFER || kind == PRIVATE_HEAP;
  struct item *item = must(is_manual ? calloc(1, sizeof *item) : gc_alloc_typed(item_type, sizeof *item));
  size_t size = kind == TREE ? next_random(random) % 7 : kind <= LEAF ? buffer_size(random) : random_size(random, 8);
  *item = (struct item){.kind = kind, .size = size, .byte = next_random(random)};
  if (kind <= LEAF) {
    SET(item->parts[0], must(kind == LEAF ? gc_alloc_leaf(size) : memalign(random_size(random, 7), size)));
    fill_item(item, size, random);
  } else if (kind == TREE) {
    SET(item->parts[0], new_tree(size, item->byte));
  } else {
    if (kind == PRIVATE_HEAP) item->heap = heap_rooted_at(&item->parts[0], 0);
    SET(item->parts[0], sparse_list(item->heap, size, 1 + next_random(random) % 4));
    if (next_random(random) % 4 == 0) CHECK(gc_set_finalizer(item->parts[0], check_finalized, NULL) == 0);
  }
  if (kind == WEAK) {
    void *key = stamped(0);
    SET(item->parts[1], must(gc_weak_new(key, item->parts[0])));
    SET(item->parts[0], key);
  }
  return item;
}

static void rebuild_in_road(struct item *item, uint64_t *random) {
  CHECK(gc_heap_enter(item->heap) == 0);
  item->size = random_size(random, next_random(random) % 32 ? 10 : 15);
  item->parts[0] = sparse_list(item->heap, item->size, 1 + next_random(random) % 4);
  CHECK(gc_heap_leave(item->heap, visit_slot, &item->parts[0]) == 0);
  gc_heap_pack(item->heap);
  gc_heap_collect(item->heap);  // what was kept for a finalizer
  CHECK(gc_heap_verify(item->heap) == 0 && must_audit(item->heap) == 0);
}

// A part leaves its item before it is freed, or a leak check could find a dangling reference.
static void change_item(struct item *item, uint64_t *random) {
  if (item->kind <= LEAF) {
    size_t size = buffer_size(random);
    SET(item->parts[0], must(realloc(EXCHANGE(item->parts[0], NULL), size)));
    CHECK(all_bytes(item->parts[0], size < item->size ? size : item->size, item->byte));
    fill_item(item, size, random);
  } else if (item->kind == LIST) {
    SET(item->parts[0],
        must(gc_realloc(EXCHANGE(item->parts[0], NULL), sizeof(struct cell) + random_size(random, 10))));
  } else if (item->kind == PRIVATE_HEAP) {
    rebuild_in_road(item, random);
  }
}

// Some collectable items are freed, and the rest left to die.
static void drop_item(struct item *item) {
  check_item(item);
  if (item->heap) gc_heap_destroy(item->heap);
  if (item->kind != BUFFER && !item->heap && item->byte % 4) return;
  if (!item->heap) free(EXCHANGE(item->parts[0], NULL));
  free(item);
}
