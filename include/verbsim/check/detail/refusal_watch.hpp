#pragma once

#include <fmt/format.h>
#include <atomic>
#include <cstdint>
#include <map>
#include <string_view>
#include <type_traits>
#include <utility>
#include <verbsim/check/detail/inventory.hpp>
#include <verbsim/core/names.hpp>

namespace verbsim::detail {

/// Notices a program that carries on as if a refused request had been posted. A program that has
/// seen the refusal posts the same `wr_id` again, polls first to make room, or gives up.
class RefusalWatch {
 public:
  explicit RefusalWatch(Inventory& inventory) : inventory_(inventory) {}

  /// `code` is what the post of `list` returned, and `refused` the first request that it left out.
  template <class Queue, class Wr>
  void posted(const Queue* queue, const Wr* list, int code, const Wr* refused) {
    if (list == nullptr || (code == 0 && pending_.empty())) return;
    constexpr bool sends = std::is_same_v<Wr, ibv_send_wr>;
    const auto earlier = pending_.extract({queue, sends});
    if (earlier && !earlier.mapped().polled && earlier.mapped().id != list->wr_id)
      report(queue, earlier.mapped(), "posted another at once");
    if (code == 0 || refused == nullptr) return;
    const std::pair<const void*, bool> key{queue, sends};
    pending_[key] = {refused->wr_id, code, sends ? "send" : "receive"};
    if constexpr (std::is_same_v<Queue, ibv_qp>)
      pending_[key].cq = sends ? queue->send_cq : queue->recv_cq;
    watching_ = true;
  }

  /// It needs no lock, so that empty polls take none while no post has been refused.
  [[nodiscard]] bool is_watching() const { return watching_.load(std::memory_order_relaxed); }

  /// `is_idle` says whether a CQ has no request that could yet complete.
  template <class IsIdle>
  void polled(const ibv_cq* cq, int count, IsIdle is_idle) {
    watching_ = !pending_.empty();
    for (auto& [key, refused] : pending_) {
      refused.polled = true;
      if (refused.cq != cq) continue;
      refused.empty_polls = count == 0 ? refused.empty_polls + 1 : 0;
      if (refused.empty_polls == patience && is_idle())
        report(key.first, refused, "goes on polling a CQ on which nothing can complete");
    }
  }

  void remove(const void* queue) {
    for (const bool sends : {false, true}) pending_.erase({queue, sends});
  }

 private:
  /// A program that only drains its CQ stops long before this.
  static constexpr std::uint64_t patience = 1000;

  struct Refused {
    std::uint64_t id = 0;
    int code = 0;
    std::string_view noun;
    const ibv_cq* cq = nullptr;
    bool polled = false;
    std::uint64_t empty_polls = 0;
  };

  void report(const void* queue, const Refused& refused, std::string_view sign) {
    if (inventory_.serial_of(queue) == 0) return;
    inventory_.report(Misuse::ignored_refusal, queue, [&] {
      return fmt::format("refused {} {} with {}, and the program {}. Check what each post returns",
                         refused.noun, refused.id, errno_name(refused.code), sign);
    });
  }

  Inventory& inventory_;
  std::atomic<bool> watching_ = false;
  std::map<std::pair<const void*, bool>, Refused> pending_;  // By queue, and whether it sends.
};

}  // namespace verbsim::detail
