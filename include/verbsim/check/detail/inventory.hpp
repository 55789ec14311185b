#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>
#include <algorithm>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>
#include <verbsim/check/misuse.hpp>
#include <verbsim/core/detail/call_site.hpp>
#include <verbsim/core/detail/thread_guard.hpp>

namespace verbsim::detail {

/// One process's live objects and where each came from, and the reports about them.
class Inventory {
 public:
  explicit Inventory(std::function<void(MisuseReport)> report) : report_(std::move(report)) {}

  /// `call` is a literal.
  void add(const void* object, const ibv_context* context, std::string label,
           std::string_view call) {
    destroyed_.erase(object);
    entries_[object] = {std::move(label), call,    ++calls_[call],
                        CallSite::now(),  context, ++serial_};
  }
  void relabel(const void* object, std::string label) {
    entries_.at(object).label = std::move(label);
  }

  /// Destroying may block, and meanwhile another thread's new object may take the address.
  [[nodiscard]] std::uint64_t serial_of(const void* object) const {
    const auto found = entries_.find(object);
    return found != entries_.end() ? found->second.serial : 0;
  }
  /// False if it has been replaced.
  bool remove(const void* object, std::uint64_t serial) {
    if (serial == 0 || serial_of(object) != serial) return false;
    check_unused(object);
    auto entry = entries_.extract(object);
    if (sees_late_calls) remember(std::move(entry));
    return true;
  }

  /// Lists an object as waited on or polled, for as long as it lives. The object may be null.
  class Use {
   public:
    Use(Inventory& inventory, ThreadGuard& mutex, const void* object)
        : inventory_(inventory), mutex_(mutex), object_(object) {
      if (object == nullptr) return;
      const std::scoped_lock lock{mutex_};
      inventory_.in_use_.push_back(object);
    }
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use() {
      if (object_ == nullptr) return;
      const std::scoped_lock lock{mutex_};
      std::vector<const void*>& all = inventory_.in_use_;
      if (const auto own = std::ranges::find(all, object_); own != all.end()) all.erase(own);
    }

    [[nodiscard]] ThreadGuard& mutex() const { return mutex_; }

   private:
    Inventory& inventory_;
    ThreadGuard& mutex_;
    const void* object_;
  };

  [[nodiscard]] bool is_in_use(const void* object) const {
    return std::ranges::find(in_use_, object) != in_use_.end();
  }
  /// The threads that were waiting have been ended.
  void forget_uses() { in_use_.clear(); }

  /// Whether the device keeps the memory of destroyed objects, so that calls on them get this far.
  bool sees_late_calls = false;

  /// Reports the call if the object has been destroyed, and then returns true.
  bool is_late(const void* object, std::string_view call) {
    const auto found = destroyed_.empty() ? destroyed_.end() : destroyed_.find(object);
    if (found == destroyed_.end()) return false;
    if (is_news(found->second, Misuse::destroyed_in_use)) {
      report({Misuse::destroyed_in_use, fmt::format("{} was given to {} after it was destroyed. {}",
                                                    text_of(found->second), call, stop_first)});
    }
    return true;
  }

  static constexpr std::string_view stop_first = "Stop the thread that uses it first";

  [[nodiscard]] std::string describe(const void* object) const {
    return text_of(entries_.at(object));
  }

  /// Once for each object and kind. `what` gives the words that follow the object's description.
  template <class What>
  void report(Misuse kind, const void* object, What what) {
    if (is_news(entries_.at(object), kind)) report({kind, describe(object) + ' ' + what()});
  }
  void report(MisuseReport found) const { report_(std::move(found)); }

  /// Its adapter has failed and refuses to destroy anything, so nothing more is the program's
  /// fault.
  void note_disassociated(const ibv_context* context) { disassociated_.insert(context); }

  void remove_all(const ibv_context* context) {
    disassociated_.erase(context);
    std::erase_if(entries_,
                  [context](const auto& entry) { return entry.second.context == context; });
  }

  /// All that is left of a context, in the order of creation.
  void report_leaks(const ibv_context* context, std::string_view when) {
    std::map<std::uint64_t, const void*> left;
    for (const auto& [object, entry] : entries_) {
      if (entry.context == context) left[entry.serial] = object;
    }
    for (const auto& [serial, object] : left) {
      const Entry& entry = entries_.at(object);
      if (entry.call != "ibv_alloc_pd" || !is_in_rdma_cm(entry.site))
        report(Misuse::leak, object, [&] { return fmt::format("was still there when {}", when); });
    }
  }

 private:
  struct Entry {
    std::string label;
    std::string_view call;
    std::uint64_t ordinal = 0;
    const void* site = nullptr;
    const ibv_context* context = nullptr;
    std::uint64_t serial = 0;
    unsigned reported = 0;
  };

  using Entries = std::unordered_map<const void*, Entry>;

  static std::string text_of(const Entry& entry) {
    const std::string site = site_text(entry.site);
    return fmt::format("{} (from {} call {}{}{})", entry.label, entry.call, entry.ordinal,
                       site.empty() ? "" : " at ", site);
  }

  bool is_news(Entry& entry, Misuse kind) const {
    const unsigned bit = 1U << static_cast<unsigned>(kind);
    return (std::exchange(entry.reported, entry.reported | bit) & bit) == 0 &&
           !disassociated_.contains(entry.context);
  }

  void check_unused(const void* object) {
    if (!is_in_use(object)) return;
    report(Misuse::destroyed_in_use, object, [&] {
      return fmt::format("was destroyed while another thread waited on it or polled it. {}",
                         stop_first);
    });
  }

  void remember(Entries::node_type entry) {
    constexpr std::size_t most = 256;
    if (order_of_destruction_.size() == most) {
      destroyed_.erase(order_of_destruction_.front());
      order_of_destruction_.pop_front();
    }
    order_of_destruction_.push_back(entry.key());
    destroyed_.insert(std::move(entry));
  }

  std::function<void(MisuseReport)> report_;
  Entries entries_;
  Entries destroyed_;
  std::list<const void*> order_of_destruction_;
  std::vector<const void*> in_use_;
  std::map<std::string_view, std::uint64_t> calls_;
  std::set<const ibv_context*> disassociated_;
  std::uint64_t serial_ = 0;
};

}  // namespace verbsim::detail
