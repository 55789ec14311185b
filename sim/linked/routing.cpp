// verbsim::c_verbs: C calls go to the calling thread's testbed.
#include "c_api/routing.hpp"

#include <rdma/rdma_cma.h>
#include <verbsim/testbed/detail/c_routing.hpp>

namespace verbsim::c_api {
namespace {

[[gnu::constructor(101)]] void announce() {
  detail::CRouting::linked = true;
  // A linker drops libraries that nothing is taken from, and real devices need both.
  ibv_wc_status_str(IBV_WC_SUCCESS);
  rdma_event_str(RDMA_CM_EVENT_ESTABLISHED);
}

}  // namespace

detail::CProcess* find_process() {
  detail::CRouting* routing = detail::CRouting::current();
  return routing != nullptr ? &routing->process() : nullptr;
}

}  // namespace verbsim::c_api
