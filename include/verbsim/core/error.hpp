#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <verbsim/core/names.hpp>
#include <verbsim/core/units.hpp>

namespace verbsim {

/// RLIMIT_MEMLOCK as it applies to the process, and the bytes pinned against it.
struct Memlock {
  std::uint64_t limit = unlimited;  ///< In bytes, or `unlimited`.
  std::uint64_t in_use = 0;         ///< In bytes.
};

/// What a program can know about a call that failed.
struct FailedCall {
  std::string call;        ///< Its name, such as "ibv_reg_mr".
  int code = 0;            ///< An errno value.
  std::string device{};    ///< Empty if the call concerned none.
  std::string request{};   ///< What was asked for.
  std::string limit{};     ///< What stands against it, where that is known.
  std::string advice{};    ///< What would help, where that is known.
  Memlock memlock{};       ///< As it was after the call.
  std::uint64_t pins = 0;  ///< Bytes that the request would pin; 0 if none or unknown.
};

/// The one exception for failed calls.
class Error : public std::runtime_error {
 public:
  /// `what()` then gives the whole failure as a sentence.
  explicit Error(FailedCall failure)
      : std::runtime_error(describe(failure)),
        failure_(std::make_shared<const FailedCall>(std::move(failure))) {}

  /// All that is known of the call.
  [[nodiscard]] const FailedCall& failure() const noexcept { return *failure_; }
  /// The call's name.
  [[nodiscard]] const std::string& call() const noexcept { return failure_->call; }
  /// Its errno value.
  [[nodiscard]] int code() const noexcept { return failure_->code; }

 private:
  static std::string describe(const FailedCall& failure) {
    std::string text = fmt::format("{}: {}", failure.call, detail::errno_name(failure.code));
    if (!failure.device.empty()) text += " on " + failure.device;
    if (!failure.request.empty()) text += ": " + failure.request;
    if (!failure.limit.empty()) text += ", and " + failure.limit;
    text += '.';
    if (!failure.advice.empty()) text += ' ' + failure.advice;
    return text;
  }

  // Shared, because copying an exception must not throw.
  std::shared_ptr<const FailedCall> failure_;
};

namespace detail {

/// ENOMEM has other causes, so blame the limit only if the figures allow it.
inline bool memlock_explains(const FailedCall& failure) {
  const auto [limit, in_use] = failure.memlock;
  if (failure.code == EPERM) return limit == 0;
  if (failure.code != ENOMEM || limit == unlimited) return false;
  return failure.pins == 0 || in_use + failure.pins > limit;
}

}  // namespace detail
}  // namespace verbsim
