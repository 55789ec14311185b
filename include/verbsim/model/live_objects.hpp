#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <verbsim/model/cluster.hpp>

namespace verbsim::detail::model {

/// One process's share of its host's object counts.
class LiveObjects {
  struct Entry {
    std::uint64_t* count;
    const ibv_context* context;
  };
  using Entries = std::unordered_map<const void*, Entry>;

 public:
  using Removed = Entries::node_type;

  explicit LiveObjects(HostState& host) : host_(host) {}

  /// `call` must be a literal.
  void add(const void* object, const ibv_context* context, std::string_view call) {
    entries_.insert_or_assign(object, Entry{&++host_.object_counts[call], context});
  }

  Removed remove(const void* object) {
    Removed removed = entries_.extract(object);
    if (!removed.empty()) --*removed.mapped().count;
    return removed;
  }

  /// For an object that could not be destroyed after all.
  void put_back(Removed removed) {
    if (!removed.empty()) ++*removed.mapped().count;
    entries_.insert(std::move(removed));
  }

  void remove_all(const ibv_context* context) {
    std::erase_if(entries_, [context](const auto& one) {
      if (one.second.context == context) --*one.second.count;
      return one.second.context == context;
    });
  }

 private:
  HostState& host_;
  Entries entries_;
};

}  // namespace verbsim::detail::model
