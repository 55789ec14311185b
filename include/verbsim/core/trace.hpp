#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>
#include <verbsim/core/units.hpp>

namespace verbsim {
namespace detail {

enum class Traced : std::uint8_t {
  packet,
  drop,
  completion,
  state,
  event,
  refusal,
  fault,
  misuse,
  retry
};

/// Holds no addresses and no wall-clock time, so that a seed gives the same trace in every run.
struct TraceEvent {
  Duration time{};
  int host = 0;
  std::uint32_t qp = 0;
  Traced type = Traced::packet;
  std::string_view what;     // A literal.
  std::uint64_t number = 0;  // A packet's PSN.
  std::uint64_t bytes = 0;
  std::string reason{};
};

inline std::string event_text(const TraceEvent& event) {
  std::string line;
  switch (event.type) {
    case Traced::packet: line += fmt::format(" sends {} psn {}", event.what, event.number); break;
    case Traced::drop: line += fmt::format(" drops {} psn {}", event.what, event.number); break;
    case Traced::completion: line += fmt::format(" completes {}", event.what); break;
    case Traced::state: line += fmt::format(" enters {}", event.what); break;
    case Traced::event: line += fmt::format(" raises {}", event.what); break;
    case Traced::refusal: line += fmt::format(" refuses {}", event.what); break;
    case Traced::fault: line += fmt::format(" injects {}", event.what); break;
    case Traced::retry: line += fmt::format(" goes back to psn {}", event.number); break;
    case Traced::misuse: line += fmt::format(" meets {}", event.what); break;
  }
  if (event.bytes != 0) line += fmt::format(" ({} B)", event.bytes);
  if (!event.reason.empty()) line += ": " + event.reason;
  return line;
}

inline std::string trace_line(const TraceEvent& event) {
  const auto ns = event.time.count();
  return fmt::format("{}.{:09} host {}{}{}", ns / 1'000'000'000, ns % 1'000'000'000, event.host,
                     event.qp != 0 ? fmt::format(" qp {:#x}", event.qp) : "", event_text(event));
}

struct Packet;

/// Sees the whole of a run, of which a Trace keeps only a part.
class Tap {
 public:
  /// `packet` is null unless the event is its sending.
  virtual void see(const TraceEvent& event, const Packet* packet) = 0;
  virtual void end_run() {}

 protected:
  Tap() = default;
  ~Tap() = default;
};

}  // namespace detail

/// What happened in a run, and why. Bounded: it keeps the latest events and the earliest reasons.
class Trace {
 public:
  /// The latest events, oldest first, a line each.
  [[nodiscard]] std::string text(std::size_t lines = kept_events) const {
    const std::uint64_t shown = std::min<std::uint64_t>(lines, latest_.size());
    std::string text;
    if (shown < count_) text = fmt::format("({} earlier events)\n", count_ - shown);
    for (std::uint64_t i = count_ - shown; i < count_; ++i) {
      text += detail::trace_line(latest_[i % kept_events]) + '\n';
    }
    return text;
  }

  /// The lines of the first refusals, drops, faults and error completions, each with its reason.
  [[nodiscard]] const std::vector<std::string>& reasons() const { return reasons_; }

  /// Covers every event, kept or not: equal digests mean equal runs.
  [[nodiscard]] std::uint64_t digest() const { return digest_; }
  [[nodiscard]] std::uint64_t packets() const { return packets_; }

  /// `listener` is shown every event that has a reason.
  void listen(std::function<void(const detail::TraceEvent&)> listener) {
    listener_ = std::move(listener);
  }

  /// It must outlive all that records here.
  void set_tap(detail::Tap* tap) { tap_ = tap; }
  [[nodiscard]] detail::Tap* tap() const { return tap_; }

  void record(detail::TraceEvent&& event, const detail::Packet* packet = nullptr) {
    if (tap_ != nullptr) tap_->see(event, packet);
    mix(static_cast<std::uint64_t>(event.time.count()));
    mix(static_cast<std::uint64_t>(event.host) << 32U | event.qp);
    mix(event.number << 16U | event.what.size() << 8U | static_cast<std::uint64_t>(event.type));
    mix(event.bytes);
    if (event.type == detail::Traced::packet) ++packets_;
    if (!event.reason.empty()) {
      mix(std::hash<std::string>{}(event.reason));
      if (reasons_.size() < kept_reasons) reasons_.push_back(detail::trace_line(event));
      if (listener_) listener_(event);
    }
    if (latest_.size() < kept_events) latest_.emplace_back();
    latest_[count_++ % kept_events] = std::move(event);
  }

 private:
  static constexpr std::size_t kept_events = 2048;
  static constexpr std::size_t kept_reasons = 256;

  void mix(std::uint64_t value) {
    digest_ = (digest_ ^ value) * 0x9e3779b97f4a7c15U;
    digest_ ^= digest_ >> 32U;
  }

  std::function<void(const detail::TraceEvent&)> listener_;
  detail::Tap* tap_ = nullptr;
  std::vector<detail::TraceEvent> latest_;
  std::vector<std::string> reasons_;
  std::uint64_t count_ = 0;
  std::uint64_t packets_ = 0;
  std::uint64_t digest_ = 0;
};

}  // namespace verbsim
