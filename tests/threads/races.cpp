// Planted races. Each has a mended twin, which the same search must pass.
#include <poll.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <set>
#include <thread>

#include "threads/threaded.hpp"

BOOST_AUTO_TEST_SUITE(races)
using namespace support;

static void is_found_and_mended(void (*code)(Device&, bool mended), std::string_view sign,
                                ExploreOptions options = {.most_faults = 0}) {
  options.testbed.strict = true;
  options.testbed.time_limit = 1min;
  const auto body = [code](bool mended) {
    return [=](Testbed& testbed) {
      testbed.spawn(Host{0}, [=](Device& device) { code(device, mended); });
      testbed.run();
    };
  };
  const Exploration found = search(body(false), options);
  BOOST_TEST_INFO_SCOPE(found.text());
  BOOST_TEST_REQUIRE(found.defects.size() == 1U);
  BOOST_TEST(mentions(found.defects[0].what, sign));
  BOOST_TEST_MESSAGE("found in " << found.runs << " runs, with seed " << found.defects[0].seed);

  // Its seed alone must find it again.
  ExploreOptions replay = options;
  replay.testbed.seed = found.defects[0].seed;
  replay.seeds = 1;
  BOOST_TEST(search(body(false), replay).defects.at(0).what == found.defects[0].what);

  const Exploration clean = search(body(true), options);
  BOOST_TEST(clean.defects.empty(), clean.text());
}

static std::unique_lock<std::mutex> lock_if(bool wanted, std::mutex& mutex) {
  return wanted ? std::unique_lock{mutex} : std::unique_lock<std::mutex>{};
}

BOOST_AUTO_TEST_CASE(a_request_completes_before_its_poster_has_recorded_it) {
  const auto code = [](Device& device, bool mended) {
    const Loop loop{device};
    std::mutex mutex;
    std::set<std::uint64_t> pending;
    const std::jthread progress{[&] {
      const std::uint64_t id = must(loop.cq.wait()).id();
      const std::scoped_lock lock{mutex};
      if (pending.erase(id) == 0) throw std::logic_error("nobody waits for that request");
    }};
    const auto early = lock_if(mended, mutex);
    static_cast<void>(loop.qp.post(Write{.id = 1}));
    const auto late = lock_if(!mended, mutex);
    pending.insert(1);
  };
  is_found_and_mended(code, "nobody waits for that request");
}

BOOST_AUTO_TEST_CASE(a_completion_comes_between_polling_and_arming) {
  const auto code = [](Device& device, bool mended) {
    const Loop loop{device};
    const std::jthread progress{[&] {
      if (mended) static_cast<void>(loop.cq.arm());
      if (loop.cq.wait({})) return;
      if (!mended) static_cast<void>(loop.cq.arm());
      loop.channel.wait();
      static_cast<void>(loop.cq.wait());
    }};
    static_cast<void>(loop.qp.post(Write{}));
  };
  // Mellanox's adapters make up for this mistake.
  is_found_and_mended(code, "waits for a completion channel",
                      {.testbed = {.profile = profile_named("rxe")}, .most_faults = 0});
}

BOOST_AUTO_TEST_CASE(a_signal_is_sent_between_the_test_of_a_flag_and_the_wait) {
  const auto code = [](Device& device, bool mended) {
    const Loop loop{device};
    std::mutex mutex;
    std::condition_variable changed;
    std::atomic<bool> done = false;
    const std::jthread progress{[&] {
      static_cast<void>(loop.cq.wait());
      const auto lock = lock_if(mended, mutex);
      done = true;
      changed.notify_one();
    }};
    static_cast<void>(loop.qp.post(Write{}));
    std::unique_lock lock{mutex};
    changed.wait(lock, [&] { return done.load(); });
  };
  is_found_and_mended(code, "waits for a condition variable");
}

BOOST_AUTO_TEST_CASE(recovery_replaces_a_qp_that_another_thread_is_posting_to) {
  const auto code = [](Device& device, bool mended) {
    Loop loop{device};
    const Region<> memory{loop.pd, 64};
    std::mutex mutex;
    const std::jthread progress{[&] {
      while (const auto completion = loop.cq.wait(1s)) {
        if (completion->status() != IBV_WC_LOC_PROT_ERR) continue;
        QueuePair<Rc> fresh{loop.pd, loop.cq};
        fresh.connect(fresh.address());
        const auto lock = lock_if(mended, mutex);
        loop.qp = std::move(fresh);
      }
    }};
    const Region<Access::remote_write> target{loop.pd, 64};
    for (int i = 0; i < 8; ++i) {
      const auto lock = lock_if(mended, mutex);
      static_cast<void>(loop.qp.post(Write{memory.slice(), target.remote()}));
    }
    device.sleep_for(1s);
  };
  is_found_and_mended(code, "was given to a post after it was destroyed",
                      {.kinds = {Kind::local_protection}, .seeds = 100, .most_faults = 1});
}

BOOST_AUTO_TEST_CASE(teardown_destroys_a_cq_that_plain_verbs_code_still_polls) {
  const auto code = [](Device& device, bool mended) {
    ibv_cq* cq = ibv_create_cq(device.native(), 8, nullptr, nullptr, 0);
    std::atomic<bool> stop = false;
    std::thread progress{[&] {
      for (ibv_wc wc{}; !stop;) ibv_poll_cq(cq, 1, &wc);
    }};
    device.sleep_for(10us);
    stop = true;
    if (mended) progress.join();
    ibv_destroy_cq(cq);
    if (!mended) progress.join();
  };
  is_found_and_mended(code, "destroyed-in-use");
}

BOOST_AUTO_TEST_CASE(teardown_destroys_a_channel_whose_descriptor_is_still_polled) {
  const auto code = [](Device& device, bool mended) {
    ibv_comp_channel* channel = ibv_create_comp_channel(device.native());
    pollfd file{channel->fd, POLLIN, 0};
    std::thread progress{[&] { poll(&file, 1, 100); }};
    device.sleep_for(10ms);
    if (mended) progress.join();
    ibv_destroy_comp_channel(channel);
    if (!mended) progress.join();
  };
  is_found_and_mended(code, "destroyed-in-use");
}

BOOST_AUTO_TEST_CASE(destroying_what_a_thread_waits_on_is_only_a_warning_by_default) {
  const Testbed testbed;
  testbed.spawn(Host{0}, [](Device& own) {
    std::optional<Device> device{own.reopen()};
    std::optional<CompletionChannel> channel{std::in_place, own};
    std::optional<CompletionQueue> cq{std::in_place, own, 8};
    const std::jthread first{[&] { BOOST_TEST(!device->next_event(2s)); }};
    const std::jthread second{[&] { BOOST_TEST(channel->wait(2s) == nullptr); }};
    const std::jthread third{[&] { BOOST_TEST(!cq->wait(2s)); }};
    own.sleep_for(1s);
    device.reset();
    channel.reset();
    cq.reset();
  });
  testbed.run();
  BOOST_TEST(testbed.misuse().empty());
  BOOST_TEST_REQUIRE(testbed.warnings().size() >= 3U);
  BOOST_TEST(mentions(testbed.warnings()[0].text, "mlx5_0 was closed while another thread waited"));
  BOOST_TEST(mentions(testbed.warnings()[1].text, "a completion channel (from"));
  BOOST_TEST(mentions(testbed.warnings()[2].text, "waited on it or polled it"));
}

BOOST_AUTO_TEST_SUITE_END()
