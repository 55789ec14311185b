#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <verbsim/verbs/address_handle.hpp>
#include <verbsim/verbs/buffers.hpp>
#include <verbsim/verbs/slice.hpp>

// Work requests. `id` comes back in the completion, and immediates are in host byte order.
// Buffers belong to the adapter until the request, or a later one on its queue, completes.
namespace verbsim {

/// Room for the next message, in a QP or an SRQ.
struct Receive {
  Scatter into{};        ///< On UD it starts with `grh_size` bytes for the route header.
  std::uint64_t id = 0;  ///< It comes back in the completion.
};

/// A message for the peer's next receive, on RC or UC.
struct Send {
  Gather from{};                             ///< The message.
  std::uint64_t id = 0;                      ///< It comes back in the completion.
  std::optional<std::uint32_t> immediate{};  ///< It comes in the peer's completion.
  bool signalled = true;                     ///< Whether success gives a completion.
  bool solicited = false;  ///< Whether it wakes a peer that armed for solicited ones.
  bool fenced = false;     ///< Whether it waits for the reads and atomics before it.
};

/// A send on UD, of at most one MTU.
struct SendTo {
  Destination to;                            ///< From AddressHandle::destination.
  Gather from{};                             ///< The message.
  std::uint64_t id = 0;                      ///< It comes back in the completion.
  std::optional<std::uint32_t> immediate{};  ///< It comes in the peer's completion.
  bool signalled = true;                     ///< Whether success gives a completion.
  bool solicited = false;  ///< Whether it wakes a peer that armed for solicited ones.
};

/// Writes to the peer's memory, on RC or UC. With an immediate, it also consumes a receive there.
struct Write {
  Gather from{};                             ///< The bytes, which decide the length.
  RemoteSlice to{};                          ///< Where they go.
  std::uint64_t id = 0;                      ///< It comes back in the completion.
  std::optional<std::uint32_t> immediate{};  ///< It comes in the peer's completion.
  bool signalled = true;                     ///< Whether success gives a completion.
  bool solicited = false;  ///< Whether it wakes a peer that armed for solicited ones.
  bool fenced = false;     ///< Whether it waits for the reads and atomics before it.
};

/// Reads the peer's memory, on RC.
struct Read {
  RemoteSlice from{};     ///< Where the bytes start.
  Scatter into{};         ///< Where they go. Its size decides the length.
  std::uint64_t id = 0;   ///< It comes back in the completion.
  bool signalled = true;  ///< Whether success gives a completion.
  bool fenced = false;    ///< Whether it waits for the reads and atomics before it.
};

/// Acts on the aligned 8 bytes that start `target`, and puts their old value in `original`.
struct FetchAdd {
  RemoteSlice target{};   ///< In a region with Access::remote_atomic.
  std::uint64_t add = 0;  ///< The sum wraps around.
  Slice original{};       ///< Eight bytes.
  std::uint64_t id = 0;   ///< It comes back in the completion.
  bool signalled = true;  ///< Whether success gives a completion.
  bool fenced = false;    ///< Whether it waits for the reads and atomics before it.
};

/// Replaces the aligned 8 bytes that start `target` if they equal `expected`. Either way it puts
/// their old value in `original`.
struct CompareSwap {
  RemoteSlice target{};        ///< In a region with Access::remote_atomic.
  std::uint64_t expected = 0;  ///< The value to compare with.
  std::uint64_t desired = 0;   ///< The value to store.
  Slice original{};            ///< Eight bytes.
  std::uint64_t id = 0;        ///< It comes back in the completion.
  bool signalled = true;       ///< Whether success gives a completion.
  bool fenced = false;         ///< Whether it waits for the reads and atomics before it.
};

/// Ends a type 2 window of this side's.
struct Invalidate {
  std::uint32_t key = 0;  ///< From the window's `remote()`.
  std::uint64_t id = 0;   ///< It comes back in the completion.
  bool signalled = true;  ///< Whether success gives a completion.
  bool fenced = false;    ///< Whether it waits for the reads and atomics before it.
};

/// A send that also ends a type 2 window of the peer's.
struct SendInvalidate {
  Gather from{};           ///< The message.
  std::uint32_t key = 0;   ///< That of the peer's window.
  std::uint64_t id = 0;    ///< It comes back in the completion.
  bool signalled = true;   ///< Whether success gives a completion.
  bool solicited = false;  ///< Whether it wakes a peer that armed for solicited ones.
  bool fenced = false;     ///< Whether it waits for the reads and atomics before it.
};

/// A request on XRC, with the number of the peer's SRQ that takes it or whose PD it acts in.
template <class Request>
struct ViaSrq {
  std::uint32_t srq = 0;  ///< From the peer's SharedReceiveQueue::number.
  Request request{};      ///< Any request that RC takes, but for Invalidate.
};
/// Lets `ViaSrq{number, Send{...}}` leave out its type.
template <class Request>
ViaSrq(std::uint32_t, Request) -> ViaSrq<Request>;

/// The outcome of posting. The first `count` requests were accepted, even if a later one was not.
struct [[nodiscard]] Posted {
  int error = 0;          ///< An errno value; ENOMEM for a full queue.
  std::size_t count = 0;  ///< How many were accepted.

  /// Whether all were accepted.
  explicit operator bool() const { return error == 0; }
};

}  // namespace verbsim
