// Outcomes of rdma_cm that were measured on Soft-RoCE. With VERBSIM_DEVICE, they are measured
// again.
#define BOOST_TEST_MODULE cm_cases
#include <boost/test/unit_test.hpp>

#include <verbsim/testing.hpp>

#include "differential/control/cm_interpreter.hpp"

namespace {

using namespace differential;
using namespace verbsim;
using namespace verbsim::testing;
using namespace std::chrono_literals;

constexpr int server = 0;
constexpr int client = first_client;
constexpr int accepted = first_passive;

struct Calls {
  /// On a real device the testbed goes again, so that the calls are librdmacm's own.
  std::string find_address() {
    std::string address = testbed.emplace(profile_named("rxe")).address(Host{});
    if (!testbed->simulated()) testbed.reset();
    return address;
  }

  [[nodiscard]] Fault inject(const Rule& rule) const { return testbed.value().inject(rule); }

  /// The step must give each of these texts, where `!` starts an event.
  void gives(std::string_view call, int id, Step::Arguments arguments,
             std::initializer_list<std::string> texts) {
    arguments.emplace_back("id", id);
    const std::string awaited = fmt::to_string(fmt::join(texts, ""));
    const std::string seen = interpreter.run({call, arguments}, &awaited);
    BOOST_TEST(std::ranges::count(seen, '!') == std::ranges::count(awaited, '!'), seen);
    for (const std::string& text : texts)
      BOOST_TEST(seen.find(text) != std::string::npos, text << " in " << seen);
  }

  void listen(int backlog = 0) {
    gives("create_id", server, {{"space", RDMA_PS_TCP}}, {"ok"});
    gives("bind", server, {}, {"ok"});
    gives("listen", server, {{"backlog", backlog}}, {"ok"});
  }
  void resolve(int id) {
    gives("create_id", id, {{"space", RDMA_PS_TCP}}, {"ok"});
    gives("resolve_addr", id, {}, {"! "});
  }
  void route(int id) { gives("resolve_route", id, {{"timeout", 2000}}, {"! "}); }
  void request() {
    listen();
    resolve(client);
    route(client);
    gives("connect", client, {}, {"! 5 CONNECT_REQUEST"});
  }
  void establish() {
    request();
    gives("accept", accepted, {{"qp", 1}}, {"! 2 CONNECT_RESPONSE"});
    gives("establish", client, {}, {"! 5 ESTABLISHED"});
  }
  void after(Duration wait, std::initializer_list<std::string> texts) {
    std::this_thread::sleep_for(wait);
    gives("get_ece", server, {}, texts);
  }

  std::optional<TwoHosts> testbed;
  CmInterpreter interpreter{{find_address(), 20ms}};
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(rdma_cm, Calls)

BOOST_AUTO_TEST_CASE(a_server_is_not_told_that_a_client_gave_up) {
  request();
  gives("destroy_id", client, {}, {"ok"});
  gives("create_qp", accepted, {}, {"EINVAL"});
  gives("accept", accepted, {}, {"EINVAL"});
}

BOOST_AUTO_TEST_CASE(no_route_fails_the_call_itself) {
  gives("create_id", client, {{"space", RDMA_PS_TCP}}, {"ok"});
  gives("resolve_addr", client, {{"to", unrouted}}, {"ENETUNREACH"});
}

BOOST_AUTO_TEST_CASE(too_many_reads_leave_the_request_as_it_was) {
  request();
  gives("create_qp", accepted, {}, {"state=1"});
  gives("accept", accepted, {{"responder_resources", 129}}, {"EINVAL"});
  gives("accept", accepted, {}, {"! 2 CONNECT_RESPONSE", "state=3"});
}

BOOST_AUTO_TEST_CASE(too_much_private_data_rejects_the_client) {
  request();
  gives("accept", accepted, {{"data", 197}}, {"EINVAL", "! 2 REJECTED status=28"});
}

BOOST_AUTO_TEST_CASE(a_qp_number_that_is_still_connected_is_stale) {
  establish();
  resolve(client + 1);
  route(client + 1);
  gives("connect", client + 1, {}, {"! 2 DISCONNECTED", "! 3 REJECTED status=10"});
}

BOOST_AUTO_TEST_CASE(ece_options_reach_the_peer) {
  listen();
  resolve(client);
  route(client);
  gives("set_ece", client, {{"vendor", 7}, {"options", 9}}, {"ok"});
  gives("connect", client, {{"retry", 9}, {"rnr_retry", 200}}, {"! 5", "retry=7/7"});
  gives("get_ece", accepted, {}, {"vendor=7 options=9"});
  gives("reject", accepted, {{"ece", 1}}, {"! 2 REJECTED status=35"});
}

BOOST_AUTO_TEST_CASE(a_failed_transition_gives_status_minus_one) {
  listen();
  resolve(client);
  route(client);
  gives("create_qp", client, {}, {"ok"});
  gives("connect", client, {}, {"! 5"});
  gives("fail_qp", client, {}, {"ok"});
  gives("accept", accepted, {}, {"! 2 CONNECT_ERROR status=-1 "});
  gives("destroy_id", accepted, {}, {"ok"});
}

BOOST_AUTO_TEST_CASE(the_passive_qp_follows_the_clients_options) {
  listen();
  gives("set_option", server, {{"name", RDMA_OPTION_ID_TOS}, {"value", 8}, {"size", 1}}, {"ok"});
  resolve(client);
  gives("set_option", client, {{"name", RDMA_OPTION_ID_TOS}, {"value", 16}, {"size", 1}}, {"ok"});
  gives("set_option", client, {{"name", RDMA_OPTION_ID_ACK_TIMEOUT}, {"value", 12}, {"size", 1}},
        {"ok"});
  route(client);
  gives("connect", client, {}, {"! 5"});
  gives("init_qp_attr", accepted, {{"state", IBV_QPS_RTR}}, {"class=16"});
  gives("init_qp_attr", accepted, {{"state", IBV_QPS_RTS}}, {"timeout=15"});
}

BOOST_AUTO_TEST_CASE(the_infiniband_port_space_takes_other_types_and_gids) {
  for (const int type : {IBV_QPT_UC, IBV_QPT_UD}) {
    gives("create_ep", server, {{"type", type}, {"passive", 1}}, {"ok"});
    gives("listen", server, {}, {"ok"});
    gives("create_ep", client, {{"type", type}}, {"ok"});
    gives("create_qp", client, {}, {"ok"});
    gives("connect", client, {}, {"! 5 CONNECT_REQUEST", fmt::format("type={}", type)});
    gives("accept", accepted, {}, {"! 2 ESTABLISHED", type == IBV_QPT_UC ? "! 5" : ""});
    for (const int id : {accepted, client, server})
      interpreter.run({"destroy_id", {{"id", id}}}, nullptr);
  }
  gives("create_id", server, {{"space", RDMA_PS_IB}}, {"ok"});
  gives("bind", server, {{"at", any_gid}}, {"ok", fmt::format("family={}", AF_IB)});
}

BOOST_AUTO_TEST_CASE(a_slow_server_keeps_its_client_waiting, *simulator_only("it takes minutes")) {
  request();
  after(170s, {});
  gives("accept", accepted, {{"qp", 1}}, {"! 2 CONNECT_RESPONSE"});
  after(170s, {});
  gives("establish", client, {}, {"! 5 ESTABLISHED"});
}

BOOST_AUTO_TEST_CASE(a_client_gives_up_after_sixteen_tries, *simulator_only("it drops packets")) {
  listen();
  resolve(client);
  route(client);
  const Fault fault = inject(port_down().on(Host{}));
  gives("connect", client, {}, {"ok"});
  after(98s, {});
  after(1s, {"! 2 UNREACHABLE status=-110"});
}

BOOST_AUTO_TEST_CASE(a_removed_device_takes_no_more_calls, *simulator_only("it is unplugged")) {
  establish();
  const Fault fault = inject(Rule{Kind::device_removal}.on(Host{}));
  after(1ms, {"! 0 DEVICE_REMOVAL", "! 2 DEVICE_REMOVAL", "! 5 DEVICE_REMOVAL"});
  gives("disconnect", client, {}, {"ENXIO"});
  gives("create_id", client + 1, {{"space", RDMA_PS_TCP}}, {"ok"});
  gives("resolve_addr", client + 1, {}, {"! 3 ADDR_ERROR status=-19"});
}

BOOST_AUTO_TEST_CASE(a_device_that_has_failed_is_opened_afresh, *simulator_only("it fails")) {
  resolve(client);
  const Fault fault = inject(device_fatal().on(Host{}).duration(1s));
  gives("create_qp", client, {}, {"EIO"});
  std::this_thread::sleep_for(2s);
  resolve(client + 1);
  gives("create_qp", client + 1, {}, {"ok"});
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_CASE(infiniband_connects_by_gid, *simulator_only("Soft-RoCE is Ethernet")) {
  const TwoHosts hosts{profile_named("connectx-5")};
  sockaddr_ib place{};
  place.sib_family = AF_IB;
  place.sib_sid = htobe64(RDMA_IB_IP_PS_TCP + 7471);
  place.sib_sid_mask = UINT64_MAX;
  std::memcpy(&place.sib_addr, hosts.open(Host{0}).port().gid.data(), sizeof place.sib_addr);
  rdma_addrinfo where{};
  where.ai_port_space = RDMA_PS_TCP;
  where.ai_qp_type = IBV_QPT_RC;
  ibv_qp_init_attr queues{};
  queues.cap = {1, 1, 1, 1, 0};
  hosts.spawn(Host{0}, [&] {
    rdma_addrinfo own = where;
    own.ai_flags = RAI_PASSIVE;
    own.ai_src_addr = reinterpret_cast<sockaddr*>(&place);
    ibv_qp_init_attr own_queues = queues;
    rdma_cm_id* listener = nullptr;
    rdma_cm_id* id = nullptr;
    if (rdma_create_ep(&listener, &own, nullptr, &own_queues) != 0 ||
        rdma_listen(listener, 1) != 0 || rdma_get_request(listener, &id) != 0)
      throw std::system_error{errno, std::generic_category(), "no request came"};
    // There is no IP header to take 36 of them.
    BOOST_TEST(id->event->param.conn.private_data_len == 92);
    BOOST_TEST(rdma_accept(id, nullptr) == 0);
    for (rdma_cm_id* one : {id, listener}) rdma_destroy_ep(one);
  });
  hosts.spawn(Host{1}, [&] {
    std::this_thread::sleep_for(1ms);
    where.ai_dst_addr = reinterpret_cast<sockaddr*>(&place);
    rdma_cm_id* id = nullptr;
    BOOST_TEST_REQUIRE(rdma_create_ep(&id, &where, nullptr, &queues) == 0);
    BOOST_TEST(rdma_connect(id, nullptr) == 0);
    rdma_destroy_ep(id);
  });
  hosts.run();
}
