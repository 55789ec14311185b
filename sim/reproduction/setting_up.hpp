#pragma once

#include <fmt/format.h>
#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>
#include <verbsim/core/detail/spelling.hpp>
#include <verbsim/profile/detail/admission.hpp>
#include "reproduction/script.hpp"
#include "scenario/limits.hpp"

namespace verbsim::detail::log {

// Reproductions of calls that fail while a program sets up. Each is a few steps.

inline ibv_qp_init_attr logged_qp(const Report& report) {
  const bool swapped = has_swapped_labels(report.finding);
  const auto number = [&](Label label, Label if_swapped, std::uint32_t otherwise) {
    return static_cast<std::uint32_t>(
        report.number(swapped ? if_swapped : label, 1, most_entries).value_or(otherwise));
  };
  ibv_qp_init_attr attr{};
  attr.cap.max_send_wr = number(Label::sends, Label::send_sges, 16);
  attr.cap.max_recv_wr = number(Label::receives, Label::receive_sges, 16);
  attr.cap.max_send_sge = attr.cap.max_recv_sge = std::max(
      number(Label::send_sges, Label::sends, 1), number(Label::receive_sges, Label::receives, 1));
  attr.cap.max_inline_data = number(Label::inline_bytes, Label::inline_bytes, 0);
  attr.qp_type = report.finding.qp_type == Mention::uc ? IBV_QPT_UC : IBV_QPT_RC;
  // Only Open MPI's UD component swaps the labels.
  if (report.finding.qp_type == Mention::ud || swapped) attr.qp_type = IBV_QPT_UD;
  return attr;
}

inline std::uint32_t logged_entries(const Report& report, std::uint64_t most) {
  return static_cast<std::uint32_t>(
      report.number(Label::entries, 1, most)
          .value_or(report.number(Label::size, 1, most).value_or(256)));
}

/// The steps that lead to `call`, the last of which expects `error`. `as_logged` keeps sizes that
/// the adapter would refuse.
inline std::vector<std::string> steps_to(std::string_view call, const Report& report,
                                         const std::string& error, bool as_logged = false) {
  std::vector<std::string> steps;
  if (call == "ibv_reg_mr") {
    steps = {fmt::format("register = \"buffer\", size = {}",
                         report.number(Label::size, 1, 4 * GiB).value_or(MiB))};
  } else if (call == "ibv_create_srq") {
    steps = {R"(create_srq = "srq")"};
  } else if (call == "ibv_create_comp_channel") {
    steps = {R"(create_channel = "channel")"};
  } else if (call == "ibv_create_qp") {
    ibv_qp_init_attr attr = logged_qp(report);
    if (!as_logged && admit_qp(report.adapter, attr)) {
      attr = {.qp_context = nullptr,
              .send_cq = nullptr,
              .recv_cq = nullptr,
              .srq = nullptr,
              .cap = {16, 16, 1, 1, 0},
              .qp_type = IBV_QPT_RC,
              .sq_sig_all = 0};
    }
    steps = {
        R"(create_cq = "cq", entries = 16)",
        fmt::format(
            R"(create_qp = "qp", cq = "cq", type = "{}", sends = {}, receives = {}, sges = {}, inline = {})",
            folded(name(attr.qp_type)), attr.cap.max_send_wr, attr.cap.max_recv_wr,
            attr.cap.max_send_sge, attr.cap.max_inline_data)};
  } else if (call == "ibv_create_ah" && report.adapter.has_ud) {
    steps = {R"(create_qp = "a", type = "ud")", R"(create_qp = "b", type = "ud", host = 1)",
             R"(connect = "a")", R"(post = "a", to = "b")"};
  } else if (call == "rdma_bind_addr" || call == "rdma_listen") {
    steps = {R"(listen = "server")"};
  } else if (call.starts_with("rdma_")) {
    steps = {R"(create_qp = "a")", R"(create_qp = "b", host = 1)",
             R"(listen = "server", host = 1, qp = "b")", R"(dial = "a", to = "server")"};
    // The listener needs these two as well.
    if (call.starts_with("rdma_create")) steps.resize(3);
  } else {
    steps = {fmt::format(
        "create_cq = \"cq\", entries = {}",
        logged_entries(report, as_logged ? most_entries : report.adapter.max_cqe.value))};
  }
  steps.back() += fmt::format(", errno = \"{}\"", error);
  return steps;
}

inline Script refused_call(std::string_view call, const Report& report, const std::string& error,
                           std::string how) {
  if (call == "ibv_create_ah" && !report.adapter.has_ud) call = "ibv_create_qp";
  const bool is_limit = report.explanation.kind == Kind::resource_limit && call.starts_with("ibv_");
  return {.how = std::move(how),
          .steps = steps_to(call, report, error),
          .fault = fmt::format("kind = \"{}\"\ncall = \"{}\"\nerrno = \"{}\"\n",
                               is_limit ? "resource-limit" : "call-error", call, error),
          .expected = fmt::format("call = \"{}\"\n", call)};
}

inline Script unsupported(const Report& report) {
  const std::string_view call = report.call();
  const int code = report.finding.what.code == EOPNOTSUPP || report.finding.what.code == ENOSYS
                       ? *report.finding.what.code
                       : EINVAL;
  Refusal own = admit_cq(report.adapter, static_cast<int>(logged_entries(report, most_entries)));
  if (call != "ibv_create_cq") {
    own = call == "ibv_create_qp" ? admit_qp(report.adapter, logged_qp(report))
                                  : admit_srq(report.adapter, {16, 1, 0});
  }
  Script script = refused_call(call, report, errno_name(code),
                               "This adapter model would take the request, so a fault refuses it.");
  script.steps = steps_to(call, report, errno_name(code), true);
  if (code == EOPNOTSUPP && call == "ibv_create_qp") {
    script.fault = fmt::format("kind = \"unsupported-qp\"\nqp_type = \"{}\"\n",
                               folded(name(logged_qp(report).qp_type)));
  }
  if (own.code != code) return script;
  script.how = "The adapter model refuses this request by itself.";
  script.fault.clear();
  return script;
}

inline Script over_memlock(const Report& report) {
  const bool none_allowed = report.finding.what.code == EPERM;
  const auto logged = report.log.memlock_limit;
  const bool usable = logged >= 4 * KiB && logged <= 8 * GiB;
  const std::uint64_t limit = usable ? *logged / (4 * KiB) * (4 * KiB) : 64 * KiB;
  std::string_view call = report.call();
  const Profile& adapter = report.adapter;
  std::uint64_t pins = report.number(Label::size, 1, 4 * GiB).value_or(MiB);
  if (call == "ibv_create_cq")
    pins = lay_out_cq(adapter.layout, logged_entries(report, adapter.max_cqe)).pinned;
  const bool queues_pin = lay_out_cq(adapter.layout, 1).pinned != 0;
  if (call == "ibv_create_qp" || call == "ibv_create_srq") pins = 1;
  if (call.empty() || !queues_pin || (call == "ibv_create_srq" && adapter.max_srq == 0U))
    call = "ibv_reg_mr";
  Script script{usable || none_allowed
                    ? "The limit is the log's."
                    : "The log gives no limit to use, so this is the old default.",
                steps_to(call, report, none_allowed ? "EPERM" : "ENOMEM")};
  if (!none_allowed && (pins <= limit || call != report.call())) {
    script.steps.insert(script.steps.begin(),
                        fmt::format("register = \"all that came before\", size = {}", limit));
  }
  script.fault = fmt::format("kind = \"memlock\"\nlimit = \"{}\"\ncall = \"{}\"\n",
                             size_text(none_allowed ? 0 : limit), call);
  script.expected = fmt::format("call = \"{}\"\n", call);
  return script;
}

inline Script cm_failure(const Report& report) {
  const Finding& finding = report.finding;
  if (!report.call().empty()) {
    return refused_call(report.call(), report, report.errno_or(ETIMEDOUT),
                        "A fault makes the call fail as it did in the log.");
  }
  std::string_view event =
      &report.explanation == &explanations::rejected ? "REJECTED" : "ADDR_ERROR";
  if (finding.what.role == Role::cm_event) event = cm_event_names.at(finding.what.value);
  Script script{"A fault answers with the log's event.", steps_to("rdma_connect", report, {})};
  script.steps.back() = fmt::format(R"(dial = "a", to = "server", event = "{}")", event);
  script.fault = fmt::format("kind = \"cm-failure\"\nevent = \"{}\"\n", event);
  const int status = static_cast<int>(finding.cm_status.value_or(0));
  if (event == "REJECTED" && status > 0) script.fault += fmt::format("reason = {}\n", status);
  const bool of_connecting = status != -ENOMEM && status != -EMFILE && status != -ENFILE;
  if (status < 0 && of_connecting && strerrorname_np(-status) != nullptr)
    script.fault += fmt::format("errno = \"{}\"\n", errno_name(-status));
  return script;
}

}  // namespace verbsim::detail::log
