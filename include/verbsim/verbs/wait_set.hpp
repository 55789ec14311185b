#pragma once

#include <sys/eventfd.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <utility>
#include <vector>
#include <verbsim/core/detail/file.hpp>
#include <verbsim/core/detail/watched.hpp>
#include <verbsim/verbs/completion_queue.hpp>
#include <verbsim/verbs/device.hpp>

namespace verbsim {

/// One wait for many sources, on any device and with no need for descriptors.
///
/// | Source | Is ready when | Then call |
/// |---|---|---|
/// | Device | it has an asynchronous event | `next_event()` |
/// | CompletionChannel | one of its armed CQs has fired | `wait({})` |
/// | Listener | a request has come | `next({})` |
/// | PendingConnection | it can go on, or a step has timed out | `poll()` |
/// | Connection | the peer has disconnected | `disconnected()` |
///
/// A source stays ready until that call has taken all that it has. The call may find nothing.
/// A set belongs to one thread, but any thread may call `wake`.
class WaitSet {
 public:
  /// For the objects of `device`'s process, which may be on any of its adapters.
  /// Throws std::system_error if the process has no descriptor left.
  explicit WaitSet(const Device& device)
      : backend_(device.context_->backend),
        wakes_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd") {}

  /// `wait` reports the source by `id`. The set does not keep it alive, and forgets it once it is
  /// destroyed. A PendingConnection's place passes to its Connection. Adding a source again changes
  /// its id. Throws std::invalid_argument for a source of another simulated process.
  template <class Source>
  void add(const Source& source, std::uint64_t id) {
    detail::WaitSource added = source.wait_source();
    if (added.backend != backend_.get() && backend_->connection_manager() != nullptr) {
      throw std::invalid_argument(
          "a WaitSet serves one process; open other adapters with Device::open_another");
    }
    std::erase_if(entries_, [&](const Entry& entry) {
      return entry.source.owner.expired() || entry.source.owner.lock() == added.owner.lock();
    });
    entries_.push_back({std::move(added), id});
  }

  /// Forgets every source that has this id.
  void remove(std::uint64_t id) {
    std::erase_if(entries_, [id](const Entry& entry) { return entry.id == id; });
  }

  /// The ids of the sources that are ready, in the order of their adding. It is empty after
  /// `timeout`, and may be after `wake`.
  [[nodiscard]] std::vector<std::uint64_t> wait(Duration timeout = forever) {
    const Duration deadline = detail::later_by(backend_->now(), timeout);
    for (;;) {
      std::vector<std::uint64_t> ready = wait_once(deadline);
      if (woken_.exchange(false) || !ready.empty() || backend_->now() >= deadline) return ready;
    }
  }

  /// Ends the present `wait`, or else the next one.
  void wake() {
    woken_ = true;
    detail::call_library(eventfd_write, wakes_.fd(), eventfd_t{1});
    backend_->wake();
  }

 private:
  struct Entry {
    detail::WaitSource source;
    std::uint64_t id = 0;
  };

  static Duration time_left(const detail::WaitSource& source) {
    if (source.deadline == nullptr || *source.deadline == forever) return forever;
    return std::max(*source.deadline - source.backend->now(), Duration{});
  }

  std::vector<std::uint64_t> wait_once(Duration deadline) {
    std::erase_if(entries_, [](const Entry& entry) { return entry.source.owner.expired(); });
    std::vector<std::shared_ptr<const void>> kept;
    std::vector<detail::Watched> watched;
    for (const Entry& entry : entries_) {
      kept.push_back(entry.source.owner.lock());
      watched.push_back(entry.source.watched);
      deadline = std::min(deadline, detail::later_by(backend_->now(), time_left(entry.source)));
    }
    watched.push_back({.fd = wakes_.fd()});
    backend_->wait_for_any(watched, woken_ ? Duration{} : deadline);
    if (eventfd_t count = 0; watched.back().ready)
      detail::call_library(eventfd_read, wakes_.fd(), &count);
    std::vector<std::uint64_t> ready;
    for (std::size_t i = 0; i < entries_.size(); ++i) {
      if (watched[i].ready || time_left(entries_[i].source) == Duration{})
        ready.push_back(entries_[i].id);
    }
    return ready;
  }

  std::shared_ptr<Backend> backend_;
  detail::File wakes_;
  std::atomic<bool> woken_ = false;
  std::vector<Entry> entries_;
};

}  // namespace verbsim
