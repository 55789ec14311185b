// Sends messages from host 0 to host 1 through NCCL's InfiniBand transport, with no GPU.
//   nccl_transfer LIBNCCL
// If a host has two adapters, they are merged into one device. See docs/nccl.md.
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

#include "nccl_net.hpp"

namespace {

constexpr int messages = 40;
constexpr std::size_t message_size = 1U << 20U;

void check(nccl::Result result, const std::string& call) {
  if (result != 0) throw std::runtime_error{call + " failed with " + std::to_string(result)};
}

/// One end of a connection. `line` is a socket to the other, as NCCL's bootstrap would provide.
class Side {
 public:
  Side(const nccl::Net& net, int line) : net_(net), line_(line) {
    nccl::Config config;
    check(net.init(&context_, 1, &config, nullptr, nullptr), "init");
    int adapters = 0;
    check(net.devices(&adapters), "devices");
    nccl::VirtualDevice both{2, {0, 1}};
    if (adapters > 1) check(net.make_virtual_device(&device_, &both), "makeVDevice");
  }

  void send_all() {
    nccl::Handle handle{};
    if (recv(line_, handle.data(), handle.size(), MSG_WAITALL) <= 0) throw peer_left();
    until_set(connection_, "connect",
              [&] { return net_.connect(context_, device_, &handle, &connection_, &offload_); });
    register_buffer();
    for (int number = 0; number < messages; ++number) {
      std::ranges::fill(buffer_, static_cast<char>(number));
      complete("isend", [&](void** request) {
        return net_.isend(connection_, buffer_.data(), buffer_.size(), 0, region_, nullptr,
                          request);
      });
    }
    finish(net_.close_send);
  }

  void receive_all() {
    nccl::Handle handle{};
    void* listener = nullptr;
    check(net_.listen(context_, device_, &handle, &listener), "listen");
    send(line_, handle.data(), handle.size(), MSG_NOSIGNAL);
    until_set(connection_, "accept",
              [&] { return net_.accept(listener, &connection_, &offload_); });
    register_buffer();
    for (int number = 0; number < messages; ++number) {
      void* data = buffer_.data();
      std::size_t size = buffer_.size();
      int tag = 0;
      void* profile = nullptr;
      complete("irecv", [&](void** request) {
        return net_.irecv(connection_, 1, &data, &size, &tag, &region_, &profile, request);
      });
      if (std::ranges::count(buffer_, static_cast<char>(number)) != std::ssize(buffer_))
        throw std::runtime_error{"message " + std::to_string(number) + " is corrupt"};
    }
    finish(net_.close_recv);
    check(net_.close_listen(listener), "closeListen");
    std::cout << "all " << messages << " messages arrived intact\n";
  }

 private:
  static std::runtime_error peer_left() { return std::runtime_error{"the other side has failed"}; }

  /// NCCL's calls never block. They are repeated until they give a result.
  template <class Value, class Call>
  void until_set(const Value& value, const char* name, Call call) const {
    for (char byte = 0; value == Value{};) {
      check(call(), name);
      if (recv(line_, &byte, 1, MSG_PEEK | MSG_DONTWAIT) == 0) throw peer_left();
    }
  }

  template <class Start>
  void complete(const char* name, Start start) const {
    void* request = nullptr;
    until_set(request, name, [&] { return start(&request); });
    int done = 0;
    int size = 0;
    until_set(done, "test", [&] { return net_.test(request, &done, &size); });
  }

  void register_buffer() {
    check(net_.reg_mr(connection_, buffer_.data(), buffer_.size(), nccl::host_memory, &region_),
          "regMr");
  }

  /// Neither side may close its QPs while the other still waits for an ACK.
  void finish(nccl::Result (*close_connection)(void*)) const {
    char byte = 0;
    if (send(line_, &byte, 1, MSG_NOSIGNAL) != 1 || recv(line_, &byte, 1, 0) != 1)
      throw peer_left();
    check(net_.dereg_mr(connection_, region_), "deregMr");
    check(close_connection(connection_), "close");
  }

  const nccl::Net& net_;
  int line_;
  int device_ = 0;
  void* context_ = nullptr;
  void* connection_ = nullptr;
  void* offload_ = nullptr;
  void* region_ = nullptr;
  std::vector<char> buffer_ = std::vector<char>(message_size);
};

bool run_side(const char* library, bool sends, int line) try {
  setenv("VERBSIM_HOST", sends ? "0" : "1", 1);  // NOLINT(concurrency-mt-unsafe)
  Side side{nccl::load_infiniband_transport(library), line};
  sends ? side.send_all() : side.receive_all();
  return true;
} catch (const std::exception& failure) {
  std::cerr << (sends ? "sender: " : "receiver: ") + std::string{failure.what()} + '\n';
  return false;
}

}  // namespace

int main(int argc, char** argv) {
  std::array<int, 2> lines{};
  if (argc != 2 || socketpair(AF_UNIX, SOCK_STREAM, 0, lines.data()) != 0) {
    std::cerr << "usage: nccl_transfer LIBNCCL\n";
    return 2;
  }
  const bool sends = fork() == 0;
  close(lines.at(sends ? 1 : 0));
  const int line = lines.at(sends ? 0 : 1);
  const bool succeeded = run_side(argv[1], sends, line);
  close(line);
  int status = 0;
  if (!sends) wait(&status);
  return succeeded && status == 0 ? 0 : 1;
}
