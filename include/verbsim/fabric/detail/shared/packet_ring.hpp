#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>
#include <verbsim/core/detail/file.hpp>
#include <verbsim/core/detail/packet.hpp>
#include <verbsim/profile/detail/queue_layout.hpp>

namespace verbsim::detail::shared {

/// What became of a packet on its way.
enum class Condition : std::uint8_t {
  intact,
  corrupted,
  lost,  // To a rule. Only its header travels, so that whoever waits for it need not wait long.
};

/// When a reader needs its doorbell rung.
enum class Attention : std::uint32_t { never, for_one_sided, always };  // NOLINT(*-enum-size)

/// Packets from one process to another, in memory that has no name and goes when both do.
/// Positions count bytes from the start of the link, through all of its rings.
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
    header_->written.store(start, std::memory_order_release);
  }

  /// For the reader.
  explicit PacketRing(const File& file) {
    capacity_ = static_cast<std::uint64_t>(lseek(file.fd(), 0, SEEK_END)) - sizeof(Header);
    map(file);
    position_ = seen_ = header_->start;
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
    const std::uint64_t size = room_for(packet.payload.size());
    const std::uint64_t to_end = capacity_ - offset();
    const std::uint64_t skipped = size > to_end ? to_end : 0;
    if (position_ + skipped + size - seen_ > capacity_) {
      seen_ = std::max(seen_, consumed());
      if (position_ + skipped + size - seen_ > capacity_) return false;
    }
    if (skipped != 0) {
      std::memcpy(slot(), &wrap_mark, sizeof wrap_mark);
      position_ += skipped;
    }
    const Record record{static_cast<std::uint32_t>(packet.payload.size()), condition, packet};
    std::memcpy(slot(), &record, sizeof record);
    std::copy_n(packet.payload.data(), packet.payload.size(), slot() + sizeof record);
    position_ += size;
    header_->written.store(position_, std::memory_order_release);
    return true;
  }

  /// All before this has been acted on, and any answers are on their way. 0 until the reader
  /// starts.
  [[nodiscard]] std::uint64_t consumed() const {
    return header_->consumed.load(std::memory_order_acquire);
  }

  /// The link goes on in a ring that has already been sent.
  void close() { header_->closed.store(1, std::memory_order_release); }

  /// True once for each time that the reader asks.
  bool claim_doorbell(bool one_sided) {
    std::atomic_thread_fence(std::memory_order_seq_cst);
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

  [[nodiscard]] bool empty() const { return header_->written.load() == position_; }
  [[nodiscard]] bool finished() const {
    return header_->closed.load(std::memory_order_acquire) != 0 && empty();
  }

  /// Visits up to `most` of the packets that are there now, and returns how many.
  template <class Visit>
  std::size_t read(std::size_t most, Visit visit) {
    if (position_ == seen_ || most == everything)
      seen_ = header_->written.load(std::memory_order_acquire);
    if (position_ == seen_) return 0;
    std::size_t count = 0;
    for (Record record; count < most && next(record); ++count) {
      visit(record.packet, record.condition);
      position_ += room_for(record.length);
    }
    header_->consumed.store(position_, std::memory_order_release);
    return count;
  }

  static constexpr std::size_t everything = SIZE_MAX;

 private:
  static constexpr std::uint64_t line = 64;
  static constexpr std::uint32_t wrap_mark = UINT32_MAX;

  struct Header {
    alignas(2 * line) std::atomic<std::uint64_t> written;
    std::atomic<std::uint32_t> closed;
    std::uint64_t start;
    alignas(2 * line) std::atomic<std::uint64_t> consumed;
    alignas(2 * line) std::atomic<Attention> attention;
  };

  struct Record {
    std::uint32_t length = 0;
    Condition condition = Condition::intact;
    Packet packet{};
  };

  static std::uint64_t room_for(std::uint64_t payload) {
    return round_up(sizeof(Record) + payload, line);
  }
  [[nodiscard]] std::uint64_t offset() const { return position_ & (capacity_ - 1) & ~(line - 1); }
  [[nodiscard]] std::byte* slot() const {
    return reinterpret_cast<std::byte*>(header_ + 1) + offset();
  }

  void map(const File& file) {
    header_ = static_cast<Header*>(map_shared(file, sizeof(Header) + capacity_, "mapping a link"));
  }

  /// Garbage ends the batch, and counts as loss.
  bool next(Record& record) {
    if (position_ == seen_) return false;
    std::memcpy(&record.length, slot(), sizeof record.length);
    if (record.length == wrap_mark) position_ += capacity_ - offset();
    const std::uint64_t available = std::min(seen_ - position_, capacity_ - offset());
    if (seen_ - position_ <= capacity_ && available >= sizeof record) {
      std::memcpy(&record, slot(), sizeof record);
      record.packet.payload = {slot() + sizeof record, record.length};
      if (room_for(record.length) <= available && record.packet.operation <= Operation::management)
        return true;
    }
    position_ = seen_;
    return false;
  }

  File file_;
  std::uint64_t capacity_ = 0;
  Header* header_ = nullptr;
  std::uint64_t position_ = 0;
  std::uint64_t seen_ = 0;  // The other side's position, when last looked at.
};

}  // namespace verbsim::detail::shared
