#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>
#include <verbsim/core/error.hpp>
#include <verbsim/core/names.hpp>

namespace verbsim {

/// A failed completion does not say which queue it came from, but its program may know.
enum class Queue : std::uint8_t { unknown, send, receive };

/// An error completion, as far as it tells anything.
struct FailedCompletion {
  ibv_wc_status status{};          ///< Never `IBV_WC_SUCCESS`.
  std::uint32_t vendor_error = 0;  ///< The adapter's own code.
  Queue queue = Queue::unknown;    ///< As the program knows it.
};

/// Something that a program saw go wrong.
struct Symptom {
  /// A failed call, an error completion or an asynchronous event.
  std::variant<FailedCall, FailedCompletion, ibv_event_type> what;
  std::string where{};      ///< Of its first sighting, in the program's own words.
  std::uint64_t times = 1;  ///< How often it has been seen.

  /// In one line, such as "RETRY_EXC_ERR (vendor 0x81) on a send".
  [[nodiscard]] std::string text() const {
    if (const auto* call = std::get_if<FailedCall>(&what)) return Error{*call}.what();
    const auto* completion = std::get_if<FailedCompletion>(&what);
    if (completion == nullptr) return fmt::format("event {}", name(std::get<ibv_event_type>(what)));
    std::string text{name(completion->status)};
    if (completion->vendor_error != 0)
      text += fmt::format(" (vendor {:#x})", completion->vendor_error);
    if (completion->queue == Queue::send) text += " on a send";
    if (completion->queue == Queue::receive) text += " on a receive";
    return text;
  }
};

/// Symptoms in the order of their first sighting. Repeats are counted, so a flood takes no room.
/// One thread at a time may use it.
class Evidence {
 public:
  /// Adds a failed call. `where` is any text, such as a rank.
  void add(const Error& error, std::string where = {}) {
    add(Symptom{error.failure(), std::move(where)});
  }
  /// Adds an asynchronous event.
  void add(ibv_event_type event, std::string where = {}) { add(Symptom{event, std::move(where)}); }

  /// Adds a completion, unless it is a successful one.
  void add(const ibv_wc& wc, Queue queue = Queue::unknown, std::string where = {}) {
    add_completion({wc.status, wc.vendor_err, queue}, std::move(where));
  }

  /// For the wrapper's Completion.
  template <class Completion>
    requires requires(const Completion& completion) { completion.vendor_error(); }
  void add(const Completion& completion, Queue queue = Queue::unknown, std::string where = {}) {
    add_completion({completion.status(), completion.vendor_error(), queue}, std::move(where));
  }

  /// Each once, with its count.
  [[nodiscard]] const std::vector<Symptom>& symptoms() const { return symptoms_; }

 private:
  static bool alike(const FailedCall& a, const FailedCall& b) {
    return a.call == b.call && a.code == b.code;
  }
  static bool alike(ibv_event_type a, ibv_event_type b) { return a == b; }
  static bool alike(const FailedCompletion& a, const FailedCompletion& b) {
    return a.status == b.status && a.queue == b.queue;
  }
  static bool alike(const auto& /*a*/, const auto& /*b*/) { return false; }

  void add_completion(FailedCompletion completion, std::string where) {
    if (completion.status == IBV_WC_WR_FLUSH_ERR) completion.queue = Queue::unknown;
    if (completion.status != IBV_WC_SUCCESS) add(Symptom{completion, std::move(where)});
  }

  void add(Symptom symptom) {
    const auto known = std::ranges::find_if(symptoms_, [&](const Symptom& other) {
      return std::visit([](const auto& a, const auto& b) { return alike(a, b); }, symptom.what,
                        other.what);
    });
    if (known != symptoms_.end()) {
      ++known->times;
    } else {
      symptoms_.push_back(std::move(symptom));
    }
  }

  std::vector<Symptom> symptoms_;
};

}  // namespace verbsim
