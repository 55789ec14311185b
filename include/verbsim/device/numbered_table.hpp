#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <unordered_map>
#include <utility>
#include <verbsim/core/detail/fast_paths.hpp>

namespace verbsim::detail::sim {

/// Objects by the numbers that packets and requests name them by. It remembers recent lookups.
template <class Object>
class NumberedTable {
 public:
  [[nodiscard]] std::size_t size() const { return objects_.size(); }
  [[nodiscard]] auto begin() const { return objects_.begin(); }
  [[nodiscard]] auto end() const { return objects_.end(); }

  [[nodiscard]] Object* find(std::uint32_t number) const {
    const Recent& recent = recent_for(number);
    return recent.number == number && recent.object != nullptr ? recent.object : look_up(number);
  }

  Object& add(std::uint32_t number, std::unique_ptr<Object> object) {
    return *objects_.emplace(number, std::move(object)).first->second;
  }

  std::unique_ptr<Object> remove(std::uint32_t number) {
    recent_for(number) = {};
    return std::move(objects_.extract(number).mapped());
  }

  template <class Predicate>
  void remove_if(Predicate unwanted) {
    recent_ = {};
    std::erase_if(objects_, [&](const auto& entry) { return unwanted(*entry.second); });
  }

 private:
  struct Recent {
    std::uint32_t number = 0;
    Object* object = nullptr;
  };

  Recent& recent_for(std::uint32_t number) const { return recent_[number % recent_.size()]; }

  [[gnu::noinline]] Object* look_up(std::uint32_t number) const {
    const auto found = objects_.find(number);
    if (found == objects_.end()) return nullptr;
    if (uses_fast_paths) recent_for(number) = {number, found->second.get()};
    return found->second.get();
  }

  std::unordered_map<std::uint32_t, std::unique_ptr<Object>> objects_;
  mutable std::array<Recent, 64> recent_{};
};

}  // namespace verbsim::detail::sim
