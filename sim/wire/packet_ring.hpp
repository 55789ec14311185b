#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cerrno>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <system_error>
#include <utility>
#include <verbsim/core/detail/file.hpp>
#include <verbsim/core/detail/packet.hpp>
#include <verbsim/core/detail/pages.hpp>
#include "wire/packet_record.hpp"

namespace verbsim::detail::shared {

/// When a reader needs its doorbell rung.
enum class Attention : std::uint32_t { never, for_one_sided, always };  // NOLINT(*-enum-size)

/// Packets from one process to another, in memory that has no name and goes when both do.
/// Positions count bytes from the start of the link, through all of its rings.
///
/// Each record follows a stamp, which is written last and which the reader polls. A stamp is its
/// position under a salt, so that no old payload passes for one.
class PacketRing {
 public:
  /// For the writer. `capacity` is a power of two.
  PacketRing(std::uint64_t capacity, std::uint64_t start)
      : file_(memfd_create("verbsim-link", MFD_CLOEXEC | MFD_ALLOW_SEALING), "memfd_create"),
        capacity_(capacity),
        position_(start),
        seen_(start) {
    if (ftruncate(file_.fd(), static_cast<off_t>(sizeof(Header) + capacity)) != 0 ||
        fcntl(file_.fd(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0) {
      throw_errno("sizing a link");
    }
    map(file_);
    header_->start = start;
    salt_ = header_->salt = make_salt();
  }

  /// For the reader.
  explicit PacketRing(const File& file) {
    capacity_ = static_cast<std::uint64_t>(lseek(file.fd(), 0, SEEK_END)) - sizeof(Header);
    if (capacity_ < line || !std::has_single_bit(capacity_))
      throw std::system_error(EBADMSG, std::generic_category());
    map(file);
    position_ = header_->start & ~(line - 1);
    salt_ = header_->salt;
  }

  PacketRing(const PacketRing&) = delete;
  PacketRing& operator=(const PacketRing&) = delete;
  ~PacketRing() { syscall(SYS_munmap, header_, sizeof(Header) + capacity_); }

  [[nodiscard]] std::uint64_t capacity() const { return capacity_; }
  [[nodiscard]] std::uint64_t position() const { return position_; }

  // The writer's side.

  File take_file() { return std::move(file_); }

  /// False if there is no room.
  bool write(const Packet& packet, Condition condition) {
    const std::uint64_t size = room_for(record_size(packet));
    const std::uint64_t to_end = capacity_ - offset();
    const std::uint64_t skipped = size > to_end ? to_end : 0;
    if (position_ + skipped + size - seen_ > capacity_) {
      seen_ = std::max(seen_, consumed());
      if (position_ + skipped + size - seen_ > capacity_) return false;
    }
    if (skipped != 0) publish(wrap_mark, skipped);
    write_record(packet, condition, slot() + stamp_size);
    publish(0, size);
    const std::byte* next = slot();
    claim(next + line);
    claim(next + 2 * line);
    claim(next + 3 * line);
    return true;
  }

  /// All before this has been acted on, and any answers are on their way. 0 until the reader
  /// starts.
  [[nodiscard]] std::uint64_t consumed() const {
    return header_->consumed.load(std::memory_order_acquire);
  }

  /// The steady time at which the reader is next to act on packets that it has put aside, or 0.
  [[nodiscard]] Duration put_off_until() const { return header_->put_off_until; }

  /// The link goes on in a ring that has already been sent.
  void close() { header_->closed.store(1, std::memory_order_release); }
  /// The link has no ring until it is next used.
  void release() { header_->closed.store(salt_, std::memory_order_release); }

  /// True once for each time that the reader asks. A full fence must follow the last write first.
  bool claim_doorbell(bool one_sided) {
    const Attention wanted = header_->attention.load(std::memory_order_relaxed);
    if (wanted == Attention::never || (wanted == Attention::for_one_sided && !one_sided))
      return false;
    return header_->attention.exchange(Attention::never) != Attention::never;
  }

  // The reader's side. It trusts nothing that it reads.

  void ask(Attention attention) {
    if (header_->attention.load(std::memory_order_relaxed) != attention)
      header_->attention.store(attention);
  }

  void put_off_until(Duration time) { header_->put_off_until = time; }

  [[nodiscard]] bool empty() const { return garbled_ || mark() > wrap_mark; }
  [[nodiscard]] bool garbled() const { return garbled_; }
  [[nodiscard]] bool finished() const {
    return header_->closed.load(std::memory_order_acquire) != 0 && empty();
  }

  [[nodiscard]] bool released() const { return header_->closed == salt_; }

  /// Visits up to `most` of the packets that are there now, and returns how many. `visit` may ask
  /// to hear where a batch of several begins and ends.
  template <class Visit>
  std::size_t read(std::size_t most, Visit visit) {
    constexpr bool hears_of_batches = requires { visit.begin_batch(); };
    if (empty()) return 0;
    std::size_t count = 0;
    // A lap holds all that is there now, however fast the writer is.
    for (const std::uint64_t start = position_;
         count < most && position_ - start < capacity_ && !empty();) {
      // With a backlog, the writer has long left these lines.
      if (count > 1) __builtin_prefetch(slot() + 6 * line);
      if constexpr (hears_of_batches) {
        if (count == 1) visit.begin_batch();
      }
      count += take(visit);
    }
    if constexpr (hears_of_batches) visit.end_batch();
    header_->consumed.store(position_, std::memory_order_release);
    return count;
  }

  static constexpr std::size_t everything = SIZE_MAX;

 private:
  static constexpr std::uint64_t line = 64;
  static constexpr std::uint64_t stamp_size = 8;
  static constexpr std::uint64_t wrap_mark = 1;
  static_assert(stamp_size + sizeof(RecordHeader) == line);

  struct Header {
    alignas(2 * line) std::atomic<std::uint64_t> closed;
    std::uint64_t start;
    std::uint64_t salt;
    alignas(2 * line) std::atomic<std::uint64_t> consumed;
    std::atomic<Duration> put_off_until;
    alignas(2 * line) std::atomic<Attention> attention;
  };

  static std::uint64_t room_for(std::uint64_t record) {
    return round_up(stamp_size + record, line);
  }

  /// Its top bit is set, as no position's is, so fresh memory holds no stamp.
  static std::uint64_t make_salt() {
    const auto ticks = std::chrono::steady_clock::now().time_since_epoch().count();
    return static_cast<std::uint64_t>(ticks) * 0x9e3779b97f4a7c15U | 1ULL << 63U;
  }

  [[nodiscard]] std::uint64_t offset() const { return position_ & (capacity_ - 1); }
  [[nodiscard]] std::byte* slot() const {
    return reinterpret_cast<std::byte*>(header_ + 1) + offset();
  }

  void map(const File& file) {
    header_ = static_cast<Header*>(map_shared(file, sizeof(Header) + capacity_, "mapping a link"));
  }

  [[nodiscard]] std::atomic_ref<std::uint64_t> stamp() const {
    return std::atomic_ref{*reinterpret_cast<std::uint64_t*>(slot())};
  }
  /// 0 before a record, `wrap_mark` before the unused end of a lap, and anything else before
  /// nothing.
  [[nodiscard]] std::uint64_t mark() const { return stamp().load() ^ position_ ^ salt_; }

  /// The fence before the next doorbell would otherwise wait for the reader to give the line up.
  static void claim(const std::byte* address) {
#ifdef __x86_64__
    // The builtin only reads it, unless the build names a recent processor.
    asm("prefetchw (%0)" : : "r"(address));
#else
    __builtin_prefetch(address, 1);
#endif
  }

  void publish(std::uint64_t mark, std::uint64_t size) {
    stamp().store(position_ ^ salt_ ^ mark, std::memory_order_release);
    position_ += size;
  }

  /// Returns how many packets it visited: one or none.
  template <class Visit>
  std::size_t take(Visit& visit) {
    const std::uint64_t to_end = capacity_ - offset();
    if (mark() == wrap_mark) {
      position_ += to_end;
      return 0;
    }
    __builtin_prefetch(slot() + line);
    Condition condition{};
    const std::uint64_t size =
        read_record({slot() + stamp_size, to_end - stamp_size}, packet_, condition);
    garbled_ = size == 0;
    if (garbled_) return 0;
    visit(packet_, condition);
    position_ += room_for(size);
    return 1;
  }

  File file_;
  std::uint64_t capacity_ = 0;
  Header* header_ = nullptr;
  std::uint64_t position_ = 0;
  std::uint64_t seen_ = 0;  // The reader's position, when the writer last looked.
  std::uint64_t salt_ = 0;
  bool garbled_ = false;
  Packet packet_;  // Reused, as clearing a new one for each packet is slow.
};

}  // namespace verbsim::detail::shared
