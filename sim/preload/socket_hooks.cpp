// The C library's socket calls, for netlink, the adapter's addresses and fixed TCP ports.
#include <sys/socket.h>

#include "c_api/interpose.hpp"
#include "preload/fixed_ports.hpp"
#include "preload/interface.hpp"
#include "preload/membership.hpp"
#include "preload/netlink/sockets.hpp"

namespace {

using namespace verbsim;
using preload::KernelAddress;

/// For a call that writes an address, and fails with -1.
template <class Call>
auto giving_address(sockaddr* address, const socklen_t* length, Call call) {
  const socklen_t room = address != nullptr && length != nullptr ? *length : 0;
  const auto result = call();
  if (result >= 0 && room != 0) preload::show_address(address, room, *length);
  return result;
}

template <class Accept>
int await_visitor(sockaddr* peer, const socklen_t* length, Accept accept_one) {
  preload::note_listening();
  const int fd = giving_address(peer, length, accept_one);
  if (fd >= 0) preload::note_visitor();
  return fd;
}

std::optional<ssize_t> send_to_netlink(int fd, const void* data, std::size_t size) {
  iovec piece{const_cast<void*>(data), size};
  return preload::netlink::send_request(fd, {nullptr, 0, &piece, 1, nullptr, 0, 0});
}

std::optional<ssize_t> receive_from_netlink(int fd, void* into, std::size_t size, int flags,
                                            sockaddr* sender, socklen_t* length) {
  iovec piece{into, size};
  msghdr message{
      sender, sender != nullptr && length != nullptr ? *length : 0, &piece, 1, nullptr, 0, 0};
  const auto result = preload::netlink::receive_reply(fd, message, flags);
  if (result && sender != nullptr && length != nullptr) *length = message.msg_namelen;
  return result;
}

}  // namespace

VERBSIM_INTERPOSE(int, socket, int domain, int type, int protocol) {
  if (const auto fd = preload::netlink::open_socket(domain, type, protocol)) return *fd;
  return VERBSIM_NEXT(socket)(domain, type, protocol);
}

VERBSIM_INTERPOSE(int, bind, int fd, const sockaddr* address, socklen_t length) {
  const KernelAddress real{address, length, KernelAddress::Use::bind};
  return preload::ports::bind(VERBSIM_NEXT(bind), fd, real.get(), length);
}

VERBSIM_INTERPOSE(int, connect, int fd, const sockaddr* address, socklen_t length) {
  const KernelAddress real{address, length, KernelAddress::Use::send};
  return preload::ports::connect(VERBSIM_NEXT(connect), fd, real.get(), length);
}

/// A server that no client has come to must not pass for a hang.
VERBSIM_INTERPOSE(int, listen, int fd, int backlog) {
  preload::note_listening();
  return VERBSIM_NEXT(listen)(fd, backlog);
}

VERBSIM_INTERPOSE(int, accept, int fd, sockaddr* peer, socklen_t* length) {
  return await_visitor(peer, length, [&] { return VERBSIM_NEXT(accept)(fd, peer, length); });
}

VERBSIM_INTERPOSE(int, accept4, int fd, sockaddr* peer, socklen_t* length, int flags) {
  return await_visitor(peer, length,
                       [&] { return VERBSIM_NEXT(accept4)(fd, peer, length, flags); });
}

VERBSIM_INTERPOSE(int, getsockname, int fd, sockaddr* own, socklen_t* length) {
  return giving_address(own, length, [&] { return VERBSIM_NEXT(getsockname)(fd, own, length); });
}

VERBSIM_INTERPOSE(int, getpeername, int fd, sockaddr* peer, socklen_t* length) {
  return giving_address(peer, length, [&] { return VERBSIM_NEXT(getpeername)(fd, peer, length); });
}

VERBSIM_INTERPOSE(ssize_t, send, int fd, const void* data, std::size_t size, int flags) {
  if (const auto sent = send_to_netlink(fd, data, size)) return *sent;
  return VERBSIM_NEXT(send)(fd, data, size, flags);
}

VERBSIM_INTERPOSE(ssize_t, sendto, int fd, const void* data, std::size_t size, int flags,
                  const sockaddr* address, socklen_t length) {
  if (const auto sent = send_to_netlink(fd, data, size)) return *sent;
  const KernelAddress real{address, length, KernelAddress::Use::send};
  return VERBSIM_NEXT(sendto)(fd, data, size, flags, real.get(), length);
}

VERBSIM_INTERPOSE(ssize_t, sendmsg, int fd, const msghdr* message, int flags) {
  if (message == nullptr) return VERBSIM_NEXT(sendmsg)(fd, message, flags);
  if (const auto sent = preload::netlink::send_request(fd, *message)) return *sent;
  const KernelAddress real{static_cast<sockaddr*>(message->msg_name), message->msg_namelen,
                           KernelAddress::Use::send};
  msghdr readdressed = *message;
  readdressed.msg_name = const_cast<sockaddr*>(real.get());
  return VERBSIM_NEXT(sendmsg)(fd, &readdressed, flags);
}

VERBSIM_INTERPOSE(ssize_t, recv, int fd, void* into, std::size_t size, int flags) {
  if (const auto got = receive_from_netlink(fd, into, size, flags, nullptr, nullptr)) return *got;
  return VERBSIM_NEXT(recv)(fd, into, size, flags);
}

VERBSIM_INTERPOSE(ssize_t, recvfrom, int fd, void* into, std::size_t size, int flags,
                  sockaddr* sender, socklen_t* length) {
  if (const auto got = receive_from_netlink(fd, into, size, flags, sender, length)) return *got;
  return giving_address(sender, length, [&] {
    return VERBSIM_NEXT(recvfrom)(fd, into, size, flags, sender, length);
  });
}

VERBSIM_INTERPOSE(ssize_t, recvmsg, int fd, msghdr* message, int flags) {
  if (message == nullptr) return VERBSIM_NEXT(recvmsg)(fd, message, flags);
  if (const auto got = preload::netlink::receive_reply(fd, *message, flags)) return *got;
  return giving_address(static_cast<sockaddr*>(message->msg_name), &message->msg_namelen,
                        [&] { return VERBSIM_NEXT(recvmsg)(fd, message, flags); });
}

VERBSIM_INTERPOSE(ssize_t, __recv_chk, int fd, void* into, std::size_t size, std::size_t room,
                  int flags) {
  return size <= room ? own_recv(fd, into, size, flags)
                      : VERBSIM_NEXT(__recv_chk)(fd, into, size, room, flags);
}

VERBSIM_INTERPOSE(ssize_t, __recvfrom_chk, int fd, void* into, std::size_t size, std::size_t room,
                  int flags, sockaddr* sender, socklen_t* length) {
  return size <= room ? own_recvfrom(fd, into, size, flags, sender, length)
                      : VERBSIM_NEXT(__recvfrom_chk)(fd, into, size, room, flags, sender, length);
}

/// freeifaddrs frees only the C library's own block.
VERBSIM_INTERPOSE(int, getifaddrs, ifaddrs** list) {
  const int result = VERBSIM_NEXT(getifaddrs)(list);
  if (result != 0 || *list == nullptr) return result;
  ifaddrs* last = *list;
  while (last->ifa_next != nullptr) last = last->ifa_next;
  last->ifa_next = preload::interface_entries();
  return 0;
}
