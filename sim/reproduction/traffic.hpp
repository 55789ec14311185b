#pragma once

#include <fmt/format.h>
#include <algorithm>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <verbsim/profile/detail/behaviour.hpp>
#include "reproduction/script.hpp"

namespace verbsim::detail::log {

// Reproductions of failures that come during traffic. Most run the transport, and show its
// recovery.

inline std::uint64_t logged_size(const Report& report, std::uint64_t least) {
  const std::uint64_t most = std::min<std::uint64_t>(16 * MiB, report.adapter.max_message / 2);
  return report.number(Label::size, least, most).value_or(std::min(4 * KiB, most));
}

/// A stream of messages of the log's size, in which host 0 meets the fault.
inline Script stream_under(const Report& report, std::string how, std::string_view keys,
                           std::string_view signature) {
  return {.how = std::move(how),
          .workload = fmt::format("messages = 20\nsize = {}\n", logged_size(report, 1)),
          .fault = fmt::format("kind = \"{}\"\nhost = 0\n{}", name(report.explanation.kind), keys),
          .expected = std::string{signature},
          .with_recovery = "delivered = \"all\"\n"};
}

inline Script no_ack(const Report& report) {
  Script script = stream_under(
      report, "The log cannot say why no ACK came. Here one request and all its retries are lost.",
      "after = 10\n", "status = \"RETRY_EXC_ERR\"\n");
  if (report.adapter.has_mellanox_vendor_codes) script.expected += "vendor_error = 0x81\n";
  return script;
}

inline Script too_long(const Report& report) {
  const std::uint64_t size = logged_size(report, 2);
  return {.how =
              "Here the receives are too short. Unequal MTUs and an oversize message are the other "
              "ways to this error.",
          .workload = fmt::format("messages = 20\nsize = {}\nreceive_size = {}\n", size, size / 2),
          .expected =
              fmt::format("status = \"{}\"\n", name(report.adapter.short_receive_responder.value)),
          .with_recovery = "delivered = \"all\"\n"};
}

inline Script out_of_descriptors(const Report& report) {
  const auto logged = report.number(Label::descriptors, 2, GiB);
  if (&report.explanation == &explanations::pool_refused) {
    return {
        .how = "The pool refuses a size that is not a power of two, before any message is sent.",
        .workload = fmt::format("descriptors = {}\n", logged.value_or(1000)),
        .expected = "errno = \"EINVAL\"\n"};
  }
  // A larger pool behaves alike, but takes minutes and gigabytes to drain.
  const std::uint64_t pool = std::bit_floor(std::min(logged.value_or(1024), MiB));
  return {
      .how = fmt::format(
          "A sender outruns its receiver, and each unexpected message takes one of {} descriptors.",
          pool),
      .workload = fmt::format("pattern = \"incast\"\nmessages = {}\nsize = 8\ndescriptors = {}\n",
                              pool + pool / 8 + 64, pool),
      .with_recovery = "delivered = \"all\"\n"};
}

inline Script full_queue(const Report& report) {
  const std::string_view call =
      report.call().starts_with("ibv_post") ? report.call() : "ibv_post_send";
  const bool shared = call == "ibv_post_srq_recv" && report.adapter.max_srq != 0U;
  const std::string_view used = call == "ibv_post_srq_recv" && !shared ? "ibv_post_recv" : call;
  Script script = stream_under(report, "A post finds its queue full.",
                               fmt::format("call = \"{}\"\nafter = 1\n", used),
                               fmt::format("call = \"{}\"\nerrno = \"ENOMEM\"\n", used));
  if (shared) script.workload += "srq = true\n";
  return script;
}

inline Script stale_rkey(const Report& report) {
  const std::uint64_t size = logged_size(report, 1);
  return {
      "Here the peer has deregistered the region. A range past its end, or a missing permission, "
      "gives the same.",
      {R"(create_qp = "a")", R"(create_qp = "b", host = 1)", R"(connect = ["a", "b"])",
       fmt::format("register = \"source\", size = {}", size),
       fmt::format("register = \"target\", host = 1, size = {}", size), R"(deregister = "target")",
       R"(post = "a", op = "write", buffer = "source", remote = "target")",
       R"(poll = "a", status = "REM_ACCESS_ERR")", R"(query = "a", state = "ERR")"}};
}

inline Script only_flushes() {
  return {
      "The log shows only flushes, so this does too. Put the first error here when you find it.",
      {R"(create_qp = "a")", R"(modify = "a", to = "INIT")",
       R"(post = "a", op = "receive", times = 2)", R"(modify = "a", to = "ERR")",
       R"(poll = "a", status = "WR_FLUSH_ERR", times = 2)"}};
}

}  // namespace verbsim::detail::log
