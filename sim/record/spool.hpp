// How the processes of a command hand their events to verbsim: each appends to one file. So the
// file is in causal order, and whole even after `kill -9`.
#pragma once

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <istream>
#include <numeric>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <verbsim/core/detail/kept_file.hpp>
#include <verbsim/core/detail/packet.hpp>
#include <verbsim/core/trace.hpp>

namespace verbsim::record {

inline constexpr const char* spool_name = "spool";

/// It is followed by its parts, each of the size that it gives.
struct SpoolEntry {
  enum Part : std::uint8_t { who, what, reason, packet, payload, parts };

  Duration time{};
  std::uint64_t number = 0;
  std::uint64_t bytes = 0;
  int process = 0;
  int host = 0;
  std::uint32_t qp = 0;
  detail::Traced type{};
  std::array<std::uint16_t, parts> sizes{};
};

class SpoolWriter final : public detail::Tap {
 public:
  /// Throws std::system_error.
  SpoolWriter(int run_folder, std::string who, bool with_payloads)
      : file_(detail::File{openat(run_folder, spool_name, O_WRONLY | O_APPEND | O_CLOEXEC),
                           "cannot open the recording"}),
        who_(std::move(who)),
        with_payloads_(with_payloads) {}

  void see(const detail::TraceEvent& event, const detail::Packet* packet) override {
    SpoolEntry entry{event.time, event.number, event.bytes, process_,
                     event.host, event.qp,     event.type};
    std::array<iovec, 1 + SpoolEntry::parts> pieces{{{&entry, sizeof entry}}};
    const auto add = [&](SpoolEntry::Part part, const void* data, std::size_t size) {
      entry.sizes.at(part) = static_cast<std::uint16_t>(size);
      pieces.at(1U + part) = {const_cast<void*>(data), entry.sizes.at(part)};
    };
    if (!std::exchange(introduced_, true)) add(SpoolEntry::who, who_.data(), who_.size());
    add(SpoolEntry::what, event.what.data(), event.what.size());
    add(SpoolEntry::reason, event.reason.data(), event.reason.size());
    if (packet != nullptr) add(SpoolEntry::packet, packet, sizeof *packet);
    if (packet != nullptr && (with_payloads_ || packet->operation == detail::Operation::management))
      add(SpoolEntry::payload, packet->payload.data(), packet->payload.size());
    const long whole = std::accumulate(entry.sizes.begin(), entry.sizes.end(), long{sizeof entry});
    const long written = syscall(SYS_writev, file_.fd(), pieces.data(), pieces.size());
    if (written != whole && on_failure) on_failure(written < 0 ? errno : ENOSPC);
  }

  std::function<void(int code)> on_failure;

 private:
  detail::KeptFile file_;
  std::string who_;
  bool with_payloads_;
  int process_ = getpid();
  bool introduced_ = false;
};

class SpoolReader {
 public:
  explicit SpoolReader(std::istream& file) : file_(file) {}

  /// False at the end, or at damage. What follows holds until the next call, and `event.what` for
  /// ever.
  bool next() {
    SpoolEntry entry;
    file_.read(reinterpret_cast<char*>(&entry), sizeof entry);
    for (std::size_t part = 0; file_ && part < parts_.size(); ++part) {
      parts_.at(part).resize(entry.sizes.at(part));
      file_.read(parts_.at(part).data(), entry.sizes.at(part));
    }
    if (!file_) return false;
    static std::set<std::string> names;
    process = entry.process;
    event = {entry.time,
             entry.host,
             entry.qp,
             entry.type,
             *names.insert(parts_[SpoolEntry::what]).first,
             entry.number,
             entry.bytes,
             parts_[SpoolEntry::reason]};
    packet.reset();
    if (entry.sizes[SpoolEntry::packet] != sizeof(detail::Packet))
      return entry.type != detail::Traced::packet;
    parts_[SpoolEntry::packet].copy(reinterpret_cast<char*>(&packet.emplace()), sizeof *packet);
    packet->payload = std::as_bytes(std::span{parts_[SpoolEntry::payload]});
    return true;
  }

  /// Empty but for a process's first event.
  [[nodiscard]] const std::string& who() const { return parts_[SpoolEntry::who]; }

  int process = 0;
  detail::TraceEvent event;
  std::optional<detail::Packet> packet;

 private:
  std::istream& file_;
  std::array<std::string, SpoolEntry::parts> parts_;
};

}  // namespace verbsim::record
