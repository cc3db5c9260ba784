// A service for live checks. Its threads allocate or wait without a break, and it ends if one of them is disturbed.
// Each line of input is a command, which it answers with a line: "leak" loses a list of two 48-byte blocks, "grow"
// starts a list that only grows, and "swell" fills 140 MiB.
#include "leaks.h"

#include <poll.h>
#include <sys/epoll.h>

struct session {
  char name[200];
  struct session *next;
};

struct session *g_sessions;
static int grows, signals_received;
static void *mailbox;

static void *churn(void *seed) {
  uint64_t state = (uintptr_t)seed;
  struct {
    unsigned char *block;
    size_t size;
  } slots[300] = {0};
  for (;;) {
    size_t slot = next_random(&state) % COUNT(slots), size = random_size(&state, slot ? 12 : 19);
    CHECKF(all_bytes(slots[slot].block, slots[slot].size, slot), "a block was damaged");
    if (size % 2) free(EXCHANGE(mailbox, EXCHANGE(slots[slot].block, NULL)));
    slots[slot].block = memset(realloc(slots[slot].block, size), slot, size);
    slots[slot].size = size;
  }
  return NULL;
}

static void *release(void *block) {
  free(block);
  return NULL;
}

static void *start_threads(void *unused) {
  for (;;) join_thread(start_thread(release, (uintptr_t)malloc(100)));
  return unused;
}

static void *wait_in_epoll(void *unused UNUSED) {
  struct epoll_event event;
  epoll_wait(epoll_create(1), &event, 1, -1);
  FAIL("epoll_wait returned");
}

static void on_signal(int number) {
  CHECKF(number != SIGCHLD, "SIGCHLD arrived");
  INCREMENT(signals_received);
}

NOINLINE static void add_session(void) {
  struct session *session = calloc(1, sizeof *session);
  session->next = g_sessions;
  g_sessions = session;
}

static void *tick(void *unused) {
  for (int sent = 1;; sent++) {
    CHECKF(poll(NULL, 0, 1) == 0 && usleep(100) == 0, "a sleep was interrupted");
    CHECKF(raise(SIGRTMIN) == 0 && LOAD(signals_received) == sent, "a signal was lost");
    if (LOAD(grows)) add_session();
  }
  return unused;
}

// Its thread ends, and takes all stale copies of the pointers with it.
static void *lose_request(void *unused) {
  void *volatile *request = calloc(1, 48);
  *request = calloc(1, 48);
  return unused;
}

int main(void) {
  CHECK(signal(SIGRTMIN, on_signal) != SIG_ERR && signal(SIGCHLD, on_signal) != SIG_ERR);
  void *(*const bodies[])(void *) = {churn, churn, start_threads, wait_in_epoll, tick};
  for (size_t i = 0; i < COUNT(bodies); i++) start_thread(bodies[i], i);
  // glibc would hand a stack of its own to a later thread, with the stale words in it.
  pthread_attr_t attributes;
  CHECK(pthread_attr_init(&attributes) == 0);
  for (char line[32]; puts("ready") >= 0 && fflush(stdout) == 0 && fgets(line, sizeof line, stdin);) {
    if (strcmp(line, "grow\n") == 0) STORE(grows, 1);
    if (strcmp(line, "swell\n") == 0) memset(opaque_pointer(map_memory(140 * MIB)), 1, 140 * MIB);
    if (strcmp(line, "leak\n") != 0) continue;
    pthread_t thread;
    void *stack = map_memory(MIB);
    CHECK(pthread_attr_setstack(&attributes, stack, MIB) == 0);
    CHECK(pthread_create(&thread, &attributes, lose_request, NULL) == 0);
    join_thread(thread);
    CHECK(munmap(stack, MIB) == 0);
  }
  CHECKF(waitpid(-1, NULL, WNOHANG | __WALL) == -1, "a child was left behind");
}
