#pragma once

#include <infiniband/verbs.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <cerrno>
#include <deque>
#include <system_error>
#include <unordered_set>
#include <utility>

namespace verbsim::detail {

/// LAST_WQE_REACHED events for a device that raises none.
///
/// The context's `async_fd` becomes an epoll descriptor over the device's own and ours, so that
/// programs which poll it wake for both.
class AddedEvents {
 public:
  explicit AddedEvents(ibv_context* context) : context_(context), device_fd_(context->async_fd) {
    if (device_fd_ < 0) return;
    signal_ = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE);
    both_ = epoll_create1(EPOLL_CLOEXEC);
    for (const int fd : {device_fd_, signal_}) {
      epoll_event readable{EPOLLIN, {}};
      if (epoll_ctl(both_, EPOLL_CTL_ADD, fd, &readable) == 0) continue;
      const int code = errno;
      close_own();
      throw std::system_error(code, std::generic_category(), "descriptors for added events");
    }
    context->async_fd = both_;
  }
  AddedEvents(const AddedEvents&) = delete;
  AddedEvents& operator=(const AddedEvents&) = delete;
  ~AddedEvents() {
    context_->async_fd = device_fd_;
    close_own();
  }

  /// For libibverbs calls that read `async_fd` or hand it to the kernel.
  template <class Call>
  auto with_device_fd(Call call) {
    context_->async_fd = device_fd_;
    const auto result = call();
    context_->async_fd = both_;
    return result;
  }

  [[nodiscard]] bool pending() const { return !waiting_.empty(); }

  /// Once for each time that the QP fails.
  void add(ibv_qp* qp) {
    if (!raised_.insert(qp).second) return;
    waiting_.push_back(qp);
    eventfd_write(signal_, 1);
  }

  ibv_async_event take() {
    ibv_qp* qp = waiting_.front();
    waiting_.pop_front();
    consume_signal();
    return {.element = {.qp = qp}, .event_type = IBV_EVENT_QP_LAST_WQE_REACHED};
  }

  void rearm(ibv_qp* qp) { raised_.erase(qp); }

  void forget(ibv_qp* qp) {
    rearm(qp);
    for (auto withdrawn = std::erase(waiting_, qp); withdrawn > 0; --withdrawn) consume_signal();
  }

 private:
  void consume_signal() const {
    eventfd_t unused = 0;
    eventfd_read(signal_, &unused);
  }

  void close_own() const {
    for (const int fd : {signal_, both_}) {
      if (fd >= 0) close(fd);
    }
  }

  ibv_context* context_;
  int device_fd_;
  int signal_ = -1;
  int both_ = -1;
  std::deque<ibv_qp*> waiting_;
  std::unordered_set<const ibv_qp*> raised_;
};

}  // namespace verbsim::detail
