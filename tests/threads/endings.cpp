// Runs that do not end well, and what is left of their threads.
#include <sys/eventfd.h>

#include <atomic>
#include <condition_variable>
#include <csignal>
#include <filesystem>
#include <future>
#include <mutex>
#include <thread>
#include <verbsim/cm.hpp>

#include "threads/threaded.hpp"

BOOST_AUTO_TEST_SUITE(endings)
using namespace support;

BOOST_AUTO_TEST_CASE(a_deadlock_says_who_waits_for_what_and_leaves_no_lock_held) {
  std::mutex first;
  std::mutex second;
  const auto take = [](std::mutex& one, std::mutex& other) {
    const std::scoped_lock held{one};
    std::this_thread::sleep_for(1s);
    const std::scoped_lock wanted{other};
  };
  const std::string text = failure_of<Stalled>([&](Device& /*device*/) {
    std::thread one{[&] { take(first, second); }};
    std::thread other{[&] { take(second, first); }};
    one.join();
    other.join();
  });
  BOOST_TEST_INFO_SCOPE(text);
  BOOST_TEST(mentions(text, "an actor on host 0 waits for thread 1 of an actor on host 0 to end"));
  BOOST_TEST(mentions(text,
                      "thread 1 of an actor on host 0 waits for a mutex that thread 2 of an actor "
                      "on host 0 holds"));
  BOOST_TEST(std::try_lock(first, second) == -1);
  first.unlock();
  second.unlock();
}

BOOST_AUTO_TEST_CASE(a_thread_that_spins_on_memory_is_reported) {
  setenv("VERBSIM_SPIN_LIMIT", "200ms", 1);  // NOLINT(concurrency-mt-unsafe)
  std::atomic<bool> flag = false;
  const auto spin = [&] {
    // Worker threads often leave all signals to another.
    sigset_t all{};
    sigset_t before{};
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    sigaddset(&before, SIGVTALRM);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    while (!flag) {
    }
  };
  const auto set_later = [&] { std::this_thread::sleep_for(1s), flag = true; };
  const std::string of_a_thread = failure_of<Stalled>([&](Device& /*device*/) {
    const std::jthread spinner{spin};
    set_later();
  });
  const std::string of_an_actor = failure_of<Stalled>([&](Device& /*device*/) {
    const std::jthread setter{set_later};
    spin();
  });
  unsetenv("VERBSIM_SPIN_LIMIT");  // NOLINT(concurrency-mt-unsafe)
  BOOST_TEST(of_a_thread.starts_with("thread 1 of an actor on host 0 has made no call for 200 ms"));
  BOOST_TEST(of_an_actor.starts_with("an actor on host 0 has made no call"));
}

BOOST_AUTO_TEST_CASE(what_would_terminate_a_process_fails_only_the_run) {
  const std::string uncaught = failure_of<std::runtime_error>(
      [](Device& device) { std::jthread{[&] { const CompletionQueue cq{device, -1}; }}.join(); });
  const std::string unjoined =
      failure_of<std::runtime_error>([](Device& /*device*/) { const std::thread thread{[] {}}; });
  BOOST_TEST(
      mentions(uncaught, "let out an exception, which would end its process: ibv_create_cq"));
  BOOST_TEST(mentions(unjoined, "without having been joined"));
}

BOOST_AUTO_TEST_CASE(a_deadlock_of_the_tests_own_threads_is_a_defect_of_its_run) {
  const Exploration found = sweep([](Testbed& /*testbed*/) {
    std::thread waiter{[] { std::promise<void>{}.get_future().wait(); }};
    waiter.join();
  });
  BOOST_TEST(mentions(found.text(), "thread 1 of the caller waits for a future"));
}

BOOST_FIXTURE_TEST_CASE(a_detached_thread_ends_with_its_actor, Simulated) {
  int rounds = 0;
  spawn(host(0), [&](Device& device) {
    std::thread{[&] {
      for (;; ++rounds) std::this_thread::sleep_for(1s);
    }}.detach();
    device.sleep_for(3500ms);
  });
  spawn(host(1), [](Device& device) { device.sleep_for(1min); });
  run();
  BOOST_TEST(rounds == 3);
}

BOOST_AUTO_TEST_CASE(a_killed_process_takes_its_threads_and_descriptors_and_its_peer_hears) {
  const auto count = [](const char* folder) {
    return std::ranges::distance(std::filesystem::directory_iterator{folder});
  };
  const auto descriptors = count("/proc/self/fd");
  for (std::uint64_t seed = 1; seed <= 30; ++seed) {
    const Testbed testbed{{.seed = seed}};
    const Fault fault = testbed.inject(verbsim::kill().on(Host{1}).after(2));
    int posted = 0;
    testbed.spawn(Host{0}, [](Device& device) {
      const ProtectionDomain pd{device};
      const QueuePair<Rc> qp{pd, CompletionQueue{device, 32}};
      const Listener<Rc> listener{device, {"0.0.0.0", 7471}};
      Connection connection = must(listener.next()).accept(qp);
      BOOST_TEST(connection.disconnected(1min));
    });
    testbed.spawn(Host{1}, [&](Device& device) {
      device.sleep_for(1ms);
      std::thread idler{[] {
        const detail::File never{eventfd(0, 0)};
        eventfd_t value = 0;
        eventfd_read(never.fd(), &value);
      }};
      std::thread poster{[&] {
        const ProtectionDomain pd{device};
        const CompletionQueue cq{device, 32};
        const QueuePair<Rc> qp{pd, cq};
        const Connection connection{device, qp, {testbed.address(Host{0}), 7471}};
        while (qp.post(Write{}) && cq.wait()) ++posted;
      }};
      poster.join();
      BOOST_ERROR("a killed process went on");
      idler.join();
    });
    testbed.run();
    BOOST_TEST(posted == 2);
  }
  BOOST_TEST(count("/proc/self/fd") == descriptors);
  // The kernel may still be clearing the last few away.
  BOOST_TEST(count("/proc/self/task") <= 15);
}

BOOST_AUTO_TEST_SUITE_END()
