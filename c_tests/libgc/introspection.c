// The lesser hooks, counters and dumps.
#include "libgc.h"

// The headers of 8.2.2 leave these out.
void GC_incr_bytes_allocd(size_t);
void GC_incr_bytes_freed(size_t);
void GC_printf(const char *, ...);
void GC_err_printf(const char *, ...);
void GC_log_printf(const char *, ...);

static void *volatile slots[MANY];
static int offers, named;

static void hold(int i) { slots[i] = watched(i); }

static int leave_out_slots(const char *path, void *start, size_t size) {
  int has_slots = (uintptr_t)slots - (uintptr_t)start < size;
  CHECK(!has_slots || !*path);
  offers += has_slots;
  named += strstr(path, "libc.so") != NULL;
  return !has_slots;
}

SCENARIO(a_callback_leaves_static_data_out) {
  GC_INIT();
  repeat(hold);
  CHECK(deaths() == 0);
  GC_register_has_static_roots_callback(leave_out_slots);
  CHECK(deaths() >= MOST && offers && named);
  GC_register_has_static_roots_callback(NULL);
  repeat(hold);
  CHECK(deaths() == 0);
}

SCENARIO(only_found_roots_are_temporary) {
  GC_INIT();
  char *added = map_memory(4096);
  GC_add_roots(added, added + 4096);
  collect();
  CHECK(GC_is_tmp_root(stdin) && !GC_is_tmp_root(added) && !GC_is_tmp_root(GC_malloc(8)));
}

static int heard[MANY], finalized;

static void hear(void *block) { heard[*(int *)block]++; }
static void finalize(void *block, void *data UNUSED) { finalized += heard[*(int *)block] == 1; }

static void finalizable(int i) {
  int *block = GC_malloc(24);
  *block = i;
  GC_register_finalizer(block, finalize, NULL, NULL, NULL);
}

SCENARIO(the_client_hears_once_of_each_finalizer_that_is_due) {
  GC_INIT();
  GC_set_finalize_on_demand(1);
  GC_set_await_finalize_proc(hear);
  CHECK(GC_get_await_finalize_proc() == hear);
  repeat(finalizable);
  collect();
  collect();
  int count = GC_invoke_finalizers();
  CHECK(count >= MOST && finalized == count);
}

SCENARIO(bytes_from_elsewhere_count) {
  GC_INIT();
  size_t before = GC_get_bytes_since_gc(), freed = GC_get_expl_freed_bytes_since_gc();
  GC_incr_bytes_allocd(1000);
  GC_incr_bytes_freed(300);
  CHECK(GC_get_bytes_since_gc() == before + 1000 && GC_get_expl_freed_bytes_since_gc() == freed + 300);
  GC_word number = GC_get_gc_no();
  GC_collect_a_little();
  CHECK(GC_get_gc_no() == number);
  GC_incr_bytes_allocd(1000 * MIB);
  CHECK(GC_malloc(MIB) && GC_get_gc_no() > number);
}

SCENARIO(the_size_map_gives_the_size_of_a_block) {
  GC_INIT();
  for (int size = 1; size < 380; size++) {
    size_t actual = GC_size(GC_malloc(size));
    CHECKF(GC_get_size_map_at(size) == actual, "%d bytes", size);
  }
  CHECK(GC_get_size_map_at(-1) == (size_t)-1 && GC_get_size_map_at(2049) == (size_t)-1);
}

SCENARIO(the_time_limit_is_remembered) {
  GC_set_time_limit_tv((struct GC_timeval_s){12, 345});
  CHECK(GC_get_time_limit() == 12 && GC_get_time_limit_tv().tv_ms == 12 && GC_get_time_limit_tv().tv_nsec == 345);
}

static void print(void *log) {
  GC_INIT();
  GC_set_log_fd((int)(intptr_t)log);
  GC_printf("%d %d %d %d %d %d %s %.1f\n", 1, 2, 3, 4, 5, 6, "seven", 8.5);
  GC_err_printf("%s\n", "error");
  GC_log_printf("%s", "log");
}

SCENARIO(formats_are_printed_where_they_belong) {
  int log = memfd_create("log", 0);
  char text[8] = "";
  const struct outcome *outcome = in_child(print, (void *)(intptr_t)log);
  CHECKF(strcmp(outcome->output, "1 2 3 4 5 6 seven 8.5\nerror\n") == 0, "%s", outcome->output);
  CHECK(pread(log, text, 7, 0) == 3 && strcmp(text, "log") == 0);
}

static void dump_finalization(void *unused UNUSED) { GC_dump_finalization(); }

static void dump_regions(void *unused UNUSED) {
  GC_print_free_list(GC_I_NORMAL, 100);
  GC_dump_regions();
}

SCENARIO(dumps_name_the_blocks) {
  GC_INIT();
  slots[0] = watched(0), slots[1] = GC_malloc(24), slots[2] = GC_malloc(MIB);
  GC_register_finalizer(slots[1], finalize, NULL, NULL, NULL);
  const char *text = in_child(dump_finalization, NULL)->output;
  CHECKF(names_address(text, slots[0]) && names_address(text, watches) && names_address(text, slots[1]), "%s", text);
  text = in_child(dump_regions, NULL)->output;
  CHECKF(names_address(text, slots[2]), "%s", text);
}
