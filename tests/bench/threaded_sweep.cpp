// Prints the runs a second of a sweep of a test with three threads.
#include <fmt/format.h>

#include <condition_variable>
#include <mutex>
#include <thread>
#include <verbsim/testbed.hpp>
#include <verbsim/verbs.hpp>

#include "bench/measuring.hpp"

namespace {

using namespace verbsim;
using namespace std::chrono_literals;

constexpr int writes_each = 10;

/// Two threads post writes to the other host, and each waits until a third has polled its write.
void write_from_two_threads(const Device& device, const Device& peer) {
  const ProtectionDomain pd{device};
  const ProtectionDomain peers_pd{peer};
  const Region<> source{pd, KiB};
  const Region<Access::remote_write> target{peers_pd, KiB};
  const CompletionQueue cq{device, 64};
  QueuePair<Rc> qp{pd, cq};
  QueuePair<Rc> peers_qp{peers_pd, CompletionQueue{peer, 64}};
  qp.connect(peers_qp.address());
  peers_qp.connect(qp.address());

  std::mutex mutex;
  std::condition_variable changed;
  std::array<int, 2> completed{};
  const std::jthread progress{[&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const auto completion = cq.wait(100ms);
      if (!completion) continue;
      const std::scoped_lock lock{mutex};
      ++completed.at(completion->id());
      changed.notify_all();
    }
  }};
  const auto post = [&](std::uint64_t id) {
    for (int i = 0; i < writes_each; ++i) {
      while (!qp.post(Write{source.slice(), target.remote(), id})) {
        if (qp.state() == IBV_QPS_ERR || device.now() > 1s) return;
        device.sleep_for(100ms);
      }
      std::unique_lock lock{mutex};
      changed.wait(lock, [&] { return completed.at(id) > i; });
    }
  };
  const std::jthread first{post, 0};
  const std::jthread second{post, 1};
}

}  // namespace

int main() try {
  Exploration found;
  const double seconds = bench::seconds_for([&] {
    found = sweep([](Testbed& testbed) {
      testbed.spawn(Host{0},
                    [&](Device& device) { write_from_two_threads(device, testbed.open(Host{1})); });
      testbed.run();
    });
  });
  if (!found.defects.empty()) throw std::runtime_error(found.text());
  fmt::print("{:.4g} {}\n", static_cast<double>(found.runs) / seconds, found.runs);
} catch (const std::exception& failure) {
  std::fputs(failure.what(), stderr);
  return 2;
}
