// Everything at once: threads that start and end, fork, dlopen, signals, coroutines, collections, packs and leak
// checks, in the surroundings of soak_surroundings.h. Every block keeps its contents, no collection is refused without
// a reason, and no leak is reported, since there is none.
//
// The suite runs a fixed number of threads. `make soak` sets SOAK_SECONDS and SOAK_SEED. To narrow a failure
// down, SOAK_WITHOUT names events to leave out, of those that `happens` is asked about. SOAK_BARRIER declares a
// barrier. With SOAK_CALM set, a collection in slices has the time to end before the next long pause, three quarters of
// the time.
// options: markers=3
// plugin: yes
// timeout: 180
#ifdef PLUGIN

static void *in_data;
static __thread void *in_storage;

void **plugin_slot(int is_local) { return is_local ? &in_storage : &in_data; }

#else
#include "soak_items.h"
#include "soak_surroundings.h"

enum { WORKERS = 5, STEPS = 4000, SLICE_THREADS = 60, PATIENCE_SECONDS = 120 };

// clang-format off
#define EVENTS(X) \
  X(steps) X(threads) X(forks) X(plugins) X(signals) X(coroutines) X(leak_checks) X(verifications) X(splits) \
  X(odd_starts) X(io_urings) X(descriptor_spells) X(inhibitions) X(longjmps) X(jails) X(thinnings) X(guests) X(naps) \
  X(background_spells)
// clang-format on
#define DECLARE(name) long name;
static struct { EVENTS(DECLARE) } done;

static struct item *table[2048];
static const char *plugin_path;
static __thread uint64_t random_state;
static __thread void *volatile signal_witness;
static __thread int nesting, is_on_coroutine;

static unsigned below(unsigned bound) { return next_random(&random_state) % bound; }

// Counts an event, unless it is left out.
#define happens(event) (!strstr(getenv("SOAK_WITHOUT") ?: "", #event) && INCREMENT(done.event))

static void step(void);

static void some_steps(void) {
  nesting++;
  for (unsigned count = below(30); count > 0; count--) step();
  nesting--;
}

static void exchange_item(void) {
  struct item **slot = &table[below(COUNT(table))], *item = EXCHANGE(*slot, NULL);
  if (item && below(2)) {
    check_item(item);
    change_item(item, &random_state);
  } else {
    if (item) drop_item(item);
    item = new_item(&random_state);
  }
  if ((item = EXCHANGE(*slot, item))) drop_item(item);
}

// Coroutines do not nest, since the stack of a suspended one would be no root.
static void switch_stacks(void (*body)(void)) {
  if (is_on_coroutine || !happens(coroutines)) return body();
  is_on_coroutine = 1;
  on_some_stack(body, &random_state);
  is_on_coroutine = 0;
}

// Only this frame refers to the item.
static void hold_item(void) {
  struct item *item = new_item(&random_state);
  some_steps();
  drop_item(item);
}

static void hold_item_and_collect(void) {
  struct item *item = new_item(&random_state);
  collect_unless_held_off();
  some_steps();
  drop_item(item);
}

// The collection is on this stack, or on a coroutine that leaves it suspended.
static void collect_here_or_elsewhere(void) {
  if (below(2)) return hold_item_and_collect();
  struct item *item = new_item(&random_state);
  switch_stacks(hold_item_and_collect);
  drop_item(item);
}

static void hold_item_across_a_split(void) {
  struct item *volatile item = new_item(&random_state);
  scrub();
  below_a_split(below(2) ? BY_MLOCK : BY_MADVISE, collect_here_or_elsewhere);
  drop_item(item);
}

static void take_turns_inhibiting(void) {
  for (unsigned turns = below(100); turns > 0; turns--) exchange_item(), inhibited(exchange_item);
}

static void *exchange_and_collect(void *seed) {
  random_state = (uintptr_t)seed;
  struct item *item = new_item(&random_state);
  for (int i = 0; i < 200; i++) {
    exchange_item();
    if (i % 100 == 50) must_collect(NULL);
  }
  drop_item(item);
  return NULL;
}

static void *make_item(void *seed) { return new_item(&(uint64_t){(uintptr_t)seed}); }

static void start_brief_thread(void) {
  drop_item(join_thread(start_thread_in_way(below(2) ? WITH_AFFINITY : WITH_POLICY, make_item, below(UINT_MAX))));
}

// Blocks of one size that are left sparse, and blocks of other sizes that were allocated after them. Only a block's
// last word refers to its item.
enum { HOST_SIZE = 512, HOSTS = 96, HOST_SPACING = 32, GUESTS = 64 };
struct neighbours {
  char *blocks[HOSTS + GUESTS];
};

static struct item **item_in(char *block) { return (struct item **)(block + gc_size(block)) - 1; }

static char *new_neighbour(size_t size) {
  char *block = must(malloc(size));
  memset(block, 0x81, gc_size(block));
  *item_in(block) = below(8) ? NULL : new_item(&random_state);
  return block;
}

static void *drop_neighbours(void *neighbours) {
  for (int i = 0; i < HOSTS + GUESTS; i++) {
    char *block = EXCHANGE(((struct neighbours *)neighbours)->blocks[i], NULL);
    CHECK(all_bytes(block, (char *)item_in(block) - block, 0x81));
    if (*item_in(block)) drop_item(EXCHANGE(*item_in(block), NULL));
    free(block);
  }
  free(neighbours);
  return NULL;
}

// The blocks outlast this call, so that any thread may be the one to free them.
static void thin_out_and_fill_gaps(void) {
  static struct neighbours *latest;
  struct neighbours *new = must(calloc(1, sizeof *new));
  char **others = must(calloc(HOSTS * HOST_SPACING, sizeof *others));
  for (int i = 0; i < HOSTS * HOST_SPACING; i++) {
    if (i % HOST_SPACING == 0) new->blocks[i / HOST_SPACING] = new_neighbour(HOST_SIZE);
    others[i] = must(malloc(HOST_SIZE));
  }
  for (int i = 0; i < HOSTS * HOST_SPACING; i++) free(EXCHANGE(others[i], NULL));
  free(others);
  malloc_trim(0);
  for (char **guest = new->blocks + HOSTS; guest < new->blocks + HOSTS + GUESTS; guest++) {
    *guest = new_neighbour(16 + random_size(&random_state, 13));
    for (int i = 0; i < HOSTS; i += 4)
      if ((address(*guest) ^ address(new->blocks[i])) < 64 * KIB && gc_size(*guest) != HOST_SIZE)
        INCREMENT(done.guests);
  }
  if ((new = EXCHANGE(latest, new))) drop_neighbours(new);
}

static void *trim(void *unused) { return malloc_trim(0), unused; }

// This thread sleeps while it is trimmed.
static void nap_with_an_item(void) {
  struct item *item = new_item(&random_state);
  join_thread(start_thread(trim, 0));
  drop_item(item);
}

static void work_beside_the_background(void) {
  CHECK(gc_set_option("background", "1") == 0 && gc_set_option("decay", below(2) ? "0" : "20ms") == 0);
  for (int i = 0; i < 300; i++) exchange_item();
  CHECK(gc_set_option("background", "0") == 0 && gc_set_option("decay", "1s") == 0);
}

// Only the plugin's data, or its thread-local storage, refers to the item.
static void hold_in_plugin(void) {
  static pthread_mutex_t data_lock = PTHREAD_MUTEX_INITIALIZER;
  long spells = LOAD(without_descriptors.ended);
  void *plugin = dlopen(plugin_path, RTLD_NOW);
  if (!plugin) return CHECKF(dlerror() && overlapped(&without_descriptors, spells), "dlopen failed");
  int is_local = pthread_mutex_trylock(&data_lock) != 0;
  void **slot = ((void **(*)(int))must(dlsym(plugin, "plugin_slot")))(is_local);
  *slot = new_item(&random_state);
  scrub();
  some_steps();
  drop_item(EXCHANGE(*slot, NULL));
  CHECK((is_local || pthread_mutex_unlock(&data_lock) == 0) && dlclose(plugin) == 0);
  INCREMENT(done.plugins);
}

// A check may be refused for lack of a descriptor, or because another thread stays in gc_inhibit.
static void check_for_leaks(int is_audit) {
  long spells = LOAD(without_descriptors.ended), inhibitions = LOAD(without_collections.ended);
  errno = 0;
  if (is_audit) INCREMENT(without_collections.begun);
  long found = is_audit ? (long)gc_heap_audit(NULL, 0, NULL, NULL) : (long)gc_check_leaks();
  int error = errno;
  if (is_audit) INCREMENT(without_collections.ended);
  if (error) {
    CHECKF(overlapped(&without_descriptors, spells) || overlapped(&without_collections, inhibitions + is_audit),
           "a leak check was refused with errno %d", error);
  } else {
    CHECKF(found == 0, "%ld blocks are said to have leaked", found);
    INCREMENT(done.leak_checks);
  }
}

// Nothing holds collections off here: the other threads' inhibitions stayed in the parent.
static void collect_in_jail(void) {
  try_to_lose_proc();  // where that is not allowed, the child still has threads
  pthread_t other = start_thread(exchange_and_collect, below(UINT_MAX));
  exchange_and_collect((void *)(uintptr_t)below(UINT_MAX));
  join_thread(other);
}

static void ignore_finding(const gc_finding *finding UNUSED, void *context UNUSED) {}

// What the other threads had in hand has leaked in the child.
static void fork_and_check(void) {
  int is_jailed = below(2) && happens(jails);
  pid_t child = fork();
  if (child == 0) {
    alarm(PATIENCE_SECONDS / 2);
    for (int i = 0; i < 200; i++) exchange_item();
    gc_heap_audit(NULL, 0, ignore_finding, NULL);
    if (is_jailed) collect_in_jail();
    must_pack(NULL);
    for (size_t i = 0; i < COUNT(table); i++)
      if (table[i]) check_item(table[i]);
    _exit(gc_heap_verify(NULL));
  }
  int status = wait_for_child(child);
  CHECKF(status == 0, "a child ended with status %#x", status);
  INCREMENT(done.forks);
}

static int is_calm;

static void step(void) {
  unsigned choice = below(10000);
  if (INCREMENT(done.steps) / 50000 % 4 && is_calm && choice > 0 && choice < 237) {
    choice < 20 ? switch_stacks(hold_item) : exchange_item();
  } else if (choice < 1) {
    fork_and_check();
  } else if (choice < 3) {
    check_for_leaks(choice == 1);
  } else if (choice < 6) {
    CHECK(gc_heap_verify(NULL) == 0);
    INCREMENT(done.verifications);
  } else if (choice < 12) {
    choice < 8 ? collect_unless_held_off() : (void)gc_pack();
  } else if (choice < 14) {
    malloc_trim(0);
  } else if (choice < 100) {
    if (nesting == 0) hold_in_plugin();
  } else if (choice < 200) {
    switch_stacks(below(25) ? hold_item : hold_item_and_collect);
  } else if (choice < 203) {
    if (happens(splits)) below(2) ? hold_item_across_a_split() : switch_stacks(hold_item_across_a_split);
  } else if (choice < 205) {
    if (happens(descriptor_spells)) with_no_descriptor(hold_item_and_collect);
  } else if (choice < 215) {
    if (happens(inhibitions)) take_turns_inhibiting();
  } else if (choice < 235) {
    if (happens(odd_starts)) start_brief_thread();
  } else if (choice < 237) {
    // On a coroutine a jump looks like a switch of stacks, and holds later finalizers up for some calls.
    if (!is_on_coroutine && happens(longjmps)) jump_out_of_finalizers();
  } else if (choice < 243) {
    if (happens(thinnings)) thin_out_and_fill_gaps();
  } else if (choice < 248) {
    if (happens(naps)) nap_with_an_item();
  } else if (choice < 250) {
    if (happens(background_spells)) work_beside_the_background();
  } else {
    exchange_item();
  }
}

static void on_signal(int signal_number UNUSED) {
  void *witness = EXCHANGE(signal_witness, NULL);
  for (int i = 0; witness && i < 200; i++) CHECK(intact(witness, 7));
  signal_witness = witness;
  INCREMENT(done.signals);
}

// Half of the threads take signals on a stack of their own.
static void *work(void *seed) {
  random_state = (uintptr_t)seed;
  stack_t stack = {.ss_sp = map_memory(256 * KIB), .ss_flags = below(2) ? SS_DISABLE : 0, .ss_size = 256 * KIB};
  CHECK(sigaltstack(&stack, NULL) == 0);
  signal_witness = stamped(7);
  for (unsigned count = below(STEPS); count > 0; count--) step();
  CHECK(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0 && munmap(stack.ss_sp, stack.ss_size) == 0);
  INCREMENT(done.threads);
  return new_item(&random_state);
}

static void print_totals(void) {
#define PRINT(name) printf("%ld " #name ", ", done.name);
  EVENTS(PRINT)
  printf("%ju pauses, %ju young collections, ", gc_heap_stat(NULL, GC_STAT_PAUSES),
         gc_heap_stat(NULL, GC_STAT_YOUNG_COLLECTIONS));
  printf("%ju collections, %ju packs, %ju MiB moved, %ld finalizers, %ju MiB committed\n", collection_count(NULL),
         gc_heap_stat(NULL, GC_STAT_PACKS), moved_bytes(NULL) / MIB, finalizers_run, committed_bytes(NULL) / MIB);
}

static long setting(const char *name) { return getenv(name) ? atol(getenv(name)) : 0; }

int main(int argc, char **argv) {
  CHECKF(argc == 2, "usage: soak PLUGIN");
  plugin_path = argv[1];
  is_calm = setting("SOAK_CALM");
  if (setting("SOAK_BARRIER")) test_barrier = must(gc_heap_barrier(NULL));
  item_type = register_type((gc_type_info){.name = "item", .pointer_words = 3});
  cell_type();
  CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK | SA_RESTART}, NULL) ==
        0);

  if (happens(io_urings) && !start_io_uring_thread()) done.io_urings = 0;
  // Only /proc can tell that thread from one that runs the program, so the library meets it before descriptors run out.
  must_collect(NULL);

  long seconds = setting("SOAK_SECONDS"), end = clock_ms(CLOCK_MONOTONIC) + seconds * 1000, started = 0;
  pthread_t threads[WORKERS] = {0};
  for (int running = 1; running; usleep(500)) {
    running = 0;
    for (pthread_t *thread = threads; thread < threads + WORKERS; thread++) {
      void *result;
      if (*thread && pthread_tryjoin_np(*thread, &result) == 0) drop_item(result), *thread = 0;
      if (!*thread && (seconds ? clock_ms(CLOCK_MONOTONIC) < end : started < SLICE_THREADS)) {
        deadline(PATIENCE_SECONDS);
        *thread = start_thread(work, setting("SOAK_SEED") << 24 | started++);
      }
      if (*thread) pthread_kill(*thread, SIGUSR1), running++;
    }
  }
  for (size_t i = 0; i < COUNT(table); i++)
    if (table[i]) drop_item(EXCHANGE(table[i], NULL));
  print_totals();
  CHECK(done.forks && done.leak_checks && done.signals && moved_bytes(NULL) && finalizers_run);
  CHECK(done.guests || !done.thinnings);
}
#endif
