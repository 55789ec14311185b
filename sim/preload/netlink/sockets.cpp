#include "preload/netlink/sockets.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <verbsim/core/detail/file.hpp>

#include "exec/identity.hpp"
#include "preload/netlink/nldev.hpp"
#include "preload/netlink/routes.hpp"
#include "preload/run.hpp"

namespace verbsim::preload::netlink {
namespace {

/// The kernel's socket is always of NETLINK_ROUTE, as the kernel may have no NETLINK_RDMA.
class Socket {
 public:
  Socket(int fd, int protocol) : fd_(fd), protocol_(protocol), file_(detail::file_id(fd)) {}

  /// False once the program has closed it.
  [[nodiscard]] bool is_open() const { return detail::file_id(fd_) == file_; }

  /// False if the kernel is to answer by itself.
  bool take(std::string_view datagram) {
    std::vector<Message> requests = messages_in(datagram);
    if (protocol_ == NETLINK_ROUTE && (requests.size() != 1 || !concerns_adapter(requests.front())))
      return false;
    lower_readiness();
    for (Message& request : requests) {
      request.header.nlmsg_pid = port_id();
      if (protocol_ == NETLINK_RDMA) {
        answer_for_devices(request);
      } else if (request.is_dump()) {
        extend_dump(request);
      } else {
        conclude(request, {*route_lookup(request)}, 0);
      }
    }
    raise_readiness();
    return true;
  }

  std::optional<ssize_t> receive(msghdr& message, int flags) {
    if (waiting_.empty()) return std::nullopt;
    std::string_view rest = waiting_.front();
    const std::size_t whole = rest.size();
    for (const iovec& piece : std::span{message.msg_iov, message.msg_iovlen})
      rest.remove_prefix(rest.copy(static_cast<char*>(piece.iov_base), piece.iov_len));
    if (message.msg_name != nullptr) {
      bytes_of(kernel).copy(static_cast<char*>(message.msg_name), message.msg_namelen);
      message.msg_namelen = sizeof kernel;
    }
    message.msg_controllen = 0;
    message.msg_flags = rest.empty() ? 0 : MSG_TRUNC;
    const std::size_t length = (flags & MSG_TRUNC) != 0 ? whole : whole - rest.size();
    if ((flags & MSG_PEEK) == 0) waiting_.pop_front();
    if (waiting_.empty()) {
      lower_readiness();
      raise_readiness();
    }
    return static_cast<ssize_t>(length);
  }

 private:
  static constexpr sockaddr_nl kernel{AF_NETLINK, 0, 0, 0};
  static constexpr nlmsghdr no_operation{NLMSG_HDRLEN, NLMSG_NOOP, NLM_F_REQUEST | NLM_F_ACK,
                                         0x76736d21, 0};

  static bool concerns_adapter(const Message& request) {
    return request.is_dump() ? !additions_to(request).empty() : route_lookup(request).has_value();
  }

  void answer_for_devices(const Message& request) {
    std::vector<Reply> replies;
    const live::Journal journal{open_fabric()};
    const int code =
        Nldev{journal, settings().layout_of(exec::own_host()), request}.answer(replies);
    note_interest();
    conclude(request, replies, code);
  }

  void conclude(const Message& request, const std::vector<Reply>& replies, int code) {
    for (const Reply& reply : replies) waiting_.push_back(reply.datagram());
    if (code == 0 && request.is_dump()) {
      waiting_.push_back(end_of_dump(request).datagram());
    } else if (code != 0 || (request.header.nlmsg_flags & NLM_F_ACK) != 0) {
      waiting_.push_back(error_reply(request, code).datagram());
    }
  }

  /// Ours go last, so that the interface's first address stays the machine's own.
  void extend_dump(const Message& request) {
    send_to_kernel(request.whole);
    while (const auto datagram = receive_from_kernel()) {
      const std::vector<Message> parts = messages_in(*datagram);
      if (parts.empty() || parts.back().header.nlmsg_type != NLMSG_DONE) {
        waiting_.push_back(*datagram);
        continue;
      }
      const std::string_view done = parts.back().whole;
      if (parts.size() > 1) waiting_.emplace_back(datagram->data(), done.data());
      for (const Reply& reply : additions_to(request)) waiting_.push_back(reply.datagram());
      waiting_.emplace_back(done);
      return;
    }
  }

  /// While replies wait here, an acknowledgement waits in the kernel, so that poll() sees them.
  void raise_readiness() {
    raised_ = !waiting_.empty();
    if (raised_) send_to_kernel(bytes_of(no_operation));
  }
  void lower_readiness() {
    while (const auto datagram = raised_ ? receive_from_kernel() : std::nullopt) {
      raised_ = value_in<nlmsghdr>(*datagram).nlmsg_seq != no_operation.nlmsg_seq;
      if (raised_) waiting_.push_back(*datagram);
    }
  }

  void send_to_kernel(std::string_view datagram) const {
    syscall(SYS_sendto, fd_, datagram.data(), datagram.size(), 0, &kernel, sizeof kernel);
  }

  /// A larger buffer would make the kernel send datagrams too large for the program's.
  [[nodiscard]] std::optional<std::string> receive_from_kernel() const {
    const long size = syscall(SYS_recvfrom, fd_, nullptr, 0, MSG_DONTWAIT | MSG_PEEK | MSG_TRUNC,
                              nullptr, nullptr);
    if (size <= 0) return std::nullopt;
    std::string datagram(static_cast<std::size_t>(size), '\0');
    syscall(SYS_recvfrom, fd_, datagram.data(), size, MSG_DONTWAIT, nullptr, nullptr);
    return datagram;
  }

  /// Binds the socket if the program has not.
  [[nodiscard]] std::uint32_t port_id() const {
    sockaddr_nl own = kernel;
    socklen_t size = sizeof own;
    syscall(SYS_getsockname, fd_, &own, &size);
    if (own.nl_pid != 0) return own.nl_pid;
    syscall(SYS_bind, fd_, &own, size);
    syscall(SYS_getsockname, fd_, &own, &size);
    return own.nl_pid;
  }

  int fd_;
  int protocol_;
  detail::FileId file_;
  std::deque<std::string> waiting_;
  bool raised_ = false;
};

/// Every send and receive of the program asks, so most are answered without the lock.
constinit std::array<std::atomic<std::uint32_t>, 1024> sockets_by_number{};
constinit std::mutex sockets_mutex;

std::atomic<std::uint32_t>& count_for(int fd) {
  return sockets_by_number.at(static_cast<unsigned>(fd) % sockets_by_number.size());
}

std::map<int, Socket>& sockets() {
  static auto* const table = new std::map<int, Socket>;
  return *table;
}

template <class Use>
std::optional<ssize_t> with_socket(int fd, Use use) {
  if (count_for(fd).load(std::memory_order_relaxed) == 0) return std::nullopt;
  const std::scoped_lock lock{sockets_mutex};
  const auto found = sockets().find(fd);
  if (found == sockets().end()) return std::nullopt;
  if (found->second.is_open()) return use(found->second);
  sockets().erase(found);
  --count_for(fd);
  return std::nullopt;
}

}  // namespace

std::optional<int> open_socket(int domain, int type, int protocol) {
  if (domain != AF_NETLINK ||
      !(protocol == NETLINK_RDMA ? simulates() : protocol == NETLINK_ROUTE && has_interface()))
    return std::nullopt;
  const auto fd = static_cast<int>(syscall(SYS_socket, domain, type, NETLINK_ROUTE));
  const std::scoped_lock lock{sockets_mutex};
  if (fd >= 0 && sockets().insert_or_assign(fd, Socket{fd, protocol}).second) ++count_for(fd);
  return fd;
}

std::optional<ssize_t> send_request(int fd, const msghdr& message) {
  return with_socket(fd, [&](Socket& socket) -> std::optional<ssize_t> {
    std::string datagram;
    for (const iovec& piece : std::span{message.msg_iov, message.msg_iovlen})
      datagram.append(static_cast<const char*>(piece.iov_base), piece.iov_len);
    try {
      if (!socket.take(datagram)) return std::nullopt;
      return static_cast<ssize_t>(datagram.size());
    } catch (const std::exception& failure) {
      give_up(failure);
      errno = ENODEV;
      return -1;
    }
  });
}

std::optional<ssize_t> receive_reply(int fd, msghdr& message, int flags) {
  return with_socket(fd, [&](Socket& socket) { return socket.receive(message, flags); });
}

}  // namespace verbsim::preload::netlink
