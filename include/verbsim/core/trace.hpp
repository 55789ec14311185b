#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <deque>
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

/// An event that has no reason, as those of healthy traffic have none.
struct Mark {
  Duration time;
  int host;
  std::uint32_t qp;
  Traced type;
  std::string_view what;
  std::uint64_t number;
  std::uint64_t bytes;

  [[nodiscard]] TraceEvent event() const { return {time, host, qp, type, what, number, bytes}; }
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
    auto reason = std::ranges::lower_bound(latest_reasons_, count_ - shown, {}, &Reason::index);
    for (std::uint64_t i = count_ - shown; i < count_; ++i) {
      detail::TraceEvent event = latest_[i % kept_events].event();
      if (reason != latest_reasons_.end() && reason->index == i) event.reason = reason++->text;
      text += detail::trace_line(event) + '\n';
    }
    return text;
  }

  /// The lines of the first refusals, drops, faults and error completions, each with its reason.
  [[nodiscard]] std::vector<std::string> reasons() const {
    std::vector<std::string> lines(first_reasons_.size());
    std::ranges::transform(first_reasons_, lines.begin(), detail::trace_line);
    return lines;
  }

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

  void mark(const detail::Mark& mark, const detail::Packet* packet = nullptr) {
    const detail::Mark& kept = keep(mark);
    if (tap_ != nullptr) show(kept, packet);
  }

  void record(detail::TraceEvent&& event) {
    if (tap_ != nullptr) tap_->see(event, nullptr);
    keep({event.time, event.host, event.qp, event.type, event.what, event.number, event.bytes});
    if (event.reason.empty()) return;
    mix(std::hash<std::string>{}(event.reason));
    if (first_reasons_.size() < kept_reasons) first_reasons_.push_back(event);
    if (listener_) listener_(event);
    if (latest_reasons_.size() == kept_events) latest_reasons_.pop_front();
    latest_reasons_.push_back({count_ - 1, std::move(event.reason)});
  }

 private:
  static constexpr std::size_t kept_events = 2048;
  static constexpr std::size_t kept_reasons = 256;

  struct Reason {
    std::uint64_t index;  // Of its event.
    std::string text;
  };

  [[gnu::cold, gnu::noinline]] void show(const detail::Mark& mark, const detail::Packet* packet) {
    tap_->see(mark.event(), packet);
  }

  const detail::Mark& keep(const detail::Mark& mark) {
    mix(static_cast<std::uint64_t>(mark.time.count()) ^ mark.number << 36U);
    mix((static_cast<std::uint64_t>(mark.host) << 24U ^ mark.qp ^ mark.bytes << 36U) +
        (mark.what.size() << 59U) + (static_cast<std::uint64_t>(mark.type) << 55U));
    if (mark.type == detail::Traced::packet) ++packets_;
    if (count_ < kept_events) make_room();
    return latest_[count_++ % kept_events] = mark;
  }

  [[gnu::noinline]] void make_room() { latest_.emplace_back(); }

  void mix(std::uint64_t value) {
    digest_ = std::rotl((digest_ ^ value) * 0x9e3779b97f4a7c15U, 32);
  }

  std::function<void(const detail::TraceEvent&)> listener_;
  detail::Tap* tap_ = nullptr;
  std::vector<detail::Mark> latest_;
  std::deque<Reason> latest_reasons_;
  std::vector<detail::TraceEvent> first_reasons_;
  std::uint64_t count_ = 0;
  std::uint64_t packets_ = 0;
  std::uint64_t digest_ = 0;
};

}  // namespace verbsim
