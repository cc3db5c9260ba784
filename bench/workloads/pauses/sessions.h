/* A table of sessions, each a short list. A turn checks one, builds a reply that dies at once, and at times replaces
 * the session. */
#ifndef SESSIONS_H
#define SESSIONS_H
#include "stalls.h"

enum { LINKS = 8, LINK_BYTES = 64, SESSION_BYTES = LINKS * LINK_BYTES, REPLY_LINKS = 32, RENEW_ONE_IN = 8, STEP = 32 };

struct link {
  struct link *next;
  uint64_t seal, padding[LINK_BYTES / 8 - 3];
};

static inline struct link *new_list(uint64_t id, int length) {
  struct link *list = NULL;
  while (length--) {
    struct link *link = must(gc_alloc(sizeof *link));
    link->seal = mix(id + length);
    SET(link->next, list);
    list = link;
  }
  return list;
}

static inline uint64_t checked_length(const struct link *list, uint64_t id) {
  uint64_t length = 0;
  for (; list; list = list->next) CHECK(list->seal == mix(id + length++));
  return length;
}

/* Returns the links that it has seen. */
static inline uint64_t serve(struct link **session, uint64_t id, uint64_t turn) {
  uint64_t seen = checked_length(*session, id) + checked_length(new_list(turn, REPLY_LINKS), turn);
  if (turn % RENEW_ONE_IN == 0) SET(*session, new_list(id, LINKS));
  if (turn % STEP == 0) stalls_step();
  return seen;
}
#endif
