// hunkgc.hpp: containers in a private heap survive all that the heap does, and each scope ends also by an exception.
#include <hunkgc.hpp>

#include <list>
#include <map>
#include <string>
#include <vector>

#include "scenario.h"

template <class T>
using Vector = std::vector<T, hunkgc::allocator<T>>;

template <class Error, class Work>
static bool throws(Work work) {
  try {
    work();
  } catch (const Error &) {
    return true;
  }
  return false;
}

static uint64_t live(gc_heap *heap) { return gc_heap_stat(heap, GC_STAT_LIVE_BYTES); }

static long *number_in(gc_heap *heap, long value) {
  void *block = gc_heap_alloc(heap, GC_LEAF, sizeof value);
  CHECK(block);
  return new (block) long(value);
}

static_assert(!std::is_copy_constructible_v<hunkgc::heap> && std::is_nothrow_move_assignable_v<hunkgc::heap>);
static_assert(!std::is_convertible_v<hunkgc::heap, gc_heap *> && std::is_convertible_v<hunkgc::heap &, gc_heap *>);
static_assert(!std::is_move_constructible_v<hunkgc::pin> && !std::is_move_constructible_v<hunkgc::road<>>);

SCENARIO(a_heap_is_destroyed_once_by_its_last_owner) {
  int deaths = 0;
  auto with_finalizer = [&] {
    hunkgc::heap heap(MIB);
    CHECK(gc_set_finalizer(
              number_in(heap, 1), [](void *, void *count) { ++*static_cast<int *>(count); }, &deaths) == 0);
    return heap;
  };
  {
    hunkgc::heap first = with_finalizer(), second = std::move(first);
    CHECK(deaths == 0 && !first.get());
    second = with_finalizer();
    CHECK(deaths == 1);
  }
  CHECK(deaths == 2);
}

SCENARIO(a_heap_that_cannot_be_made_throws) {
  CHECK(throws<std::bad_alloc>([] {
    for (std::vector<hunkgc::heap> heaps;;) heaps.emplace_back(MIB * MIB);
  }));
}

SCENARIO_WITH(containers_outlast_roads_collections_and_packs, "move=always") {
  hunkgc::heap heap;
  hunkgc::resource resource(heap);
  {
    std::list<int, hunkgc::allocator<int>> list(heap);
    std::pmr::map<int, std::pmr::string> map(&resource);
    {
      hunkgc::road road(heap);
      for (int i = 0; i < 1000; i++) list.push_back(i), map[i].assign(100, 'a' + i % 26);
    }
    uint64_t before = live(heap);
    CHECK(before > 1000 * 100);
    gc_heap_collect(heap);
    gc_heap_pack(heap);
    CHECK(live(heap) == before && gc_heap_verify(heap) == 0);
    int next = 0;
    for (int &number : list) CHECK(number == next++ && gc_base(&number));
    for (auto &[key, text] : map) CHECK(gc_base(text.data()) && all_bytes(text.data(), 100, 'a' + key % 26));
    CHECK(next == 1000 && map.size() == 1000);
  }
  CHECK(live(heap) == 0);
}

SCENARIO_WITH(elements_keep_their_blocks_in_place, "move=always") {
  hunkgc::heap heap;
  hunkgc::resource resource(heap);
  Vector<long *> pointers({number_in(heap, 1)}, heap);
  Vector<uintptr_t> integers({address(number_in(heap, 2))}, heap);
  std::pmr::vector<long *> others({number_in(heap, 3)}, &resource);
  Vector<unsigned char> bytes(sizeof(long *), heap);
  long **in_bytes = new (bytes.data()) long *(number_in(heap, 4)), *only_in_numbers = number_in(heap, 5);
  Vector<int> numbers(sizeof(long *) / sizeof(int), heap);
  memcpy(numbers.data(), &only_in_numbers, sizeof only_in_numbers);
  gc_heap_pack(heap);
  long value = 0;
  for (long *kept : {pointers[0], (long *)integers[0], others[0], *in_bytes})
    CHECK(gc_base(kept) == kept && *kept == ++value);
  CHECK(!gc_base(only_in_numbers));
}

SCENARIO(a_full_heap_throws_and_stays_usable) {
  hunkgc::heap heap(MIB);
  hunkgc::resource resource(heap);
  Vector<int> numbers({1, 2, 3}, heap);
  CHECK(throws<std::bad_alloc>([&] { numbers.resize(MIB); }));
  CHECK(throws<std::bad_alloc>([&] { (void)numbers.get_allocator().allocate(opaque(SIZE_MAX / sizeof(int) + 2)); }));
  CHECK(throws<std::bad_alloc>([&] { (void)resource.allocate(opaque(SIZE_MAX - 8), 64); }));
  numbers.resize(1000);
  CHECK(numbers[2] == 3);
}

SCENARIO(any_alignment_is_served) {
  struct alignas(256) Wide {
    char byte;
  };
  hunkgc::heap heap;
  hunkgc::resource resource(heap);
  for (size_t alignment = 1; alignment <= MIB; alignment *= 2)
    for (size_t size : {0, 1, 48, 5000}) {
      void *pair[] = {resource.allocate(size, alignment), resource.allocate(size, alignment)};
      for (void *memory : pair) {
        char *block = static_cast<char *>(gc_base(memory));
        CHECK(address(memory) % alignment == 0 && (char *)memory + size <= block + gc_size(block));
        resource.deallocate(memory, size, alignment);
      }
    }
  CHECK(address(Vector<Wide>(3, heap).data()) % 256 == 0);
  CHECK(live(heap) == 0);
}

SCENARIO(a_moved_container_takes_its_heap_along) {
  hunkgc::heap one, other;
  Vector<int> source(100, 7, one), target(100, 8, other);
  CHECK(source.get_allocator() != target.get_allocator() && source.get_allocator() == hunkgc::allocator<char>(one));
  target = std::move(source);
  CHECK(target.get_allocator().get() == one && target[99] == 7 && live(other) == 0);
}

SCENARIO_WITH(a_road_keeps_only_what_its_variables_point_to, "move=always") {
  hunkgc::heap heap;
  long *result = nullptr;
  const long *constant = nullptr;
  void *unused = nullptr;
  CHECK(throws<int>([&] {
    hunkgc::road road(heap, result, constant, unused);
    for (long i = 0; i < 1000; i++) result = number_in(heap, i);
    constant = number_in(heap, -1);
    throw 0;
  }));
  CHECK(live(heap) == 32 && gc_base(result) && *result == 999 && gc_base(constant) && *constant == -1 && !unused);
  CHECK_ERROR(gc_heap_leave(heap, nullptr, nullptr), -1, EINVAL);
  CHECK(throws<std::system_error>([] { hunkgc::road road(nullptr); }));
}

SCENARIO_WITH(a_pin_lasts_for_its_scope, "move=always") {
  hunkgc::heap heap;
  long *number = number_in(heap, 5);
  {
    hunkgc::pin pin(number);
    gc_heap_pack(heap);
    CHECK(gc_base(number) == number && *number == 5);
  }
  gc_heap_collect(heap);
  CHECK(live(heap) == 0);
  CHECK(throws<std::system_error>([&] { hunkgc::pin pin(&heap); }));
}

SCENARIO(an_inhibition_lasts_for_its_scope) {
  CHECK(gc_alloc(16));
  CHECK(throws<int>([] {
    hunkgc::inhibition inhibition;
    gc_collect();
    throw 0;
  }));
  CHECK(gc_heap_stat(nullptr, GC_STAT_COLLECTIONS) == 0);
  gc_collect();
  CHECK(gc_heap_stat(nullptr, GC_STAT_COLLECTIONS) == 1);
}
