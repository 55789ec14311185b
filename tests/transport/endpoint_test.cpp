#include <verbsim/transport/endpoint.hpp>

#include <functional>

#include "support.hpp"

BOOST_AUTO_TEST_SUITE(endpoint)
using namespace support;
using namespace verbsim::transport;

struct Job : Hosts<3> {
  using Body = std::function<void(Endpoint&)>;

  /// One rank a host, each closed after its body.
  void launch(const std::vector<Body>& bodies, const EndpointOptions& options = {}) {
    LocalSideChannels channels{static_cast<Rank>(bodies.size())};
    for (Rank rank = 0; rank < bodies.size(); ++rank) {
      spawn(host(static_cast<int>(rank)), [&, rank](Device& device) {
        Endpoint own{device, channels[rank], options};
        bodies[rank](own);
        own.close();
      });
    }
    run();
  }

  std::vector<std::byte> buffer = std::vector<std::byte>(100'000);
};

static void await_unexpected(Endpoint& own, std::uint64_t count) {
  while (own.unexpected() < count) own.progress(10ms);
}

BOOST_FIXTURE_TEST_CASE(unexpected_messages_match_by_source_and_tag_in_order, Job) {
  const auto sender = [](Endpoint& own) {
    for (const Tag tag : {1U, 2U, 1U, 3U}) own.send(0, tag, pattern(tag));
    own.send(0, 1, pattern(50));
  };
  launch({[&](Endpoint& own) {
            await_unexpected(own, 10);
            BOOST_TEST(own.receive(2, 3, buffer).size == 3U);
            BOOST_TEST(own.receive(any_source, 3, buffer).source == 1U);
            for (const Tag tag : {1U, 2U, 1U, 1U})
              BOOST_TEST(own.receive(2, any_tag, buffer).tag == tag);
            for (const std::size_t size : {1U, 1U, 50U})
              BOOST_TEST(own.receive(1, 1, buffer).size == size);
            BOOST_TEST(own.receive(any_source, any_tag, buffer).tag == 2U);
            BOOST_TEST(own.unexpected() == 0U);
          },
          sender, sender});
}

BOOST_FIXTURE_TEST_CASE(a_message_takes_the_oldest_receive_that_fits, Job) {
  launch({[&](Endpoint& own) {
            static_cast<void>(own.post_receive(1, 7, buffer));
            const Request other = own.post_receive(1, 8, buffer);
            Request wild = own.post_receive(any_source, any_tag, buffer);
            Request exact = own.post_receive(1, 7, buffer);
            const Received second = own.wait(std::move(exact));
            const Received first = own.wait(std::move(wild));
            BOOST_TEST(first.size == 1U);
            BOOST_TEST(second.size == 2U);
            BOOST_TEST(!other.complete());
          },
          [](Endpoint& own) {
            own.send(0, 7, pattern(1));
            own.send(0, 7, pattern(2));
          }});
}

BOOST_FIXTURE_TEST_CASE(a_receive_can_join_a_message_midway, Job) {
  launch({[&](Endpoint& own) {
            await_unexpected(own, 1);
            own.receive(1, 0, buffer);
            BOOST_TEST((buffer == pattern(buffer.size())));
          },
          [&](Endpoint& own) { own.send(0, 0, pattern(buffer.size())); }},
         {.message_size = 1000, .depth = 2});
}

BOOST_FIXTURE_TEST_CASE(a_message_too_long_for_its_buffer_is_an_error_and_the_next_is_unharmed,
                        Job) {
  launch({[&](Endpoint& own) {
            BOOST_TEST(error_from([&] { own.receive(1, 0, std::span{buffer}.first(10)); }).code() ==
                       EMSGSIZE);
            BOOST_TEST((buffer[10] == std::byte{0}));
            BOOST_TEST(own.receive(1, 0, buffer).size == 5U);
          },
          [](Endpoint& own) {
            own.send(0, 0, pattern(20000));
            own.send(0, 0, pattern(5));
          }});
}

BOOST_FIXTURE_TEST_CASE(credits_do_not_block_a_receive_for_a_later_message, Job) {
  launch({[&](Endpoint& own) {
            BOOST_TEST(own.receive(1, 11, buffer).tag == 11U);
            BOOST_TEST(own.unexpected() == 11U);
          },
          [](Endpoint& own) {
            for (Tag tag = 0; tag < 12; ++tag) own.send(0, tag, {});
          }},
         {.descriptors = 16});
}

BOOST_FIXTURE_TEST_CASE(waiting_for_a_rank_that_has_closed_is_an_error, Job) {
  launch({[&](Endpoint& own) {
            BOOST_TEST(error_from([&] { own.receive(1, 0, buffer); }).code() == EPIPE);
          },
          [](Endpoint&) {}});
}

BOOST_FIXTURE_TEST_CASE(ranks_that_wait_for_each_other_time_out, Job) {
  const auto listen = [&](Endpoint& own) { own.receive(any_source, 0, buffer); };
  BOOST_TEST(error_from([&] { launch({listen, listen}, {.timeout = 300ms}); }).code() == ETIMEDOUT);
}

BOOST_FIXTURE_TEST_CASE(losing_one_peer_spares_the_others, Job) {
  LocalSideChannels channels{3};
  const EndpointOptions options{.backoff = {.give_up_after = 200ms}};
  spawn(host(0), [&](Device& device) {
    Endpoint own{device, channels[0], options};
    own.receive(1, 0, {});
    BOOST_TEST(error_from([&] { own.receive(1, 0, buffer); }).code() == EHOSTUNREACH);
    own.send(2, 5, {});
    own.flush();
  });
  spawn(host(1), [&](Device& device) {
    Endpoint own{device, channels[1], options};
    own.send(0, 0, {});
    own.flush();
  });
  spawn(host(2), [&](Device& device) {
    Endpoint own{device, channels[2], options};
    BOOST_TEST(own.receive(0, any_tag, {}).tag == 5U);
    own.close();
  });
  run();
}

BOOST_FIXTURE_TEST_CASE(a_receive_from_any_source_notices_that_all_are_dead, Job) {
  LocalSideChannels channels{2};
  const EndpointOptions options{.backoff = {.give_up_after = 200ms}};
  spawn(host(0), [&](Device& device) {
    Endpoint own{device, channels[0], options};
    own.receive(any_source, 0, {});
    BOOST_TEST(error_from([&] { own.receive(any_source, 0, {}); }).code() == EHOSTUNREACH);
  });
  spawn(host(1), [&](Device& device) {
    Endpoint own{device, channels[1], options};
    own.send(0, 0, {});
    own.flush();
  });
  run();
}

BOOST_FIXTURE_TEST_CASE(ranks_settle_on_a_type_that_both_have, Job) {
  const Fault no_ud = inject(unsupported_qp().qp_type(IBV_QPT_UD).on(host(0)));
  const Fault no_rc = inject(unsupported_qp().qp_type(IBV_QPT_RC).on(host(1)));
  launch({[&](Endpoint& own) { BOOST_TEST(own.receive(1, 0, buffer).size == 9000U); },
          [](Endpoint& own) { own.send(0, 0, pattern(9000)); }},
         {.qp_type = IBV_QPT_UD});
}

BOOST_FIXTURE_TEST_CASE(messages_survive_a_reset_of_either_adapter, Job) {
  const Fault sender = inject(device_fatal().on(host(0)).after(5).duration(200ms));
  const Fault receiver = inject(device_fatal().on(host(1)).after(3).duration(200ms));
  constexpr unsigned count = 30;
  launch({[&](Endpoint& own) {
            for (unsigned i = 0; i < count; ++i) own.send(1, i, pattern(20'000, i));
            own.flush();
            BOOST_TEST(std::ranges::count(own.journal().actions, "opened the adapter again",
                                          &Journal::Action::what) == 1);
          },
          [&](Endpoint& own) {
            for (unsigned i = 0; i < count; ++i) {
              BOOST_TEST(own.receive(0, any_tag, buffer).tag == i);
              BOOST_TEST(std::ranges::equal(std::span{buffer}.first(20'000), pattern(20'000, i)));
            }
          }},
         {.shared_receive_queue = true, .depth = 8});
}

BOOST_AUTO_TEST_SUITE_END()
