// A service that is killed for memory, with nothing leaked. Its profile says what was live at the peak:
//
//   hunkgc run --profile peak.profile -- ./peak; hunkgc report peak.profile
#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum { SESSIONS = 40000, ROWS = 60000 };
static char *sessions[SESSIONS], *rows[ROWS];

static char *make_text(size_t size) {
  char *text = malloc(size);
  if (!text) abort();
  return memset(text, 'x', size);
}

static void log_in(int user) { sessions[user] = make_text(400); }

static void answer_request(void) { free(make_text(8000)); }

// It holds the whole export in memory.
static void export_orders(int count) {
  for (int i = 0; i < count; i++) rows[i] = make_text(2000);
  if (count == ROWS) raise(SIGKILL);  // as the kernel would
  for (int i = 0; i < count; i++) free(rows[i]);
}

int main(void) {
  for (int user = 0; user < SESSIONS; user++) {
    log_in(user);
    for (int i = 0; i < 5; i++) answer_request();
    if (user % 10000 == 5000) export_orders(ROWS / 5);
  }
  export_orders(ROWS);
}
