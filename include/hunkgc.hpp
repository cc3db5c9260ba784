// C++17 over hunkgc.h: an owner for a private heap, containers in one, and scopes for roads, pins and inhibition.
//
// Lack of memory throws std::bad_alloc, and a bad argument std::system_error. Without exceptions, both abort.

#ifndef HUNKGC_HPP
#define HUNKGC_HPP

#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <memory_resource>
#include <new>
#include <system_error>
#include <tuple>
#include <type_traits>

#include "hunkgc.h"

namespace hunkgc {
namespace detail {

[[noreturn]] inline void fail([[maybe_unused]] int error, [[maybe_unused]] const char *function) {
#ifdef __cpp_exceptions
  if (error == ENOMEM) throw std::bad_alloc();
  throw std::system_error(error, std::generic_category(), function);
#else
  std::abort();
#endif
}

// A container's memory is pinned, so that no collection, pack or road takes it or moves it.
inline void *allocate(gc_heap *owner, gc_type type, std::size_t size, std::size_t alignment) {
  std::size_t slack = alignment > 16 ? alignment : 0;
  if (size > SIZE_MAX - slack) fail(ENOMEM, "gc_heap_alloc");
  void *block = gc_heap_alloc(owner, type, size + slack);
  if (!block) fail(errno, "gc_heap_alloc");
  if (gc_pin(block) != 0) {
    int error = errno;
    gc_free(block);
    fail(error, "gc_pin");
  }
  return static_cast<char *>(block) + -reinterpret_cast<std::uintptr_t>(block) % alignment;
}

inline void deallocate(void *memory, std::size_t alignment) noexcept {
  // What was freed already has no base, and is left for gc_free to name.
  void *block = alignment > 16 ? gc_base(memory) : nullptr;
  gc_free(block ? block : memory);
}

// A base for what lasts exactly as long as its variable.
struct scope {
  scope() = default;
  scope(const scope &) = delete;
  scope &operator=(const scope &) = delete;
};

}  // namespace detail

// Owns a private heap, and converts to the gc_heap * that the C functions take. The arguments are gc_heap_new's.
// One that was moved from converts to null, which to most of those functions means the process heap.
class heap {
 public:
  explicit heap(std::size_t limit = 0, gc_roots_fn roots = nullptr, void *context = nullptr)
      : heap_(gc_heap_new(limit, roots, context)) {
    if (!heap_) detail::fail(errno, "gc_heap_new");
  }

  gc_heap *get() const noexcept { return heap_.get(); }
  operator gc_heap *() const &noexcept { return get(); }
  // The pointer would outlive the heap.
  operator gc_heap *() const && = delete;

 private:
  struct destroy {
    void operator()(gc_heap *owned) const noexcept { gc_heap_destroy(owned); }
  };
  std::unique_ptr<gc_heap, destroy> heap_;
};

// Puts a standard container in a heap, which must outlive it. The memory counts towards the heap's limit, and stays
// where it is until the container frees it. Blocks of that heap that the elements point to are kept, and do not move.
template <class T>
class allocator {
 public:
  using value_type = T;
  using propagate_on_container_move_assignment = std::true_type;
  using propagate_on_container_swap = std::true_type;

  allocator(gc_heap *owner) noexcept : heap_(owner) {}
  allocator(const heap &owner) noexcept : heap_(owner) {}
  allocator(const heap &&) = delete;
  template <class U>
  allocator(const allocator<U> &other) noexcept : heap_(other.get()) {}

  [[nodiscard]] T *allocate(std::size_t count) {
    // An integer of a pointer's size may be one, and some containers keep elements of any type in an array of bytes.
    constexpr bool is_leaf =
        std::is_floating_point_v<T> || (std::is_integral_v<T> && sizeof(T) > 1 && sizeof(T) < sizeof(void *));
    std::size_t size = count > SIZE_MAX / sizeof(T) ? SIZE_MAX : count * sizeof(T);
    return static_cast<T *>(detail::allocate(heap_, is_leaf ? GC_LEAF : GC_CONSERVATIVE, size, alignof(T)));
  }
  void deallocate(T *memory, std::size_t) noexcept { detail::deallocate(memory, alignof(T)); }

  gc_heap *get() const noexcept { return heap_; }

 private:
  gc_heap *heap_;
};

template <class T, class U>
bool operator==(const allocator<T> &one, const allocator<U> &other) noexcept {
  return one.get() == other.get();
}

template <class T, class U>
bool operator!=(const allocator<T> &one, const allocator<U> &other) noexcept {
  return !(one == other);
}

// The same as `allocator`, for the containers of std::pmr. All its memory is scanned.
class resource : public std::pmr::memory_resource {
 public:
  explicit resource(gc_heap *owner) noexcept : heap_(owner) {}
  gc_heap *get() const noexcept { return heap_; }

 private:
  void *do_allocate(std::size_t size, std::size_t alignment) override {
    return detail::allocate(heap_, GC_CONSERVATIVE, size, alignment);
  }
  void do_deallocate(void *memory, std::size_t, std::size_t alignment) override {
    detail::deallocate(memory, alignment);
  }
  bool do_is_equal(const memory_resource &other) const noexcept override { return this == &other; }

  gc_heap *heap_;
};

// Keeps a road open. At its end, the blocks that the `kept` variables then point to survive, with all that they reach,
// and the variables follow them if they move. The rules of gc_heap_leave hold.
template <class... Kept>
class road : detail::scope {
 public:
  [[nodiscard]] explicit road(gc_heap *owner, Kept *&...kept) : heap_(owner), kept_(kept...) {
    if (gc_heap_enter(heap_) != 0) detail::fail(errno, "gc_heap_enter");
  }
  ~road() { gc_heap_leave(heap_, visit_all, this); }

 private:
  template <class T>
  static void visit(gc_visitor *visitor, T *&pointer) noexcept {
    pointer = static_cast<T *>(gc_visit(visitor, const_cast<std::remove_cv_t<T> *>(pointer)));
  }
  static void visit_all([[maybe_unused]] gc_visitor *visitor, void *self) noexcept {
    std::apply([&](auto &...kept) { (visit(visitor, kept), ...); }, static_cast<road *>(self)->kept_);
  }

  gc_heap *heap_;
  std::tuple<Kept *&...> kept_;
};

// Keeps a block of any heap alive and in place. The block must not be freed meanwhile.
class pin : detail::scope {
 public:
  [[nodiscard]] explicit pin(const void *block) : block_(const_cast<void *>(block)) {
    if (gc_pin(block_) != 0) detail::fail(errno, "gc_pin");
  }
  ~pin() { gc_unpin(block_); }

 private:
  void *block_;
};

// Keeps every thread from collecting or packing the process heap.
class inhibition : detail::scope {
 public:
  [[nodiscard]] inhibition() noexcept { gc_inhibit(); }
  ~inhibition() { gc_allow(); }
};

}  // namespace hunkgc

#endif  // HUNKGC_HPP
