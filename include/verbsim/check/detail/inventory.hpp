#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <verbsim/check/misuse.hpp>
#include <verbsim/core/detail/call_site.hpp>

namespace verbsim::detail {

/// One process's live objects and where each came from, and the reports about them.
class Inventory {
 public:
  explicit Inventory(std::function<void(MisuseReport)> report) : report_(std::move(report)) {}

  /// `call` is a literal.
  void add(const void* object, const ibv_context* context, std::string label,
           std::string_view call) {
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
    return serial_of(object) == serial && entries_.erase(object) != 0;
  }

  [[nodiscard]] std::string describe(const void* object) const {
    const Entry& entry = entries_.at(object);
    const std::string site = site_text(entry.site);
    return fmt::format("{} (from {} call {}{}{})", entry.label, entry.call, entry.ordinal,
                       site.empty() ? "" : " at ", site);
  }

  /// Once for each object and kind. `what` gives the words that follow the object's description.
  template <class What>
  void report(Misuse kind, const void* object, What what) {
    const unsigned bit = 1U << static_cast<unsigned>(kind);
    Entry& entry = entries_.at(object);
    if ((std::exchange(entry.reported, entry.reported | bit) & bit) == 0 &&
        !disassociated_.contains(entry.context))
      report({kind, describe(object) + ' ' + what()});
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

  std::function<void(MisuseReport)> report_;
  std::unordered_map<const void*, Entry> entries_;
  std::map<std::string_view, std::uint64_t> calls_;
  std::set<const ibv_context*> disassociated_;
  std::uint64_t serial_ = 0;
};

}  // namespace verbsim::detail
