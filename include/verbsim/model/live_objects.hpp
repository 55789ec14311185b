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
    ObjectCount* count;
    const ibv_context* context;
  };
  using Entries = std::unordered_map<const void*, Entry>;

 public:
  using Removed = Entries::node_type;

  explicit LiveObjects(HostState& host) : host_(host) {}

  /// An object counts from just before it is made, so that of two processes that reach a limit
  /// together, at least one sees the other.
  ObjectCount& reserve(std::string_view call, std::uint8_t adapter) {
    ObjectCount& count = host_.counters().objects.at(sort_made_by(call)).at(adapter);
    ++count;
    return count;
  }
  void add(const void* object, const ibv_context* context, ObjectCount& reserved) {
    entries_.insert_or_assign(object, Entry{&reserved, context});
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
