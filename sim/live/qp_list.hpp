// The QPs of one process, in a file beside its slot, for `verbsim ctl status` and `rdma res`.
#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <system_error>
#include <unordered_map>
#include <vector>
#include <verbsim/device/wire.hpp>
#include "live/slots.hpp"

namespace verbsim::live {

using detail::sim::QpListing;

class QpList {
 public:
  QpList(const Journal& journal, SlotId owner) : journal_(journal), owner_(owner) {}

  /// A QP for which /dev/shm has no room works all the same, and is only left out.
  void put(const QpListing& qp) {
    const auto [entry, is_new] = places_.try_emplace(qp.number, places_.size());
    if (is_new && !vacant_.empty()) {
      entry->second = vacant_.back();
      vacant_.pop_back();
    }
    write(entry->second, qp);
  }

  void remove(std::uint32_t number) {
    const auto entry = places_.extract(number);
    if (!entry.empty()) write(vacant_.emplace_back(entry.mapped()), {});
  }

 private:
  void write(std::size_t place, const QpListing& qp) {
    const std::size_t end = (place + 1) * sizeof qp;
    if (end <= mapping_.size() || grow(std::max<std::size_t>(2 * end, 4 * KiB)))
      *mapping_.as<QpListing>(place * sizeof qp) = qp;
  }

  bool grow(std::size_t size) {
    try {
      const detail::File file =
          open_shared(journal_.folder(), owner_.file_of_qps(), O_RDWR | O_CREAT);
      reserve(file, 0, size);
      mapping_ = {file, 0, size};
      return true;
    } catch (const std::system_error&) {
      return false;
    }
  }

  const Journal& journal_;
  SlotId owner_;
  Mapping mapping_;
  std::unordered_map<std::uint32_t, std::size_t> places_;
  std::vector<std::size_t> vacant_;
};

/// In order of their numbers.
inline std::vector<QpListing> qps_of(const Journal& journal, SlotId owner) {
  const detail::File file{
      openat(journal.folder(), owner.file_of_qps().c_str(), O_RDONLY | O_CLOEXEC)};
  std::vector<QpListing> qps(size_of(file) / sizeof(QpListing));
  if (pread(file.fd(), qps.data(), qps.size() * sizeof(QpListing), 0) < 0) return {};
  std::erase_if(qps, [](const QpListing& qp) {
    return qp.number == 0 || qp.state > IBV_QPS_ERR ||
           (qp.type > IBV_QPT_XRC_RECV && qp.type != IBV_QPT_DRIVER);
  });
  std::ranges::sort(qps, {}, &QpListing::number);
  return qps;
}

}  // namespace verbsim::live
