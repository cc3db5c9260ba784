// An audit of a private heap reports each planted fault once and nothing else; repair frees leaks and corrects counts.
#include "collector.h"

enum { N = 50, KINDS = 6 };
struct noun {
  uint32_t tag, count;
  struct noun *child;
};
static gc_heap *heap;
static gc_type plain, counted, unique;
static struct noun *good[N], *wrong[N], *shared[N], *aliases[N], *borrowed[N], *dangling[N], *leaks[N];
static size_t seen[KINDS];

static void trace(gc_visitor *visitor, void *block, void *context UNUSED) {
  struct noun *noun = block;
  noun->child = gc_visit(visitor, noun->child);
}

static void roots(gc_visitor *visitor, void *context UNUSED) {
  struct noun **tables[] = {good, wrong, shared, aliases, dangling};
  for (int t = 0; t < 5; t++)
    for (int i = 0; i < N; i++) tables[t][i] = gc_visit(visitor, tables[t][i]);
  gc_visit_range(visitor, borrowed, sizeof borrowed);
}

static struct noun *make(gc_type type, uint32_t count, struct noun *child) {
  struct noun *noun = gc_heap_alloc(heap, type, sizeof *noun);
  CHECK(noun);
  *noun = (struct noun){0xfeed, count, child};
  return noun;
}

static int among(struct noun **table, void *block) {
  for (int i = 0; i < N; i++)
    if (table[i] == block) return 1;
  return 0;
}

static void found(const gc_finding *finding, void *context) {
  CHECK(context == seen && (unsigned)finding->kind < KINDS);
  seen[finding->kind]++;
  if (finding->kind == GC_FINDING_DANGLING) return;
  CHECK(finding->size >= sizeof(struct noun));
  if (finding->kind == GC_FINDING_WRONG_COUNT) {
    CHECK(among(wrong, finding->block) && finding->type == counted);
    CHECK(finding->found == 1 && (finding->stored == 0 || finding->stored == 5));
  } else if (finding->kind == GC_FINDING_ALIAS)
    CHECK(among(shared, finding->block) && finding->type == unique);
  else if (finding->kind == GC_FINDING_ONLY_BORROWED)
    CHECK(among(borrowed, finding->block));
  else
    CHECK(finding->type == plain && (finding->kind == GC_FINDING_LEAK || !among(leaks, finding->block)));
}

static size_t audit(uint32_t flags) {
  memset(seen, 0, sizeof seen);
  return gc_heap_audit(heap, flags, found, seen);
}

int main(void) {
  gc_type_info info = {.name = "plain", .trace = trace};
  plain = gc_type_register(&info);
  info = (gc_type_info){.name = "unique", .trace = trace, .flags = GC_TYPE_UNIQUE};
  unique = gc_type_register(&info);
  info =
      (gc_type_info){.name = "counted", .trace = trace, .count_offset = offsetof(struct noun, count), .count_size = 4};
  counted = gc_type_register(&info);
  CHECK(plain && unique && counted && (heap = gc_heap_new(0, roots, NULL)));

  for (int i = 0; i < N; i += 2) {
    struct noun *child = make(counted, 2, make(unique, 0, NULL));
    good[i] = make(counted, 1, child);
    good[i + 1] = make(counted, 1, child);
  }
  CHECK(audit(0) == 0);

  for (int i = 0; i < N; i++) {
    wrong[i] = make(counted, i % 2 * 5, NULL);
    shared[i] = aliases[i] = make(unique, 0, NULL);
    borrowed[i] = make(counted, 1, NULL);
    dangling[i] = make(plain, 0, NULL);
    leaks[i] = make(plain, 0, make(plain, 0, NULL));  // one leak and one indirect
    struct noun *cycle = make(plain, 0, NULL);        // one leak and two indirect
    cycle->child = make(plain, 0, make(plain, 0, cycle));
  }
  for (int i = 0; i < N; i++) gc_free(dangling[i]);
  for (int repeat = 0; repeat < 2; repeat++) {  // an audit alone changes nothing
    CHECK(audit(0) == 9 * N);
    CHECK(seen[GC_FINDING_LEAK] == 2 * N && seen[GC_FINDING_INDIRECT_LEAK] == 3 * N);
    CHECK(seen[GC_FINDING_WRONG_COUNT] == N && seen[GC_FINDING_ALIAS] == N);
    CHECK(seen[GC_FINDING_ONLY_BORROWED] == N && seen[GC_FINDING_DANGLING] == N);
  }

  for (int i = 0; i < N; i++) {
    gc_free(borrowed[i]);
    aliases[i] = borrowed[i] = dangling[i] = NULL;
  }
  CHECK(audit(GC_AUDIT_REPAIR) == 6 * N);
  for (int i = 0; i < N; i++) CHECK(!gc_base(leaks[i]) && wrong[i]->count == 1 && wrong[i]->tag == 0xfeed);
  CHECK(audit(0) == 0);

  for (int i = 0; i < N; i++) make(plain, 0, NULL);  // a collection takes leaks too
  CHECK(audit(0) == N);
  gc_heap_collect(heap);
  CHECK(audit(0) == 0 && gc_heap_verify(heap) == 0);
  gc_heap_destroy(heap);
  return 0;
}
