// `hunkgc growth` blames what grew and not what was only replaced, shows what shrank and what lies outside malloc, and
// its snapshot takes at most 16 bytes a block whatever the heap's shape.
#include "live.h"
#include "measure.h"
#include "scenario.h"

#include <sys/stat.h>

enum { RING = 20000, MILLION = 1000000 };

struct node {
  struct node *next, *other;
};

void *ring[RING], *table[MILLION];
struct node *list, *backlog;
struct {
  void *ring[RING];
  struct node *list;
} server;

static NOINLINE void recycle(void **slot, size_t size) { free(*slot), *slot = calloc(1, size); }

static NOINLINE void really_grow(struct node **head, size_t size, int count) {
  while (count--) {
    struct node *node = calloc(1, size);
    node->next = *head, *head = node;
  }
}

static void (*fill)(void), (*change)(void);

static void *run(void *step) {
  (*(void (**)(void))step)();
  return NULL;
}

static void two_steps(void) {
  without_traces(run, &fill);
  if (serve()) without_traces(run, &change), serve();
}

static pid_t *bystander;

static void with_a_bystander(void) {
  pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    for (say_ready();;) pause();
  }
  *bystander = child;
  two_steps();
}

// The report on what `second` changes after `first`, with `stacks` turned to a mode in between. The command opens each
// process's log after its first snapshot. Those logs are pipes, so it waits at the bystander's until the change is
// made.
static const char *growth(void (*first)(void), const char *stacks, void (*second)(void), const char *format) {
  static char report[1 << 16], arguments[128], folder[] = "/tmp/hunkgc-growth-XXXXXX", logs[2][64];
  fill = first, change = second;
  bystander = mmap(NULL, sizeof *bystander, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  struct target target = start_target(SMALL, with_a_bystander);
  await_ready(&target);
  snprintf(arguments, sizeof arguments, "stacks %s", stacks);
  ask(target.pid, arguments, 0, "now records");
  CHECK(mkdtemp(folder));
  for (int i = 0; i < 2; i++) {
    snprintf(logs[i], sizeof logs[i], "%s/%d", folder, i ? *bystander : target.pid);
    CHECK(mkfifo(logs[i], 0600) == 0);
  }
  snprintf(arguments, sizeof arguments, "growth --children --over 0s --format %s --log %s/%%p", format, folder);
  pid_t command = fork();
  if (command == 0) exec_command(command_line(arguments, target.pid));
  int log = open(logs[0], O_RDONLY);
  order(&target);
  CHECK(open(logs[1], O_RDONLY) >= 0 && unlink(logs[0]) == 0 && unlink(logs[1]) == 0 && rmdir(folder) == 0);
  for (ssize_t size = 0, got; (got = read(log, report + size, sizeof report - 1 - size)) > 0;) size += got;
  CHECK(wait_for_child(command) == 0);
  end_target(&target);
  return report;
}

#define SHOWS(report, text) CHECKF(strstr(report, text), "no '%s' in: %s", text, report)
#define LACKS(report, text) CHECKF(!strstr(report, text), "'%s' in: %s", text, report)

static void fill_ring(void) {
  for (int i = 0; i < RING; i++) recycle(&ring[i], 1000);
}

static void refill_and_grow(void) { fill_ring(), really_grow(&list, 48, 1000); }

SCENARIO(a_ring_that_is_refilled_with_stacks_on_is_not_blamed) {
  const char *report = growth(fill_ring, "all", refill_and_grow, "text");
  SHOWS(report, "48000 more byte(s) are held by the global list");
  SHOWS(report, "a chain of 1000 blocks from really_grow");
  SHOWS(report, "of turnover");
  LACKS(report, "the global ring");
}

SCENARIO_WITH(nor_one_that_is_refilled_with_stacks_off, "stacks=all") {
  const char *report = growth(fill_ring, "off", refill_and_grow, "text");
  SHOWS(report, "48000 more byte(s) are held by the global list");
  LACKS(report, "the global ring");
}

static void fill_server(void) {
  static uint64_t state = 1;
  for (int i = 0; i < RING; i++) recycle(&server.ring[i], 100 + next_random(&state) % 400);
}

static void refill_and_grow_server(void) { fill_server(), really_grow(&server.list, 48, 10000); }

SCENARIO(a_list_stands_out_from_a_ring_of_many_sizes_in_the_same_variable) {
  const char *report = growth(fill_server, "all", refill_and_grow_server, "json");
  SHOWS(report, "\"grown\":[{\"site\":\"really_grow");
  SHOWS(report, "\"root\":\"the global server in live_growth\",\"bytes\":480000,\"blocks\":10000");
  const char *other = strstr(report, "{\"site\":\"recycle");
  CHECKF(!other || atol(strstr(other, "\"bytes\":") + 8) < 48000, "the ring is blamed: %s", report);
}

static void fill_backlog(void) { really_grow(&backlog, 512, 3000); }

static void drain_and_map(void) {
  for (struct node *next; backlog; backlog = next) next = backlog->next, free(backlog);
  really_grow(&list, 48, 1000);
  memset(map_memory(16 * MIB), 1, 16 * MIB);
}

SCENARIO(what_shrank_and_what_lies_outside_malloc_are_shown) {
  const char *report = growth(fill_backlog, "off", drain_and_map, "text");
  SHOWS(report, "growth outside malloc in");
  SHOWS(report, "resident byte(s) outside malloc, in other anonymous memory");
  SHOWS(report, "1536000 fewer byte(s) in 3000 object(s) from 512-byte blocks, under the global backlog");
  SHOWS(report, "48000 more byte(s) are held by the global list");
}

static void as_a_list(void) { really_grow(&list, 16, MILLION); }

static void of_two_sizes_in_turn(void) {
  for (int i = 0; i < MILLION; i++) really_grow(&list, i % 2 ? 16 : 32, 1);
}

static void in_a_static_table(void) {
  for (int i = 0; i < MILLION; i++) table[i] = calloc(1, 16 << i % 3);
}

static void in_one_block(void) {
  void **block = table[0] = calloc(MILLION, sizeof *block);
  for (int i = 0; i < MILLION; i++) block[i] = calloc(1, 16);
}

static void all_lost(void) { as_a_list(), list = NULL; }

// The page faults of the target's children count each page that its two snapshots made or copied.
SCENARIO_WITH(a_snapshot_takes_at_most_16_bytes_a_block, "huge_pages=never") {
  void (*shapes[])(void) = {as_a_list, of_two_sizes_in_turn, in_a_static_table, in_one_block, all_lost};
  // Reading pages that were never written would count too, although that takes no memory.
  memset(table, 0, sizeof table);
  for (size_t i = 0; i < COUNT(shapes); i++) {
    deadline(20);
    fill = shapes[i];
    struct target target = start_target(SMALL, two_steps);
    ask(target.pid, "growth --over 0s", 0, "no growth");
    if (!has_forked(target.pid)) skip("the target cannot fork");
    at_most("bytes a block", atol(stat_field(target.pid, 11)) * page_size() / 2 / MILLION, 15);
    end_target(&target);
  }
}
