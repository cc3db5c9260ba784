// free and realloc catch every misuse of a mixed page's hosts and guests, whichever threads take part.
#define HOSTS 256
#include "mixed.h"
#include "scenario.h"

// The host's size stands for a host. Another guest follows each guest.
static const size_t sizes[] = {HOST_SIZE, 16, 208, 5000};
static size_t size;
static char *block;

// Allocates, frees, reallocates, trims; or frees or reallocates what lies inside the block or in the gap after a guest.
static void act(int verb) {
  if (verb == 'a') {
    make_hosts();
    char *guest = new_guest(size == HOST_SIZE ? 48 : size);
    block = size == HOST_SIZE ? *host_beside(guest) : guest;
    new_guest(size == HOST_SIZE ? 48 : size);
  }
  if (verb == 'f') free(blame(block));
  if (verb == 'r') address(realloc(blame(block), size));
  if (verb == 'z') CHECK(!realloc(blame(block), opaque(0)));
  if (verb == 'm') CHECK(address(realloc(blame(block), 100 * KIB)));
  if (verb == 't') malloc_trim(0);
  if (verb == 'i') block += size == 16 ? 8 : 16;
  if (verb == 'l') block += size - 1;
  if (verb == 'g') block = *host_beside(new_guest(48)) + HOST_SIZE * (HOST_SPACING - 1);
  if (verb == 'o') block += 16;
}

// Thread 0 is the main one. The others start first and then only obey, so nothing can reuse the block.
static struct helper {
  pthread_t thread;
  int order;
} helpers[3];

static void *obey(void *argument) {
  for (struct helper *self = argument;; STORE(self->order, 0)) {
    await(&self->order, 1);
    if (self->order == 'e') return NULL;
    act(self->order);
  }
}

// Each step is a thread's number and a verb, or `e` to end the thread.
static void follow(void *plan) {
  for (size_t i = 1; i < COUNT(helpers); i++) helpers[i].thread = start_thread(obey, address(&helpers[i]));
  for (const char *step = plan; *step; step += step[2] ? 3 : 2) {
    struct helper *helper = &helpers[step[0] - '0'];
    helper == helpers ? act(step[1]) : STORE(helper->order, step[1]);
    if (step[1] == 'e') join_thread(helper->thread);
    while (step[1] != 'e' && LOAD(helper->order)) usleep(100);
  }
}

static void check_plans(const char *words, const char *const plans[]) {
  for (; *plans; plans++)
    for (size_t i = 0; i < COUNT(sizes); i++) {
      char what[100];
      snprintf(what, sizeof what, "%s, %zu bytes", *plans, size = sizes[i]);
      check_abort(in_child(follow, *plans), words, what);
    }
}
#define CHECK_PLANS(words, ...) check_plans(words, (const char *[]){__VA_ARGS__, NULL})

SCENARIO(freed_twice) { CHECK_PLANS("double free", "0a 0f 0f", "0a 0f 1f", "0a 1f 0f", "0a 1f 1f", "0a 1f 2f"); }
SCENARIO(around_the_owners_end) { CHECK_PLANS("double free", "1a 1e 0f 0f", "1a 1f 1e 0f", "1a 2f 1e 0t 0f"); }
SCENARIO(around_a_trim) { CHECK_PLANS("double free", "0a 0f 0t 0f", "0a 1f 0t 0f", "0a 1f 2t 1f"); }
SCENARIO(freed_by_realloc) { CHECK_PLANS("double free", "0a 0z 0f", "0a 0m 1f", "0a 1m 0f"); }
SCENARIO(realloc_of_a_freed_block) { CHECK_PLANS("realloc", "0a 0f 0r", "0a 0f 1r", "0a 1f 0r", "0a 1f 0z"); }
SCENARIO(free_inside_a_block) { CHECK_PLANS("bytes into", "0a 0i 0f", "0a 0i 1f", "0a 0l 0f"); }
SCENARIO(realloc_inside_a_block) { CHECK_PLANS("bytes into", "0a 0i 0r", "0a 0i 1r"); }
SCENARIO(in_a_gap) { CHECK_PLANS("free memory", "0a 0g 0f", "0a 0g 1f", "0a 0g 0o 0f", "0a 0g 0o 1r"); }
SCENARIO_WITH(with_records, "stacks=all") { CHECK_PLANS("double free", "0a 0f 0f", "0a 1f 0f", "0a 0f 1f"); }

static void call_free(void *pointer) { free(blame(pointer)); }

// The fast path takes this address for that of a hunk, whose bit says that it is free.
SCENARIO(inside_a_guest_where_a_host_once_began) {
  make_hosts();
  char *guest = new_guest(3 * HOST_SIZE + 16);
  check_abort(in_child(call_free, guest + HOST_SIZE - address(guest) % HOST_SIZE), "bytes into", "a former host");
}

// The shorter guests that were there have left their ends behind.
SCENARIO(inside_a_guest_where_guests_once_began) {
  make_hosts();
  char *old[20], *guest = NULL;
  for (size_t i = 0; i < COUNT(old); i++) old[i] = new_guest(48);
  uintptr_t middle = address(old[COUNT(old) / 2]);
  for (size_t i = 0; i < COUNT(old); i++) free(old[i]);
  malloc_trim(0);
  while (middle - address(guest) >= 2000) guest = new_guest(2000);
  CHECK(middle != address(guest) && malloc_usable_size(guest) == 2000);
  check_abort(in_child(call_free, (void *)middle), "into the 2000-byte block", "a former guest");
}

// Nothing that the allocator knows lies in the page.
SCENARIO(writes_to_gaps_do_no_harm) {
  make_hosts();
  char *guest = new_guest(48), **host = host_beside(guest);
  free(opaque_pointer(guest));
  memset(opaque_pointer(*host + HOST_SIZE), 0xff, HOST_SIZE * (HOST_SPACING - 1));
  memset(opaque_pointer(guest), 0xff, 48);
  static char *later[3000];
  for (size_t i = 0; i < COUNT(later); i++) later[i] = memset(new_guest(48), i, 48);
  for (size_t i = 0; i < COUNT(later); i++) CHECK(all_bytes(later[i], 48, i));
  check_hosts();
}
