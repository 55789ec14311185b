// One binary for every device:  hello sim,  hello rxe0,  hello mlx5_0.
#include <fmt/format.h>

#include <algorithm>
#include <exception>
#include <string>
#include <string_view>
#include <verbsim/fabric.hpp>
#include <verbsim/verbs.hpp>

using namespace verbsim;

namespace {

bool greet(const Device& device) {
  const ProtectionDomain pd{device};
  const CompletionQueue cq{device, 16};
  const Region<> memory{pd, 4 * KiB};
  QueuePair<Rc> sender{pd, cq};
  QueuePair<Rc> receiver{pd, cq};
  sender.connect(receiver.address());
  receiver.connect(sender.address());

  const std::string_view text = "hello";
  const Slice outbox = memory.slice(0, text.size());
  const Slice inbox = memory.slice(2 * KiB, 2 * KiB);
  std::ranges::copy(std::as_bytes(std::span{text}), outbox.data());
  if (!receiver.post(Receive{.into = inbox})) return false;
  if (!sender.post(Send{.from = outbox, .signalled = false})) return false;

  const auto completion = cq.wait(std::chrono::seconds{10});
  const auto received = completion ? completion->success() : std::nullopt;
  if (!received) return false;
  fmt::print("{} over {}\n",
             std::string_view{reinterpret_cast<char*>(inbox.data()), received->bytes},
             device.name());
  return true;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string name = argc > 1 ? argv[1] : "sim";
  const Fabric fabric;
  return greet(name == "sim" ? Device{fabric.process(Host{0})} : Device{{.name = name}}) ? 0 : 1;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
