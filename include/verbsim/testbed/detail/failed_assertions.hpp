// How a sweep hears of assertions that fail without throwing.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace verbsim::detail {

class FailedAssertions {
 public:
  /// One framework's for the running test, in order. A text may be empty.
  using Source = std::vector<std::string> (*)();

  /// For a framework's header to call before main.
  static bool listen_to(Source source) {
    sources().push_back(source);
    return true;
  }

  /// From now on.
  FailedAssertions() {
    for (const Source source : sources()) before_.push_back(source().size());
  }

  [[nodiscard]] std::optional<std::string> first() const {
    for (std::size_t i = 0; i < before_.size(); ++i) {
      const std::vector<std::string> all = sources()[i]();
      if (all.size() > before_[i]) return all[before_[i]];
    }
    return std::nullopt;
  }

 private:
  static std::vector<Source>& sources() {
    static std::vector<Source> all;
    return all;
  }

  std::vector<std::size_t> before_;
};

}  // namespace verbsim::detail
