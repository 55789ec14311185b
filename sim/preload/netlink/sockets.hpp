// The program's netlink sockets, where verbsim answers for the kernel or adds to its answers.
#pragma once

#include <sys/socket.h>
#include <sys/types.h>

#include <optional>

namespace verbsim::preload::netlink {

// Each of these gives what the call returns, or nothing if it is the kernel's to serve.

std::optional<int> open_socket(int domain, int type, int protocol);
std::optional<ssize_t> send_request(int fd, const msghdr& message);
std::optional<ssize_t> receive_reply(int fd, msghdr& message, int flags);

}  // namespace verbsim::preload::netlink
