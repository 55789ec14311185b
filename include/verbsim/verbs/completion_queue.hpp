#pragma once

#include <infiniband/verbs.h>

#include <cerrno>
#include <cstddef>
#include <optional>
#include <span>
#include <verbsim/verbs/completion.hpp>
#include <verbsim/verbs/detail/context.hpp>
#include <verbsim/verbs/device.hpp>

namespace verbsim {

/// Lets a thread sleep until an armed CQ has a completion. Any threads may use it at once. Each
/// event goes to one of them.
class CompletionChannel : public detail::Handle<ibv_comp_channel> {
 public:
  /// Give it to the constructor of any number of CQs. Throws Error.
  explicit CompletionChannel(const Device& device) : Handle(device.context_) {
    ibv_comp_channel* channel = backend().create_comp_channel(device.native());
    if (channel == nullptr) throw context().failed("ibv_create_comp_channel", errno).plain();
    own<&Backend::destroy_comp_channel>(channel);
  }

  /// The `native()` of the CQ that fired, or null after `timeout`. The event is acknowledged.
  ibv_cq* wait(Duration timeout = forever) const {
    // Another thread may destroy this object meanwhile, and the checker is to report that.
    Backend& process = backend();
    ibv_comp_channel* channel = native();
    const Duration deadline = detail::later_by(process.now(), timeout);
    do {
      if (!process.wait({.channel = channel}, deadline).channel) continue;
      ibv_cq* cq = nullptr;
      void* unused = nullptr;
      const int code = process.get_cq_event(channel, &cq, &unused);
      if (code == EAGAIN) continue;
      if (code != 0) throw context().failed("ibv_get_cq_event", code).plain();
      process.ack_cq_events(cq, 1);
      return cq;
    } while (process.now() < deadline);
    return nullptr;
  }

  /// Readable while `wait` has an event. It is as Device::event_fd, and throws as that does.
  [[nodiscard]] int fd() const { return detail::descriptor(native()->fd); }

 private:
  friend class WaitSet;

  [[nodiscard]] detail::WaitSource wait_source() const {
    return {share(this), &backend(), {.fd = native()->fd, .channel = native()}};
  }
};

/// The completions that one poll found.
struct [[nodiscard]] Polled : std::span<const Completion> {
  bool failed = false;  ///< The CQ itself is broken.
};

/// A completion queue. Any threads may poll and arm it at once, and each completion goes to one of
/// them.
class CompletionQueue : public detail::Handle<ibv_cq> {
 public:
  /// With a `channel`, which it keeps alive, `arm` asks for an event there. `vector` chooses the
  /// interrupt, and must be below Device::completion_vectors. Throws Error.
  CompletionQueue(const Device& device, int entries, const CompletionChannel* channel = nullptr,
                  int vector = 0)
      : Handle(device.context_) {
    ibv_cq* cq = backend().create_cq(device.native(), entries, nullptr,
                                     channel != nullptr ? channel->native() : nullptr, vector);
    if (cq == nullptr) throw context().failed("ibv_create_cq", errno).cq(entries);
    own<&Backend::destroy_cq>(cq, share(channel));
  }

  /// At least what was asked for.
  [[nodiscard]] int capacity() const { return native()->cqe; }

  /// Completions that are queued stay, and must fit.
  void resize(int entries) const {
    if (const int code = backend().resize_cq(native(), entries))
      throw context().failed("ibv_resize_cq", code).cq(entries);
  }

  /// Fills the front of `into`.
  Polled poll(std::span<Completion> into) const {
    const int count = ibv_poll_cq(native(), static_cast<int>(into.size()),
                                  reinterpret_cast<ibv_wc*>(into.data()));
    if (count < 0) return {{}, true};
    return {into.first(static_cast<std::size_t>(count))};
  }

  /// Polls until there is a completion or `timeout` has passed. Throws if the CQ is broken.
  [[nodiscard]] std::optional<Completion> wait(Duration timeout = forever) const {
    // As in CompletionChannel::wait.
    Backend& process = backend();
    ibv_cq* cq = native();
    const Duration deadline = detail::later_by(process.now(), timeout);
    for (Completion completion;; process.wait({.completion = cq}, deadline)) {
      const int count = ibv_poll_cq(cq, 1, reinterpret_cast<ibv_wc*>(&completion));
      if (count < 0) {
        throw Error{
            {.call = "ibv_poll_cq", .code = EIO, .device = std::data(cq->context->device->name)}};
      }
      if (count > 0) return completion;
      if (process.now() >= deadline) return std::nullopt;
    }
  }

  /// Asks for one event on the channel. Returns 0 or an errno value.
  /// Completions that are already queued give none, so poll again after arming.
  [[nodiscard]] int arm(bool solicited_only = false) const {
    return ibv_req_notify_cq(native(), solicited_only ? 1 : 0);
  }

 private:
  friend class TimedCompletionQueue;
  explicit CompletionQueue(const Device& device) : Handle(device.context_) {}
};

}  // namespace verbsim
