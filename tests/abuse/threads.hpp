// Threads share a QP, its CQ and an SRQ, and make and destroy other objects meanwhile.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <future>
#include <vector>

#include "abuse/common.hpp"

namespace abuse {

class SharedQueues {
 public:
  static constexpr std::uint64_t threads = 4;

  explicit SharedQueues(std::uint64_t messages) : seen_(threads * messages) {
    for (std::uint64_t slot = 0; slot < depth; ++slot) offer(slot);
  }

  QueuePair<Rc>& qp() { return qp_; }

  /// Sends its share of the numbers, and polls until all have been sent and received.
  void work(std::uint64_t thread) {
    for (std::uint64_t next = thread; sent_ < seen_.size() || received_ < seen_.size();) {
      const Send send{Inline{std::as_bytes(std::span{&next, 1})}, depth};
      if (next < seen_.size() && qp_.post(send)) next += threads;
      std::array<Completion, 4> batch;
      for (const Completion& done : cq_.poll(batch)) take(done);
      if (next % 64 == thread) churn();
    }
  }

 private:
  static constexpr std::uint32_t depth = 32;

  void offer(std::uint64_t slot) {
    require(bool{srq_.post(Receive{memory_.slice(slot * 8, 8), slot})}, "a receive was refused");
  }

  void take(const Completion& done) {
    require(done.ok(), "a request failed");
    if (done.id() == depth) {
      ++sent_;
      return;
    }
    std::uint64_t number = 0;
    std::memcpy(&number, memory_.slice(done.id() * 8, 8).data(), 8);
    require(!seen_.at(number).exchange(true, std::memory_order_relaxed), "a message came twice");
    offer(done.id());
    ++received_;
  }

  void churn() {
    const Region<> region{pd_, 4 * KiB};
    QueuePair<Rc> other{pd_, cq_, {.srq = &srq_}};
    other.connect(other.address());
    require(cq_.arm() == 0 && qp_.state() == IBV_QPS_RTS, "the QP has failed");
    if (channel_.wait(0s) == nullptr) static_cast<void>(device_.next_event());
  }

  Device device_;
  ProtectionDomain pd_{device_};
  CompletionChannel channel_{device_};
  CompletionQueue cq_{device_, 1024, &channel_};
  Region<> memory_{pd_, 4 * KiB};
  SharedReceiveQueue srq_{pd_, depth};
  QueuePair<Rc> qp_{
      pd_, cq_, {.capacity = {.sends = depth, .inline_bytes = 8}, .srq = &srq_, .first_psn = 0}};
  std::vector<std::atomic<bool>> seen_;
  std::atomic<std::uint64_t> sent_ = 0;
  std::atomic<std::uint64_t> received_ = 0;
};

/// In two processes, so that the adapter's own thread takes part.
inline void share_queues(std::uint64_t messages) {
  struct Ends {
    std::array<std::atomic<std::uint32_t>, 2> numbers;
    std::atomic<int> connected;
  };
  auto& ends = make_shared_between_processes<Ends>();
  const auto be = [&](std::size_t end) {
    SharedQueues queues{messages};
    ends.numbers.at(end) = queues.qp().number();
    await("the peer never came", [&] { return ends.numbers.at(1 - end) != 0; });
    connect_by_number(queues.qp(), ends.numbers.at(1 - end));
    ++ends.connected;
    await("the peer never connected", [&] { return ends.connected == 2; });
    std::array<std::future<void>, SharedQueues::threads> running;
    for (std::uint64_t thread = 0; thread < SharedQueues::threads; ++thread)
      running.at(thread) = std::async(std::launch::async, &SharedQueues::work, &queues, thread);
    for (std::future<void>& one : running) one.get();
  };
  const pid_t peer = in_a_child([&] { be(1); });
  be(0);
  require(status_of(peer) == 0, "the peer ended badly");
  fmt::print("{} messages came once each way\n", SharedQueues::threads * messages);
}

}  // namespace abuse
