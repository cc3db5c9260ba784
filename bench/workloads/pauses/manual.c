/* Records from malloc (1,024 MiB, or the first argument), which are all roots. One in 16 holds the only pointer to a
 * collectable session. Boehm scans no malloc block, so there they are uncollectable blocks. Figures: see stalls.h. */
#include "sessions.h"

#ifdef PEER_BOEHM
#define new_record() GC_MALLOC_UNCOLLECTABLE(sizeof(struct record))
#else
#define new_record() calloc(1, sizeof(struct record))
#endif

enum { RECORD_BYTES = 256, RECORDS_PER_SESSION = 16, HALF_TURNS = 7 };

struct record {
  struct link *session;
  uint64_t numbers[RECORD_BYTES / 8 - 2];
};

int main(int argc, char **argv) {
  peer_start();
  uint64_t bytes = live_bytes(argc, argv, 1024), count = bytes / RECORD_BYTES / RECORDS_PER_SESSION, seed = 1, seen = 0;
  uint64_t turns = HALF_TURNS * bytes / 2 / (REPLY_LINKS * LINK_BYTES);
  struct record **holders = must(malloc(count * sizeof *holders));
  for (uint64_t i = 0; i < count * RECORDS_PER_SESSION; i++) {
    struct record *record = must(new_record());
    for (int j = 0; j < RECORD_BYTES / 8 - 2; j++) record->numbers[j] = i + j;
    if (i % RECORDS_PER_SESSION) continue;
    holders[i / RECORDS_PER_SESSION] = record;
    record->session = new_list(i / RECORDS_PER_SESSION, LINKS);
  }
  stalls_start();
  for (uint64_t turn = 0; turn < turns; turn++) {
    uint64_t id = random_below(&seed, (uint32_t)count);
    seen += serve(&holders[id]->session, id, turn);
  }
  stalls_report();
  for (uint64_t id = 0; id < count; id++) seen += checked_length(holders[id]->session, id);
  return finish(seen, turns * (LINKS + REPLY_LINKS) + count * LINKS);
}
