// Calls on sockets that would stop every thread, were they to wait in the kernel.
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <functional>
#include <span>
#include <thread>
#include <vector>
#include <verbsim/core/detail/file.hpp>

#include "threads/threaded.hpp"

BOOST_AUTO_TEST_SUITE(descriptors)
using namespace support;

using Transfer = std::function<ssize_t(int, std::span<std::byte>)>;

static std::array<detail::File, 2> sockets() {
  std::array<int, 2> ends{};
  BOOST_TEST_REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
  return {detail::File{ends[0]}, detail::File{ends[1]}};
}

/// Gives `call` the bytes as a message of three pieces, of which one is empty.
static Transfer gathered(const std::function<ssize_t(int, msghdr&)>& call) {
  return [call](int fd, std::span<std::byte> bytes) {
    std::array pieces{iovec{bytes.data(), 100}, iovec{}, iovec{&bytes[100], bytes.size() - 100}};
    msghdr message{};
    message.msg_iov = pieces.data();
    message.msg_iovlen = pieces.size();
    return call(fd, message);
  };
}

BOOST_AUTO_TEST_CASE(more_than_a_socket_holds_passes_in_one_call) {
  const std::array<Transfer, 3> writers{
      gathered([](int fd, msghdr& all) { return writev(fd, all.msg_iov, 3); }),
      gathered([](int fd, msghdr& all) { return sendmsg(fd, &all, 0); }),
      [](int fd, auto all) { return sendto(fd, all.data(), all.size(), 0, nullptr, 0); }};
  const std::array<Transfer, 2> readers{
      gathered([](int fd, msghdr& all) { return recvmsg(fd, &all, MSG_WAITALL); }),
      [](int fd, auto all) {
        return recvfrom(fd, all.data(), all.size(), MSG_WAITALL, nullptr, nullptr);
      }};
  for (const Transfer& write_all : writers) {
    for (const Transfer& read_all : readers) {
      const auto body = [&](Device& /*device*/) {
        const auto ends = sockets();
        std::vector<std::byte> sent = pattern(MiB);
        std::vector<std::byte> received(MiB);
        const std::jthread writer{
            [&] { BOOST_TEST(write_all(ends[0].fd(), sent) == std::ssize(sent)); }};
        BOOST_TEST(read_all(ends[1].fd(), received) == std::ssize(sent));
        BOOST_TEST((received == sent));
      };
      under_each_seed(body, 2);
    }
  }
}

BOOST_AUTO_TEST_CASE(a_sockets_own_timeouts_pass_in_virtual_time) {
  const auto body = [](Device& device) {
    const auto ends = sockets();
    const int fd = ends[0].fd();
    const timeval minute{60, 0};
    for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
      BOOST_TEST_REQUIRE(setsockopt(fd, SOL_SOCKET, option, &minute, sizeof minute) == 0);
    std::vector<std::byte> bytes(4 * MiB);
    BOOST_TEST((recv(fd, bytes.data(), 1, 0) == -1 && errno == EAGAIN));
    BOOST_TEST((read(fd, bytes.data(), 1) == -1 && errno == EAGAIN));
    const ssize_t written = write(fd, bytes.data(), bytes.size());
    BOOST_TEST((written > 0 && written < std::ssize(bytes)));
    BOOST_TEST((device.now() >= 3min && device.now() < 181s));
  };
  under_each_seed(body, 1);
}

BOOST_AUTO_TEST_CASE(a_loop_of_calls_that_do_not_wait_lets_the_writer_run) {
  const std::array<Transfer, 2> readers{
      [](int fd, auto into) { return recv(fd, into.data(), 1, MSG_DONTWAIT); },
      [](int fd, auto into) {
        return recvfrom(fd, into.data(), 1, MSG_DONTWAIT, nullptr, nullptr);
      }};
  for (const Transfer& try_to_read : readers) {
    under_each_seed([&](Device& /*device*/) {
      const auto ends = sockets();
      const std::jthread writer{[&] {
        std::this_thread::sleep_for(10ms);
        BOOST_TEST(write(ends[0].fd(), "x", 1) == 1);
      }};
      std::array<std::byte, 1> byte{};
      while (try_to_read(ends[1].fd(), byte) < 0) {
      }
      BOOST_TEST((byte[0] == std::byte{'x'}));
    });
  }
}

BOOST_AUTO_TEST_SUITE_END()
