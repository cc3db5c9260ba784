/* Many small private heaps at once (the argument), each with a list of 200 blocks in four sizes, and each collected
 * once. Figures: resident memory and kernel page tables per heap, and the time to make and to destroy one. */
#include "../common.h"
#include <hunkgc.h>

enum { LIMIT = 1 << 20, BLOCKS = 200 };

struct block {
  struct block *next;
  long owner;
};
struct instance {
  gc_heap *heap;
  struct block *head;
};

static void visit_head(gc_visitor *visitor, void *context) {
  struct instance *instance = context;
  instance->head = gc_visit(visitor, instance->head);
}

static void start(struct instance *instance, gc_type type, long id) {
  static const size_t sizes[4] = {16, 32, 64, 128};
  instance->heap = must(gc_heap_new(LIMIT, visit_head, instance));
  for (int i = 0; i < BLOCKS; i++) {
    struct block *block = must(gc_heap_alloc(instance->heap, type, sizes[i % 4]));
    *block = (struct block){instance->head, id};
    instance->head = block;
  }
  gc_heap_collect(instance->heap);
}

int main(int argc, char **argv) {
  long count = number_argument(argc, argv, 1), blocks = 0;
  gc_type type = gc_type_register(&(gc_type_info){.name = "block", .pointer_words = 1});
  struct instance *instances = must(calloc(count, sizeof *instances));

  double resident = status_mib("VmRSS:"), tables = status_mib("VmPTE:");
  uint64_t began = now_ns();
  for (long id = 0; id < count; id++) start(&instances[id], type, id);
  figure("start_us", ms_since(began) * 1000 / count);
  figure("resident_kib", (status_mib("VmRSS:") - resident) * 1024 / count);
  figure("page_tables_kib", (status_mib("VmPTE:") - tables) * 1024 / count);

  for (long id = 0; id < count; id++)
    for (const struct block *block = instances[id].head; block; block = block->next, blocks++)
      CHECK(block->owner == id);
  CHECK(blocks == count * BLOCKS);

  began = now_ns();
  for (long id = 0; id < count; id++) gc_heap_destroy(instances[id].heap);
  figure("destroy_us", ms_since(began) * 1000 / count);
  printf("blocks %ld\n", blocks);
  return 0;
}
