#pragma once

#include <infiniband/verbs.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <algorithm>
#include <cerrno>
#include <deque>
#include <functional>
#include <set>
#include <string>
#include <utility>
#include <verbsim/core/backend.hpp>
#include <verbsim/core/detail/call_hooks.hpp>
#include <verbsim/core/detail/kept_file.hpp>
#include <verbsim/core/names.hpp>

namespace verbsim::detail {

/// Asynchronous events that the device did not raise, and an alarm to raise them by.
///
/// The simulator takes them as its own. A real context's `async_fd` becomes an epoll descriptor
/// over the device's own and a timer, so that programs which poll it wake for both.
class AddedEvents {
 public:
  /// Throws std::system_error.
  AddedEvents(Backend& device, ibv_context* context)
      : device_(device),
        sink_(device.event_sink()),
        context_(context),
        device_fd_(context->async_fd) {
    if (sink_ != nullptr) return;
    const std::string purpose = "descriptors for added events";
    timer_ = KeptFile{{timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), purpose}};
    both_ = KeptFile{{epoll_create1(EPOLL_CLOEXEC), purpose}};
    for (const int fd : {device_fd_, timer_.fd()}) {
      epoll_event readable{EPOLLIN, {}};
      if (epoll_ctl(both_.fd(), EPOLL_CTL_ADD, fd, &readable) != 0) throw_errno(purpose);
    }
    context->async_fd = both_.fd();
  }
  AddedEvents(const AddedEvents&) = delete;
  AddedEvents& operator=(const AddedEvents&) = delete;
  ~AddedEvents() { context_->async_fd = device_fd_; }

  /// For libibverbs calls that read `async_fd` or hand it to the kernel.
  template <class Call>
  auto with_device_fd(Call call) {
    if (!both_) return call();
    context_->async_fd = device_fd_;
    const auto result = call();
    context_->async_fd = both_.fd();
    return result;
  }

  void raise(const ibv_async_event& event) {
    if (sink_ != nullptr) {
      sink_->raise_event(context_, event);
    } else {
      waiting_.push_back(event);
      set_timer();
    }
  }

  /// On a real device the descriptor only becomes readable, and reading it must do `ring`'s work.
  void set_alarm(Duration when, std::function<void()> ring) {
    if (std::exchange(alarm_, when) == when) return;
    if (sink_ != nullptr) {
      sink_->set_alarm(context_, when, std::move(ring));
    } else {
      set_timer();
    }
  }

  [[nodiscard]] bool pending() const { return !waiting_.empty(); }

  ibv_async_event take() {
    const ibv_async_event event = waiting_.front();
    waiting_.pop_front();
    set_timer();
    if (object_of(event) != nullptr) unacknowledged_.insert({object_of(event), event.event_type});
    return event;
  }

  /// Whether the event was one of these, which the device must not hear of.
  bool acknowledge(const ibv_async_event& event) {
    const auto found = unacknowledged_.find({object_of(event), event.event_type});
    if (found == unacknowledged_.end()) return false;
    unacknowledged_.erase(found);
    return true;
  }

  /// The QP or CQ is gone, and its unread events go with it.
  void forget(const void* object) {
    const auto concerns = [object](const ibv_async_event& event) {
      return object_of(event) == object;
    };
    if (std::erase_if(waiting_, concerns) != 0) set_timer();
  }

 private:
  static const void* object_of(const ibv_async_event& event) {
    if (concerns_a_qp(event.event_type)) return event.element.qp;
    return event.event_type == IBV_EVENT_CQ_ERR ? event.element.cq : nullptr;
  }

  void set_timer() const {
    constexpr Duration at_once{1};
    itimerspec setting{};
    if (pending() || alarm_ != forever) {
      setting.it_value =
          to_timespec(pending() ? at_once : std::max(alarm_ - device_.now(), at_once));
    }
    timerfd_settime(timer_.fd(), 0, &setting, nullptr);
  }

  Backend& device_;
  EventSink* sink_;
  ibv_context* context_;
  int device_fd_;
  KeptFile timer_;
  KeptFile both_;
  Duration alarm_ = forever;
  std::deque<ibv_async_event> waiting_;
  std::multiset<std::pair<const void*, ibv_event_type>> unacknowledged_;
};

}  // namespace verbsim::detail
