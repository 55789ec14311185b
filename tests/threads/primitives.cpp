// Unchanged threaded code, in virtual time.
#include <fcntl.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <atomic>
#include <barrier>
#include <condition_variable>
#include <future>
#include <latch>
#include <mutex>
#include <semaphore>
#include <set>
#include <shared_mutex>
#include <thread>
#include <verbsim/cm.hpp>

#include "threads/threaded.hpp"

BOOST_AUTO_TEST_SUITE(primitives)
using namespace support;

BOOST_AUTO_TEST_CASE(threads_have_their_own_ids_and_variables_and_run_one_at_a_time) {
  under_each_seed([](Device& /*device*/) {
    static thread_local int own = 0;
    std::set<std::thread::id> ids;
    std::recursive_mutex mutex;
    int total = 0;
    std::vector<std::jthread> threads;
    threads.reserve(3);
    std::latch all_there{3};
    for (int i = 0; i < 3; ++i) {
      threads.emplace_back([&] {
        ids.insert(std::this_thread::get_id());
        all_there.arrive_and_wait();
        for (; own < 10; ++own) {
          const std::scoped_lock outer{mutex};
          const std::scoped_lock inner{mutex};
          const int seen = total;
          std::this_thread::yield();
          total = seen + 1;
        }
      });
    }
    threads.clear();
    BOOST_TEST(ids.size() == 3U);
    BOOST_TEST(total == 30);
  });
}

BOOST_AUTO_TEST_CASE(every_kind_of_wait_is_woken_by_another_thread) {
  under_each_seed([](Device& device) {
    std::mutex mutex;
    std::condition_variable_any changed;
    bool flag = false;
    std::counting_semaphore<4> semaphore{0};
    std::atomic<int> word = 0;
    std::atomic<bool> bit = false;
    std::promise<int> promise;
    std::barrier meeting{2};
    sem_t posix{};
    sem_init(&posix, 0, 0);
    const auto later = [](const auto& action) {
      std::this_thread::sleep_for(1min);
      action();
    };
    auto waker = std::async(std::launch::async, [&] {
      later([&] {
        const std::scoped_lock lock{mutex};
        flag = true;
        changed.notify_one();
      });
      later([&] { semaphore.release(); });
      later([&] { word = 1, word.notify_one(); });
      later([&] { bit = true, bit.notify_all(); });
      later([&] { sem_post(&posix); });
      later([&] { meeting.arrive_and_wait(); });
      promise.set_value_at_thread_exit(7);
      return 8;
    });
    std::unique_lock lock{mutex};
    changed.wait(lock, [&] { return flag; });
    semaphore.acquire();
    word.wait(0);
    bit.wait(false);
    BOOST_TEST(sem_wait(&posix) == 0);
    meeting.arrive_and_wait();
    BOOST_TEST(promise.get_future().get() == 7);
    BOOST_TEST(waker.get() == 8);
    BOOST_TEST((device.now() >= 6min && device.now() < 6min + 1s));
  });
}

BOOST_AUTO_TEST_CASE(timed_waits_end_in_virtual_time) {
  under_each_seed([](Device& device) {
    std::timed_mutex held;
    std::shared_timed_mutex written;
    const std::scoped_lock both{held, written};
    std::jthread{[&] {
      std::mutex mutex;
      std::unique_lock lock{mutex};
      std::condition_variable never;
      std::promise<void> promise;
      const auto no = [] { return false; };
      BOOST_TEST(!never.wait_for(lock, 1min, no));
      BOOST_TEST(!never.wait_until(lock, std::chrono::system_clock::now() + 1min, no));
      BOOST_TEST(!std::binary_semaphore{0}.try_acquire_for(1min));
      BOOST_TEST((promise.get_future().wait_for(1min) == std::future_status::timeout));
      BOOST_TEST(!held.try_lock_for(1min));
      BOOST_TEST(!written.try_lock_shared_for(1min));
    }}.join();
    BOOST_TEST((device.now() > 6min - 1s && device.now() < 6min + 1s));
  });
}

BOOST_AUTO_TEST_CASE(epoll_hears_an_eventfd_a_pipe_and_a_completion_channel) {
  under_each_seed([](Device& device) {
    const Loop loop{device};
    const detail::File events{epoll_create1(0)};
    const detail::File counter{eventfd(0, 0)};
    std::array<int, 2> ends{};
    BOOST_TEST_REQUIRE(pipe(ends.data()) == 0);
    const detail::File reader{ends[0]};
    for (const int fd : {counter.fd(), reader.fd(), loop.channel.fd()}) {
      epoll_event wanted{EPOLLIN | EPOLLONESHOT, {.fd = fd}};
      BOOST_TEST(epoll_ctl(events.fd(), EPOLL_CTL_ADD, fd, &wanted) == 0);
    }
    // More than a pipe holds.
    const std::vector<std::byte> sent = pattern(200'000);
    const std::jthread other{[&, writer = detail::File{ends[1]}] {
      std::this_thread::sleep_for(1s);
      eventfd_write(counter.fd(), 1);
      std::this_thread::sleep_for(1s);
      BOOST_TEST(loop.cq.arm() == 0);
      BOOST_TEST(posts(loop.qp.post(Write{})));
      std::this_thread::sleep_for(1s);
      BOOST_TEST(write(writer.fd(), sent.data(), sent.size()) == std::ssize(sent));
    }};
    for (const int fd : {counter.fd(), loop.channel.fd(), reader.fd()}) {
      epoll_event ready{};
      BOOST_TEST(epoll_wait(events.fd(), &ready, 1, -1) == 1);
      BOOST_TEST(int{ready.data.fd} == fd);
    }
    std::vector<std::byte> got(sent.size() + 1);
    std::size_t size = 0;
    while (const ssize_t count = read(reader.fd(), &got[size], got.size() - size))
      size += static_cast<std::size_t>(count);
    BOOST_TEST(std::ranges::equal(std::span{got}.first(size), sent));
    BOOST_TEST(completes(loop.cq));
  });
}

BOOST_AUTO_TEST_CASE(a_loop_that_yields_locks_or_reads_the_clock_lets_the_other_thread_run) {
  std::mutex mutex;
  const std::array<std::function<void()>, 3> loops{
      [] { std::this_thread::yield(); }, [&] { const std::scoped_lock lock{mutex}; },
      [] { static_cast<void>(std::chrono::steady_clock::now()); }};
  for (const auto& look : loops) {
    under_each_seed(
        [&](Device& device) {
          std::atomic<bool> flag = false;
          const std::jthread setter{[&] { std::this_thread::sleep_for(1s), flag = true; }};
          while (!flag) look();
          BOOST_TEST((device.now() < 2s));
        },
        3);
  }
}

BOOST_AUTO_TEST_CASE(a_thread_of_plain_verbs_is_in_its_actors_process_and_can_be_cancelled) {
  const Testbed testbed;
  const Fault fault = testbed.inject(port_down().on(Host{1}).from(1s));
  struct Watcher {
    ibv_context* context = nullptr;
    int events = 0;
  } watcher;
  const auto watch = [](void* own) -> void* {
    auto& self = *static_cast<Watcher*>(own);
    ibv_device** devices = ibv_get_device_list(nullptr);
    self.context = ibv_open_device(*devices);
    ibv_free_device_list(devices);
    for (ibv_async_event event{}; ibv_get_async_event(self.context, &event) == 0; ++self.events)
      ibv_ack_async_event(&event);
    return nullptr;
  };
  testbed.spawn(Host{1}, [&] {
    pthread_t thread{};
    BOOST_TEST_REQUIRE(pthread_create(&thread, nullptr, watch, &watcher) == 0);
    std::this_thread::sleep_for(2s);
    void* result = nullptr;
    BOOST_TEST((pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0));
    BOOST_TEST((result == PTHREAD_CANCELED));
    BOOST_TEST(ibv_close_device(watcher.context) == 0);
  });
  testbed.run();
  BOOST_TEST(watcher.events == 1);
  BOOST_TEST(testbed.warnings().empty());
}

BOOST_AUTO_TEST_CASE(the_same_seed_gives_the_same_interleaving_and_others_give_others) {
  const auto history = [](std::uint64_t seed) {
    const Testbed testbed{{.seed = seed}};
    std::string order;
    testbed.spawn(Host{0}, [&](Device& device) {
      const Loop loop{device};
      const auto post = [&](char name) {
        for (int i = 0; i < 5; ++i) order += loop.qp.post(Write{}) ? name : '!';
      };
      const std::jthread first{post, 'a'};
      const std::jthread second{post, 'b'};
      for (int i = 0; i < 10; ++i) order += loop.cq.wait() ? 'c' : '!';
    });
    testbed.run();
    return std::pair{order, testbed.trace().digest()};
  };
  std::set<std::string> orders;
  for (std::uint64_t seed = 1; seed <= 40; ++seed) {
    const auto first = history(seed);
    BOOST_TEST((history(seed) == first));
    orders.insert(first.first);
  }
  BOOST_TEST(orders.size() > 20U);
}

BOOST_FIXTURE_TEST_CASE(the_test_itself_may_start_a_thread, TwoHosts) {
  auto [a, b] = connected_pair<Rc>(*this);
  auto polled = std::async(std::launch::async, [&cq = a.cq] { return cq.wait(); });
  BOOST_TEST(posts(a.qp.post(Write{.id = 3})));
  BOOST_TEST(must(polled.get()).id() == 3U);
}

BOOST_AUTO_TEST_CASE(a_loop_of_sleeps_of_no_length_lets_time_pass) {
  under_each_seed([](Device& device) {
    std::atomic<bool> flag = false;
    const std::jthread setter{[&] { std::this_thread::sleep_for(10ms), flag = true; }};
    while (!flag) usleep(0);
    BOOST_TEST((device.now() >= 10ms));
  });
}

BOOST_AUTO_TEST_SUITE_END()
