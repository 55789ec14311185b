#include <verbsim/cm.hpp>

#include "support.hpp"

BOOST_AUTO_TEST_SUITE(conformance)
using namespace support;

struct Connecting : AnyAdapter {
  template <class Call>
  static ConnectionError refusal(Call call) {
    try {
      call();
    } catch (const ConnectionError& error) {
      return error;
    }
    throw std::logic_error("the connection was expected to fail");
  }

  static bool starts_with(std::span<const std::byte> padded, std::span<const std::byte> sent) {
    return padded.size() >= sent.size() && std::ranges::equal(padded.first(sent.size()), sent);
  }

  [[nodiscard]] bool iwarp() const { return model.network == Network::iwarp; }
  [[nodiscard]] int reason(int on_infiniband) const {
    return iwarp() ? -ECONNREFUSED : on_infiniband;
  }

  void talk(const std::function<void()>& serve, const std::function<void()>& ask) const {
    spawn(host(0), serve);
    spawn(host(1), ask);
    run();
  }

  Side<Rc> server{*this, host(0)};
  Side<Rc> client{*this, host(1)};
  SocketAddress any_port{address(host(0))};
};

BOOST_FIXTURE_TEST_SUITE(connection_manager, Connecting)

BOOST_AUTO_TEST_CASE(a_connection_carries_private_data_and_traffic_and_ends) {
  const Listener<Rc> listener{server.device, any_port};
  const auto question = pattern(56, 3);
  const auto answer = pattern(196, 4);
  talk(
      [&] {
        auto request = must(listener.next(patience));
        BOOST_TEST(starts_with(request.private_data(), question));
        server.qp.modify(Rc::Init{});
        BOOST_TEST(posts(
            server.qp.post(Receive{server.memory.slice(), 1}, Receive{server.memory.slice(), 2})));
        Connection connection = std::move(request).accept(server.qp, {.private_data = answer});
        BOOST_TEST(completes(server.cq, {.id = 1, .bytes = 9000}));
        BOOST_TEST(holds_pattern(server.memory.slice(0, 9000)));
        BOOST_TEST(connection.disconnected(patience));
        BOOST_TEST(completes(server.cq, {.id = 2, .status = IBV_WC_WR_FLUSH_ERR}));
      },
      [&] {
        Connection connection{
            client.device, client.qp, listener.address(), {.private_data = question}};
        BOOST_TEST(starts_with(connection.private_data(), answer));
        BOOST_TEST(connection.peer().port == listener.address().port);
        BOOST_TEST(!connection.disconnected());
        BOOST_TEST(posts(client.qp.post(Send{filled(client.memory.slice(0, 9000))})));
        BOOST_TEST(completes(client.cq));
        connection.disconnect();
        BOOST_TEST(connection.disconnected(patience));
        BOOST_TEST(in_state(client.qp, IBV_QPS_ERR));
      });
}

BOOST_AUTO_TEST_CASE(destroying_a_connection_tells_the_peer) {
  const Listener<Rc> listener{server.device, any_port};
  bool accepted = false;
  talk(
      [&] {
        Connection connection = must(listener.next(patience)).accept(server.qp);
        accepted = true;
        BOOST_TEST(connection.disconnected(patience));
      },
      [&] {
        const Connection connection{client.device, client.qp, listener.address()};
        wait_until([&] { return accepted; });
      });
}

BOOST_AUTO_TEST_CASE(a_port_where_nothing_listens_rejects_with_reason_8) {
  const SocketAddress closed = Listener<Rc>{server.device, any_port}.address();
  const auto error = refusal([&] { return Connection{client.device, client.qp, closed}; });
  BOOST_TEST(error.event() == RDMA_CM_EVENT_REJECTED);
  BOOST_TEST(error.status() == reason(8));
}

BOOST_AUTO_TEST_CASE(a_listener_rejects_with_reason_28_and_its_words) {
  const Listener<Rc> listener{server.device, any_port};
  const auto words = pattern(148);
  talk([&] { must(listener.next(patience)).reject(words); },
       [&] {
         const auto error =
             refusal([&] { return Connection{client.device, client.qp, listener.address()}; });
         BOOST_TEST(error.event() == RDMA_CM_EVENT_REJECTED);
         BOOST_TEST(error.status() == reason(28));
         BOOST_TEST(starts_with(error.private_data(), words));
       });
}

BOOST_AUTO_TEST_CASE(a_request_that_cannot_be_taken_over_is_rejected) {
  const Listener<Rc> listener{server.device, any_port};
  const Fault fault =
      inject(Rule{Kind::call_error}.call("rdma_create_event_channel").error(EMFILE).on(host(0)));
  talk([&] { BOOST_TEST(error_from([&] { return listener.next(patience); }).code() == EMFILE); },
       [&] {
         const auto error =
             refusal([&] { return Connection{client.device, client.qp, listener.address()}; });
         BOOST_TEST(error.event() == RDMA_CM_EVENT_REJECTED);
       });
}

BOOST_AUTO_TEST_CASE(too_much_private_data_is_refused) {
  const Listener<Rc> listener{server.device, any_port};
  const auto words = pattern(iwarp() ? 256 : 57);
  const Error error = error_from([&] {
    return Connection{client.device, client.qp, listener.address(), {.private_data = words}};
  });
  BOOST_TEST(error.failure().code == EINVAL);
  BOOST_TEST(!listener.next(20ms));
}

BOOST_AUTO_TEST_CASE(binding_needs_a_free_port_and_a_local_address) {
  const Listener<Rc> first{server.device, any_port};
  const auto bind = [&](const SocketAddress& where) {
    return error_from([&] { return Listener<Rc>{server.device, where}; }).failure().code;
  };
  BOOST_TEST(bind(first.address()) == EADDRINUSE);
  BOOST_TEST(bind({"203.0.113.9"}) == EADDRNOTAVAIL);
}

BOOST_AUTO_TEST_CASE(the_udp_port_space_names_a_datagram_qp, *needs_ud()) {
  Side<Ud> service{*this, host(0)};
  Side<Ud> user{*this, host(1)};
  const Listener<Ud> listener{service.device, any_port};
  bool ready = false;
  talk(
      [&] {
        must(listener.next(patience)).accept(service.qp);
        BOOST_TEST(posts(service.qp.post(Receive{service.memory.slice()})));
        ready = true;
        BOOST_TEST(completes(service.cq, {.bytes = 40 + 100}));
        BOOST_TEST(holds_pattern(service.memory.slice(40, 100)));
      },
      [&] {
        const FoundService found = find_service(user.device, user.qp, listener.address());
        BOOST_TEST(found.address.number == service.qp.address().number);
        const AddressHandle handle{user.pd, found.address};
        wait_until([&] { return ready; });
        BOOST_TEST(
            posts(user.qp.post(SendTo{handle.destination(), filled(user.memory.slice(0, 100))})));
        BOOST_TEST(completes(user.cq));
      });
}

BOOST_AUTO_TEST_CASE(an_address_that_no_host_has_does_not_resolve,
                     *simulator_only("a real device would ask the network")) {
  const auto error =
      refusal([&] { return Connection{client.device, client.qp, {"203.0.113.9", 7471}}; });
  BOOST_TEST(error.event() == RDMA_CM_EVENT_ADDR_ERROR);
}

BOOST_AUTO_TEST_CASE(a_host_behind_a_partition_is_unreachable,
                     *simulator_only("it drops packets")) {
  const Listener<Rc> listener{server.device, any_port};
  const Fault fault = inject(Rule{Kind::partition});
  const auto error =
      refusal([&] { return Connection{client.device, client.qp, listener.address()}; });
  BOOST_TEST(error.event() == RDMA_CM_EVENT_UNREACHABLE);
  BOOST_TEST(error.status() == -ETIMEDOUT);
}

BOOST_AUTO_TEST_CASE(the_handshake_outlasts_an_outage, *simulator_only("it drops packets")) {
  const Listener<Rc> listener{server.device, any_port};
  const Fault fault = inject(Rule{Kind::partition}.duration(6s));
  bool accepted = false;
  talk(
      [&] {
        const Connection connection = must(listener.next(patience)).accept(server.qp);
        accepted = true;
        BOOST_TEST(!listener.next(10s));
      },
      [&] {
        const Connection connection{client.device, client.qp, listener.address()};
        BOOST_TEST(in_state(client.qp, IBV_QPS_RTS));
        BOOST_TEST((now() > 6s));
        wait_until([&] { return accepted; });
      });
}

BOOST_AUTO_TEST_SUITE_END()
BOOST_AUTO_TEST_SUITE_END()
