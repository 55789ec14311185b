#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <set>
#include <span>
#include <stdexcept>
#include <verbsim/transport/detail/progress_engine.hpp>
#include <verbsim/transport/options.hpp>

namespace verbsim::transport {

/// What a receive has matched.
struct Received {
  Rank source = 0;       ///< The sender.
  Tag tag = 0;           ///< As the sender gave it.
  std::size_t size = 0;  ///< In bytes.
};

/// A posted receive. Destroying it cancels the receive. It must not outlive its endpoint.
class [[nodiscard]] Request {
 public:
  /// Whether Endpoint::wait would return at once.
  [[nodiscard]] bool complete() const { return descriptor_->complete(); }

 private:
  friend class Endpoint;

  struct Release {
    detail::Matcher* matcher;
    void operator()(detail::Descriptor* descriptor) const { matcher->release(descriptor); }
  };

  Request(detail::Matcher& matcher, detail::Descriptor* descriptor)
      : descriptor_(descriptor, {&matcher}) {}

  std::unique_ptr<detail::Descriptor, Release> descriptor_;
};

/// One rank of a tagged messaging layer. Messages between two ranks arrive once and in order.
///
/// For use on one thread, and it makes progress only inside its calls. They throw Error when a peer
/// that they need is lost or has closed, or on a failure that the chosen recovery does not cover.
class Endpoint {
 public:
  /// `device` and `channel` must outlive it. It reads the device's asynchronous events.
  Endpoint(const Device& device, SideChannel& channel, EndpointOptions options = {})
      : journal_(options.journal != nullptr ? options.journal : &own_journal_) {
    complete(options, channel);
    try {
      engine_ = std::make_unique<detail::ProgressEngine>(device, channel, options, *journal_);
    } catch (const Error& error) {
      journal_->evidence.add(error, fmt::format("rank {}", channel.rank()));
      throw;
    }
  }
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  /// Without `close`, peers see what they would of a crash.
  ~Endpoint() = default;

  /// Returns once the message has been copied, which may be before it arrives.
  void send(Rank to, Tag tag, std::span<const std::byte> message) {
    const detail::SharedState& shared = engine_->shared();
    if (tag == any_tag) throw std::invalid_argument("any_tag is only for receiving");
    const std::uint64_t longest = shared.options.recovery.split
                                      ? std::numeric_limits<std::uint32_t>::max()
                                      : shared.queues->send_size;
    if (message.size() > longest) {
      throw shared.error(
          EMSGSIZE, fmt::format("cannot send {} bytes; the most is {}", message.size(), longest));
    }
    detail::Peer& peer = engine_->touch(to);
    wait_on(peer, "a connection or a credit",
            [&] { return peer.may_begin_message() && peer.has_room(); });
    peer.begin_message();
    const std::uint64_t piece_size = peer.piece_size(message.size());
    if (piece_size < message.size() && shared.options.recovery.split) {
      journal_->did(fmt::format("split a message into pieces of {} bytes", piece_size));
    }
    try {
      split(message, piece_size, [&](std::span<const std::byte> piece) {
        wait_on(peer, "an acknowledgement", [&] { return peer.has_room(); });
        peer.queue(tag, static_cast<std::uint32_t>(message.size()), piece);
        engine_->touch(to);
        engine_->tend();
      });
    } catch (const Error& error) {
      // The peer holds half a message, which nothing can follow.
      peer.connection().end(error);
      throw;
    }
  }

  /// `buffer` belongs to the endpoint until the request is waited for or destroyed.
  Request post_receive(Rank from, Tag tag, std::span<std::byte> buffer) {
    if (from != any_source) engine_->touch(from);
    detail::Matcher& matcher = engine_->shared().matcher;
    try {
      detail::Descriptor* descriptor = matcher.post(from, tag, buffer);
      if (descriptor->has_message) engine_->touch(descriptor->source).inbox().consumed();
      return {matcher, descriptor};
    } catch (const Error& error) {
      journal_->evidence.add(error, engine_->shared().where);
      throw;
    }
  }

  /// A message longer than the buffer fills it, and throws EMSGSIZE.
  Received wait(Request request) {
    const detail::Descriptor& receive = *request.descriptor_;
    engine_->step_until("a message", receive.source, [&] {
      if (!receive.complete()) throw_if_hopeless(receive.source);
      return receive.complete();
    });
    if (receive.size > receive.target.size()) {
      throw engine_->shared().error(
          EMSGSIZE, fmt::format("got {} bytes from rank {} for a buffer of {}", receive.size,
                                receive.source, receive.target.size()));
    }
    return {receive.source, receive.tag, receive.size};
  }

  /// `post_receive` and `wait` in one.
  Received receive(Rank from, Tag tag, std::span<std::byte> buffer) {
    return wait(post_receive(from, tag, buffer));
  }

  /// Returns whether anything was delivered or acknowledged within `timeout`.
  bool progress(Duration timeout = {}) {
    const detail::SharedState& shared = engine_->shared();
    const std::uint64_t before = shared.headway;
    const Duration deadline = verbsim::detail::later_by(shared.backend.now(), timeout);
    do {
      engine_->step(deadline);
    } while (shared.headway == before && shared.backend.now() < deadline);
    if (shared.headway == before && shared.fatal) throw Error{*shared.fatal};
    return shared.headway != before;
  }

  /// Until every message sent so far has reached its endpoint.
  void flush() {
    for (detail::Peer& peer : engine_->peers())
      engine_->touch(peer.connection().rank()).ask_for_acknowledgement();
    for (detail::Peer& peer : engine_->peers()) {
      engine_->step_until("an acknowledgement", peer.connection().rank(),
                          [&] { return peer.flushed() || throw_if_ended(peer); });
    }
  }

  /// Flushes, and tells the peers that this rank is done. Messages that have arrived can still be
  /// received.
  void close() {
    flush();
    for (detail::Peer& peer : engine_->peers()) {
      peer.connection().say_goodbye(peer.inbox().received());
      peer.connection().end(engine_->shared().error(EPIPE, "has closed"));
    }
  }

  /// Messages that have arrived, or begun to, with no receive posted for them.
  [[nodiscard]] std::uint64_t unexpected() const { return engine_->shared().matcher.unexpected(); }
  /// What has gone wrong, and what was done about it.
  [[nodiscard]] const Journal& journal() const { return *journal_; }

 private:
  static void complete(EndpointOptions& options, const SideChannel& channel) {
    if (options.peers.empty()) {
      for (Rank rank = 0; rank < channel.size(); ++rank) {
        if (rank != channel.rank()) options.peers.push_back(rank);
      }
    }
    const std::set<Rank> distinct{options.peers.begin(), options.peers.end()};
    if (distinct.empty() || distinct.size() != options.peers.size() ||
        distinct.contains(channel.rank()) || *distinct.rbegin() >= channel.size()) {
      throw std::invalid_argument("peers must be one or more other ranks, each listed once");
    }
    options.message_size = std::max<std::uint64_t>(options.message_size, 1);
    if (options.receive_size == 0) options.receive_size = options.message_size;
    if (std::max(options.message_size, options.receive_size) > 3 * GiB ||
        options.depth > 1U << 24U) {
      throw std::invalid_argument("buffers may be at most 3 GiB, and queues at most 2^24 deep");
    }
    options.recovery.split |= options.recovery.fit_memlock;
  }

  static bool throw_if_ended(detail::Peer& peer) {
    if (const auto& failure = peer.connection().failure()) throw Error{*failure};
    return false;
  }

  template <class Done>
  void wait_on(detail::Peer& peer, std::string_view waiting_for, Done done) {
    engine_->step_until(waiting_for, peer.connection().rank(), [&] {
      throw_if_ended(peer);
      if (done()) return true;
      // Starving is news for the peer, and may be the last thing that happens.
      if (peer.has_something_to_ask()) engine_->touch(peer.connection().rank());
      return false;
    });
  }

  void throw_if_hopeless(Rank source) {
    const auto ended = [](detail::Peer& peer) { return peer.connection().failure().has_value(); };
    auto& peers = engine_->peers();
    if (source != any_source) {
      throw_if_ended(engine_->peer(source));
    } else if (std::ranges::all_of(peers, ended)) {
      throw_if_ended(peers.front());
    }
  }

  Journal own_journal_;
  Journal* journal_;
  std::unique_ptr<detail::ProgressEngine> engine_;
};

}  // namespace verbsim::transport
