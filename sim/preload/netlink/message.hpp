#pragma once

#include <linux/netlink.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace verbsim::preload::netlink {

/// The value at the start of some bytes. What they lack is zero.
template <class T>
T value_in(std::string_view bytes) {
  T value{};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

template <class T>
std::string_view bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

/// A message that has been received.
struct Message {
  nlmsghdr header;
  std::string_view whole;

  [[nodiscard]] std::string_view payload() const { return whole.substr(NLMSG_HDRLEN); }
  [[nodiscard]] bool is_dump() const { return (header.nlmsg_flags & NLM_F_DUMP) == NLM_F_DUMP; }

  /// `skipped` is the size of the family's own header.
  [[nodiscard]] std::optional<std::string_view> attribute(int type, std::size_t skipped = 0) const {
    for (std::size_t at = skipped; at + NLA_HDRLEN <= payload().size();) {
      const auto found = value_in<nlattr>(payload().substr(at));
      if (found.nla_len < NLA_HDRLEN) break;
      if (found.nla_type == type) return payload().substr(at, found.nla_len).substr(NLA_HDRLEN);
      at += NLMSG_ALIGN(found.nla_len);
    }
    return std::nullopt;
  }
};

inline std::vector<Message> messages_in(std::string_view datagram) {
  std::vector<Message> messages;
  while (datagram.size() >= NLMSG_HDRLEN) {
    const auto header = value_in<nlmsghdr>(datagram);
    if (header.nlmsg_len < NLMSG_HDRLEN || header.nlmsg_len > datagram.size()) break;
    messages.push_back({header, datagram.substr(0, header.nlmsg_len)});
    datagram.remove_prefix(std::min<std::size_t>(NLMSG_ALIGN(header.nlmsg_len), datagram.size()));
  }
  return messages;
}

/// A reply that is being built.
class Reply {
 public:
  /// Only for `nest`.
  Reply() = default;

  /// The request's `nlmsg_pid` must be its socket's.
  Reply(const Message& request, int type, std::string_view family_header = {})
      : header_{0, static_cast<std::uint16_t>(type),
                static_cast<std::uint16_t>(request.is_dump() && type != NLMSG_ERROR ? NLM_F_MULTI
                                                                                    : 0),
                request.header.nlmsg_seq, request.header.nlmsg_pid},
        payload_(family_header) {}

  Reply& bytes(int type, std::string_view value) {
    payload_ += bytes_of(nlattr{static_cast<std::uint16_t>(NLA_HDRLEN + value.size()),
                                static_cast<std::uint16_t>(type)});
    payload_ += value;
    payload_.resize(NLMSG_ALIGN(payload_.size()));
    return *this;
  }
  Reply& nest(int type, const Reply& inner) { return bytes(type, inner.payload_); }
  Reply& text(int type, std::string_view value) { return bytes(type, std::string{value} + '\0'); }
  template <class T>
  Reply& number(int type, auto value) {
    return bytes(type, bytes_of(static_cast<T>(value)));
  }

  [[nodiscard]] std::string datagram() const {
    nlmsghdr header = header_;
    header.nlmsg_len = static_cast<std::uint32_t>(NLMSG_HDRLEN + payload_.size());
    return std::string{bytes_of(header)} + payload_;
  }

 private:
  nlmsghdr header_{};
  std::string payload_;
};

/// With a code of 0, it is an acknowledgement.
inline Reply error_reply(const Message& request, int code) {
  return {
      request, NLMSG_ERROR,
      std::string{bytes_of(-code)}.append(code != 0 ? request.whole : bytes_of(request.header))};
}

inline Reply end_of_dump(const Message& request) { return {request, NLMSG_DONE, bytes_of(0)}; }

}  // namespace verbsim::preload::netlink
