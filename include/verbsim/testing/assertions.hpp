#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <boost/test/tools/assertion_result.hpp>
#include <chrono>
#include <cstdint>
#include <optional>
#include <ostream>
#include <string>
#include <verbsim/core/kind.hpp>
#include <verbsim/verbs.hpp>

namespace verbsim {

/// Lets BOOST_TEST compare kinds.
inline std::ostream& boost_test_print_type(std::ostream& out, Kind kind) {
  return out << name(kind);
}

namespace detail {

inline boost::test_tools::assertion_result judged(bool passed, const std::string& expected,
                                                  const std::string& observed) {
  boost::test_tools::assertion_result result{passed};
  result.message() << "expected " << expected << ", observed " << observed;
  return result;
}

inline std::string completion_text(const Completion& completion) {
  const auto success = completion.success();
  return fmt::format("{} for request {} ({})", name(completion.status()), completion.id(),
                     success ? fmt::format("{} bytes", success->bytes)
                             : fmt::format("vendor {:#x}", completion.vendor_error()));
}

}  // namespace detail

// Predicates for BOOST_TEST. Each says what it expected beside what it observed.
namespace testing {

/// Longer than Mellanox's usual retry budgets. On the simulator it passes at once.
inline constexpr Duration patience = std::chrono::seconds{90};

/// Whatever is left unset may be anything.
struct Expected {
  std::optional<std::uint64_t> id{};
  ibv_wc_status status = IBV_WC_SUCCESS;
  std::optional<std::uint32_t> bytes{};
  std::optional<std::uint32_t> immediate{};
};

/// Takes the next completion.
inline boost::test_tools::assertion_result completes(const CompletionQueue& cq,
                                                     const Expected& expected = {},
                                                     Duration within = patience) {
  std::string wanted{name(expected.status)};
  if (expected.id) wanted += fmt::format(" for request {}", *expected.id);
  if (expected.bytes) wanted += fmt::format(" ({} bytes)", *expected.bytes);
  if (expected.immediate) wanted += fmt::format(" with immediate {}", *expected.immediate);
  const auto completion = cq.wait(within);
  if (!completion)
    return detail::judged(false, wanted, "nothing for " + detail::duration_text(within));
  const Success success = completion->success().value_or(Success{});
  const bool matches = completion->status() == expected.status &&
                       (!expected.id || expected.id == completion->id()) &&
                       (!expected.bytes || expected.bytes == success.bytes) &&
                       (!expected.immediate || expected.immediate == success.immediate);
  return detail::judged(
      matches, wanted,
      detail::completion_text(*completion) +
          (success.immediate ? fmt::format(" with immediate {}", *success.immediate) : ""));
}

inline boost::test_tools::assertion_result stays_empty(const CompletionQueue& cq,
                                                       Duration span = std::chrono::milliseconds{
                                                           50}) {
  const auto completion = cq.wait(span);
  return detail::judged(!completion, "no completion",
                        completion ? detail::completion_text(*completion) : "none");
}

/// A real adapter may publish a completion before the state that goes with it, so this allows a
/// moment.
template <class Transport>
boost::test_tools::assertion_result in_state(const QueuePair<Transport>& qp,
                                             ibv_qp_state expected) {
  constexpr int tries = 1000;
  ibv_qp_state state = qp.state();
  for (int i = 0; i < tries && state != expected; ++i) state = qp.state();
  return detail::judged(state == expected, std::string{name(expected)}, std::string{name(state)});
}

/// Takes the next asynchronous event.
inline boost::test_tools::assertion_result raises(const Device& device, ibv_event_type expected,
                                                  Duration within = patience) {
  const auto event = device.next_event(within);
  return detail::judged(
      event && event->type == expected, std::string{name(expected)},
      event ? std::string{name(event->type)} : "nothing for " + detail::duration_text(within));
}

/// With no `error`, that every request was accepted.
inline boost::test_tools::assertion_result posts(Posted posted, int error = 0) {
  const auto text = [](int code) { return code == 0 ? "acceptance" : detail::errno_name(code); };
  return detail::judged(posted.error == error, text(error), text(posted.error));
}

}  // namespace testing
}  // namespace verbsim
