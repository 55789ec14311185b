#pragma once

#include <infiniband/verbs.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <verbsim/verbs/slice.hpp>

namespace verbsim {

/// Unregistered bytes that are copied as the request is posted, up to the QP's inline capacity.
struct Inline {
  std::span<const std::byte> bytes;  ///< They may be reused as soon as `post` returns.
};

namespace detail {

/// No slice, one held by value, or several in the caller's array.
class SgeList {
 public:
  [[nodiscard]] ibv_sge* entries() const {
    // Posting only reads the list, though verbs does not say so.
    return const_cast<ibv_sge*>(several_ != nullptr ? several_ : &one_);  // NOLINT(*-const-cast)
  }
  [[nodiscard]] int count() const { return count_; }

 protected:
  SgeList() = default;
  // mlx5 reads a length of 0 as 2 GiB, so an empty slice is left out.
  explicit SgeList(const ibv_sge& one) : one_(one), count_(one.length != 0 ? 1 : 0) {}
  template <class Byte>
  explicit SgeList(std::span<const BasicSlice<Byte>> several)
      : several_(reinterpret_cast<const ibv_sge*>(several.data())),
        count_(static_cast<int>(several.size())) {}

 private:
  ibv_sge one_{};
  const ibv_sge* several_ = nullptr;
  int count_ = 0;
};

struct BufferAccess;

template <class List, class Element>
concept ListOf = std::convertible_to<const List&, std::span<const Element>>;

}  // namespace detail

// NOLINTBEGIN(*-explicit-*): requests name their buffers directly.

/// What a request reads: nothing, a slice, an array of slices or inline bytes.
class Gather : private detail::SgeList {
 public:
  /// No bytes.
  Gather() = default;
  /// One slice, which is copied.
  template <class Byte>
  Gather(BasicSlice<Byte> slice) : SgeList(slice.native()) {}
  /// An array, vector or span of slices. It must live until the request is posted.
  Gather(const detail::ListOf<Slice> auto& slices) : SgeList(std::span<const Slice>{slices}) {}
  /// The same for read-only slices.
  Gather(const detail::ListOf<ConstSlice> auto& slices)
      : SgeList(std::span<const ConstSlice>{slices}) {}
  /// Bytes that need no region.
  Gather(Inline data)
      : SgeList(ibv_sge{reinterpret_cast<std::uintptr_t>(data.bytes.data()),
                        static_cast<std::uint32_t>(data.bytes.size()), 0}),
        inline_(true) {}

 private:
  friend struct detail::BufferAccess;

  bool inline_ = false;
};

/// What a request writes: nothing, a writable slice or an array of them.
class Scatter : private detail::SgeList {
 public:
  /// No room, as for the receive that a write with an immediate consumes.
  Scatter() = default;
  /// One slice, which is copied.
  Scatter(Slice slice) : SgeList(slice.native()) {}
  /// An array, vector or span of slices. It must live until the request is posted.
  Scatter(const detail::ListOf<Slice> auto& slices) : SgeList(std::span<const Slice>{slices}) {}

 private:
  friend struct detail::BufferAccess;
};

// NOLINTEND(*-explicit-*)

struct detail::BufferAccess {
  static const SgeList& list(const Gather& from) { return from; }
  static const SgeList& list(const Scatter& into) { return into; }
  static bool is_inline(const Gather& from) { return from.inline_; }
};

}  // namespace verbsim
