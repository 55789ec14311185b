#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <verbsim/core/error.hpp>
#include <verbsim/diagnose/diagnosis.hpp>
#include <verbsim/transport/journal.hpp>

namespace verbsim::transport {

/// The sizes that decide how much a program pins.
struct Footprint {
  std::uint32_t cq_entries = 0;   ///< The CQ's size.
  std::uint32_t depth = 0;        ///< Of the work queues, and so the number of buffers.
  std::uint64_t buffer_size = 0;  ///< Of each buffer, in bytes.
  /// CQ entries that each unit of depth can fill. The CQ is kept large enough for that.
  std::uint32_t completions_per_depth = 2;

  /// Compares every field.
  bool operator==(const Footprint&) const = default;
};

namespace detail {

/// Gives up first what costs the least: huge buffers, spare CQ entries, depth, then small buffers.
inline Footprint shrink(Footprint sizes, bool cq_refused) {
  constexpr std::uint64_t efficient_buffer = 4 * KiB;
  constexpr std::uint64_t least_buffer = 64;
  const auto needed = [&] { return std::uint64_t{sizes.depth} * sizes.completions_per_depth; };
  if (!cq_refused && sizes.buffer_size > efficient_buffer) {
    sizes.buffer_size = std::max(sizes.buffer_size / 2, efficient_buffer);
  } else if (sizes.cq_entries > needed()) {
    sizes.cq_entries =
        static_cast<std::uint32_t>(std::max<std::uint64_t>(sizes.cq_entries / 2, needed()));
  } else if (sizes.depth > 1) {
    sizes.depth /= 2;
  } else if (sizes.buffer_size > least_buffer) {
    sizes.buffer_size = std::max(sizes.buffer_size / 2, least_buffer);
  }
  return sizes;
}

}  // namespace detail

/// Calls `build(footprint)` with ever smaller sizes until memlock allows it, and returns its
/// result. Trying works on any adapter, where a formula would need its driver's arithmetic.
/// Refusals and changes go in `journal`. Throws the last refusal if nothing fits.
template <class Build>
auto fit_to_memlock(const Footprint& wanted, Journal& journal, Build build) {
  for (Footprint sizes = wanted;;) {
    try {
      auto built = build(sizes);
      if (sizes.cq_entries != wanted.cq_entries) {
        journal.did(fmt::format("shrank the CQ from {} to {} entries", wanted.cq_entries,
                                sizes.cq_entries));
      }
      if (sizes.depth != wanted.depth) {
        journal.did(fmt::format("shrank the queue depth from {} to {}", wanted.depth, sizes.depth));
      }
      if (sizes.buffer_size != wanted.buffer_size) {
        journal.did(fmt::format("shrank buffers from {} to {}",
                                verbsim::detail::size_text(wanted.buffer_size),
                                verbsim::detail::size_text(sizes.buffer_size)));
      }
      return built;
    } catch (const Error& refusal) {
      if (kind_of(refusal) != Kind::memlock || refusal.failure().memlock.limit == 0) throw;
      const Footprint smaller = detail::shrink(sizes, refusal.call() == "ibv_create_cq");
      if (smaller == sizes) throw;
      if (sizes == wanted) journal.evidence.add(refusal);
      sizes = smaller;
    }
  }
}

}  // namespace verbsim::transport
