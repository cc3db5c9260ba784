// A chain of weak pairs lives while its first key does and dies whole in one collection, before any finalizer runs.
#include "collector.h"

enum { CHAINS = 200, LINKS = 12 };
struct value {
  void *own_key, *next_key;
};
static gc_weak *links[CHAINS][LINKS];
static void *volatile heads[CHAINS];
static int finalized;

static void finalize(void *block, void *context) {
  (void)block;
  CHECK(gc_weak_key(links[(uintptr_t)context][0]) == NULL);
  finalized++;
}

static NOINLINE void make(uintptr_t chain) {
  void *volatile keys[LINKS + 1];
  for (int i = 0; i <= LINKS; i++) keys[i] = stamped(chain * 100 + i);
  for (int step = 0; step < LINKS; step++) {
    int i = chain % 2 ? step : LINKS - 1 - step;  // both orders, so that no single pass is enough
    struct value *value = gc_alloc(sizeof *value);
    CHECK(value);
    *value = (struct value){keys[i], keys[i + 1]};
    CHECK(links[chain][i] = gc_weak_new(keys[i], value));
  }
  CHECK(gc_set_finalizer(heads[chain] = keys[0], finalize, (void *)chain) == 0);
}

static NOINLINE void check_alive(int from) {
  for (int chain = from; chain < CHAINS; chain++)
    for (int i = 0; i < LINKS; i++) {
      struct value *value = gc_weak_value(links[chain][i]);
      CHECK(value && gc_base(value) == value && value->own_key == gc_weak_key(links[chain][i]));
      CHECK(intact(value->own_key, chain * 100 + i) && intact(value->next_key, chain * 100 + i + 1));
    }
}

int main(void) {
  for (int chain = 0; chain < CHAINS; chain++) make(chain);
  collect_checked();
  check_alive(0);
  CHECK(finalized == 0);

  for (int chain = 0; chain < CHAINS / 2; chain++) heads[chain] = NULL;
  scrub();
  gc_collect();
  int cleared = 0;
  for (int chain = 0; chain < CHAINS / 2; chain++)
    for (int i = 0; i < LINKS; i++) cleared += !gc_weak_key(links[chain][i]) && !gc_weak_value(links[chain][i]);
  CHECK(cleared >= MOST_OF(CHAINS / 2 * LINKS) && finalized >= MOST_OF(CHAINS / 2));
  check_alive(CHAINS / 2);
  return 0;
}
