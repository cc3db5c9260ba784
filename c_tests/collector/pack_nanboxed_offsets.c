// NaN-boxed 32-bit offsets in a private heap survive packs and safepoints; doubles that look like offsets are
// untouched.
#include "collector.h"

enum { N = 4000, GARBAGE = 9 };
typedef uint64_t value;
#define ARRAY 0xfff9000000000000u
#define STRING 0xfffa000000000000u
#define DOUBLE 0x4010000000000000u
struct array {
  uint32_t length, id;
  value slots[];
};
static gc_heap *heap;
static gc_type array_type;
static char *base;
static value globals;

static void *unbox(value boxed) { return base + (uint32_t)boxed; }
static value *slots(value boxed) { return ((struct array *)unbox(boxed))->slots; }

static value visit(gc_visitor *visitor, value boxed) {
  if (boxed < ARRAY) return boxed;
  return boxed >> 32 << 32 | (uint32_t)((char *)gc_visit(visitor, unbox(boxed)) - base);
}

static void trace(gc_visitor *visitor, void *block, void *context) {
  CHECK(context == &globals);
  struct array *array = block;
  for (uint32_t i = 0; i < array->length; i++) array->slots[i] = visit(visitor, array->slots[i]);
}

static void roots(gc_visitor *visitor, void *context) {
  *(value *)context = visit(visitor, visit(visitor, *(value *)context));  // twice is harmless
}

static value make(value tag, gc_type type, size_t size) {
  char *block = gc_heap_alloc(heap, type, size);
  CHECK(block && block > base && (uint64_t)(block - base) <= UINT32_MAX);
  return tag | (uint32_t)(block - base);
}

static value make_array(uint32_t length, uint32_t id) {
  value boxed = make(ARRAY, array_type, sizeof(struct array) + length * sizeof(value));
  *(struct array *)unbox(boxed) = (struct array){length, id};
  return boxed;
}

static value make_object(int id) {
  value name = make(STRING, GC_LEAF, 100), object = make_array(4 + id % 3 * 10, id);
  snprintf(unbox(name), 100, "object %d", id);
  slots(object)[0] = name;
  slots(object)[1] = DOUBLE | (uint32_t)name;
  slots(object)[2] = DOUBLE | (uint32_t)~name;
  return object;
}

static void check(void) {
  CHECK(gc_heap_base(heap) == base && gc_heap_verify(heap) == 0);
  for (int i = 0; i < N; i++) {
    char name[32];
    struct array *object = unbox(slots(globals)[i]);
    snprintf(name, sizeof name, "object %d", i);
    CHECK(gc_base(object) == object && object->id == (uint32_t)i && strcmp(unbox(object->slots[0]), name) == 0);
    CHECK((object->slots[1] ^ object->slots[2]) == UINT32_MAX && object->slots[3] == slots(globals)[(i * 7 + 1) % N]);
  }
}

int main(void) {
  gc_type_info info = {.name = "array", .trace = trace};
  CHECK((array_type = gc_type_register(&info)) && (heap = gc_heap_new(64 << 20, roots, &globals)));
  base = gc_heap_base(heap);
  globals = make_array(N, 0);
  for (int i = 0; i < N; i++)
    for (int k = 0; k <= GARBAGE; k++) slots(globals)[i] = make_object(i);
  for (int i = 0; i < N; i++) slots(slots(globals)[i])[3] = slots(globals)[(i * 7 + 1) % N];

  gc_heap_collect(heap);
  check();
  uint64_t committed = gc_heap_stat(heap, GC_STAT_COMMITTED_BYTES);
  CHECK(gc_heap_pack(heap) > 0 && gc_heap_stat(heap, GC_STAT_MOVED_BYTES) > 0);
  CHECK(gc_heap_stat(heap, GC_STAT_COMMITTED_BYTES) <= committed / 2);
  check();

  for (int i = 0; i < 200000; i++) {  // three times the limit
    make_array(120, 0);
    gc_heap_safepoint(heap);
  }
  check();
  gc_heap_destroy(heap);
  return 0;
}
