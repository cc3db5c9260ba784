// Root callbacks are added and removed in any order, by the hundred thousand, and each is called as often as it was
// added.
#include "collector.h"

enum { CALLBACKS = 400000 };
static int calls[CALLBACKS];

static void count_call(gc_visitor *visitor UNUSED, void *count) { INCREMENT(*(int *)count); }

int main(void) {
  // Removal from the front of a list would need minutes.
  deadline(20);
  for (int i = 0; i < CALLBACKS; i++) CHECK(gc_add_root_callback(count_call, &calls[i]) == 0);
  CHECK(gc_add_root_callback(count_call, &calls[0]) == 0 && gc_add_root_callback(count_call, &calls[0]) == 0);
  for (int i = 0; i < CALLBACKS - 1; i++) CHECK(gc_remove_root_callback(count_call, &calls[i]) == 0);
  CHECK_ERROR(gc_remove_root_callback(count_call, &calls[1]), -1, EINVAL);
  must_collect(NULL);
  CHECK(calls[CALLBACKS - 1] > 0 && calls[0] == 2 * calls[CALLBACKS - 1]);
  CHECK(all_bytes(calls + 1, (CALLBACKS - 2) * sizeof *calls, 0));
}
