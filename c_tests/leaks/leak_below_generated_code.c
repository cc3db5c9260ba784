// A stack gets through code that was made at run time, which keeps a frame pointer but has no unwinding table. Where
// such code keeps none, the stack ends there, whatever the register holds.
//
// expect: direct=1001/1077 indirect=0/0
// stack: run_script
// shows: Direct leak of 1000 byte(s) in 1000 object(s)
// flags: -fno-omit-frame-pointer
#include "leaks.h"

typedef void generated(void (*helper)(void), const void *frame_pointer);

// Each calls its first argument. One sets up a frame, and the other takes its second argument as its frame pointer.
#ifdef __x86_64__
static const unsigned char framed[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
static const unsigned char unframed[] = {0x55, 0x48, 0x89, 0xf5, 0xff, 0xd7, 0x5d, 0xc3};
#else
static const unsigned framed[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
static const unsigned unframed[] = {0xa9bf7bfd, 0xaa0103fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#endif

static generated *generate(const void *code, size_t size) {
  char *page = map_memory(64 * KIB);
  memcpy(page, code, size);
  __builtin___clear_cache(page, page + size);
  CHECK(mprotect(page, 64 * KIB, PROT_READ | PROT_EXEC) == 0);
  return (generated *)page;
}

NOINLINE static void lose_one(void) { lose(77), opaque(0); }
NOINLINE static void lose_another(void) { lose(1), opaque(0); }

NOINLINE static void run_script(void) {
  generate(framed, sizeof framed)(lose_one, NULL);
  opaque(0);
}

NOINLINE static void run_without_frame(void) {
  generated *code = generate(unframed, sizeof unframed);
  for (uintptr_t i = 0; i < 1000; i++) {
    uintptr_t data[2] = {i, i % 2 ? i << 20 : (uintptr_t)framed + 1};
    const void *pointers[] = {data, NULL, (char *)data + 1, (void *)(address(data) + (1 << 30)), (void *)-16};
    code(lose_another, pointers[i % COUNT(pointers)]);
  }
}

int main(void) {
  run_script();
  run_without_frame();
  scrub();
}
