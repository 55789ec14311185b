#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <verbsim/core/backend.hpp>
#include <verbsim/core/trace.hpp>
#include <verbsim/inject/rules/site.hpp>
#include <verbsim/model/process.hpp>

namespace verbsim::detail {

/// The process that makes a call.
struct Caller {
  Backend& backend;  // The layer below.
  model::Device& device;
  model::Process& process;
  TraceLog& trace;

  [[nodiscard]] Site site(std::string_view call = {}, std::uint32_t qp = 0) const {
    return {
        .process = process.id, .host = process.host, .now = backend.now(), .qp = qp, .call = call};
  }

  [[nodiscard]] Site site(const ibv_qp& qp, const ibv_send_wr& wr) const {
    Site found = site("ibv_post_send", qp.qp_num);
    found.opcode = opcode_of(wr.opcode);
    found.adapter = process.contexts.at(qp.context).adapter_index;
    if (const auto view = device.find_qp(qp.qp_num)) {
      found.port = view->port();
      found.gid_index = view->gid_index();
    }
    return found;
  }

  /// Brings the model up to date, since in real time a timer may be late.
  model::Context& context(const ibv_context* native) const {
    model::Context& open = process.contexts.at(native);
    if (open.adapter.next_change() != forever) open.adapter.advance(backend.now());
    return open;
  }

  void note(Traced type, std::uint32_t qp, std::string_view what, std::string reason) const {
    trace.record({backend.now(), index_of(process.host), qp, type, what, 0, 0, std::move(reason)});
  }
};

}  // namespace verbsim::detail
