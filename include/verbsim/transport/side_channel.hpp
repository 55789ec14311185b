#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <limits>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace verbsim::transport {

/// An endpoint's number, from 0.
using Rank = std::uint32_t;
/// Any number but `any_tag`, by which a receive chooses its message.
using Tag = std::uint64_t;
/// A receive from this matches every rank.
inline constexpr Rank any_source = std::numeric_limits<Rank>::max();
/// A receive with this matches every tag.
inline constexpr Tag any_tag = std::numeric_limits<Tag>::max();

/// What one rank has sent another over a SideChannel.
struct Letter {
  Rank from = 0;                 ///< The sender.
  std::vector<std::byte> bytes;  ///< As they were sent.
};

/// The reliable, ordered route beside RDMA over which ranks set up connections, as real jobs do
/// over TCP or their launcher. Implement it to use Endpoint across processes.
class SideChannel {
 public:
  /// For a derived class.
  SideChannel() = default;
  SideChannel(const SideChannel&) = delete;
  SideChannel& operator=(const SideChannel&) = delete;
  virtual ~SideChannel() = default;

  /// This end's rank.
  [[nodiscard]] virtual Rank rank() const = 0;
  /// How many ranks there are.
  [[nodiscard]] virtual Rank size() const = 0;
  /// A letter to a rank that has gone is lost, in silence.
  virtual void send(Rank to, std::span<const std::byte> bytes) = 0;
  /// The next letter, if one has arrived. It must not block.
  virtual std::optional<Letter> receive() = 0;
  /// On the simulator a waiting rank sleeps, so call `wake` (unless empty) when a letter arrives.
  virtual void on_arrival(std::function<void()> /*wake*/) {}  // NOLINT(performance-*)
};

/// Side channels among ranks in one process, on any threads.
class LocalSideChannels {
 public:
  /// For the ranks from 0 to `size` - 1.
  explicit LocalSideChannels(Rank size) {
    for (Rank rank = 0; rank < size; ++rank) mailboxes_.emplace_back(*this, rank);
  }

  /// That rank's end, which lives as long as this does. Throws std::out_of_range.
  SideChannel& operator[](Rank rank) { return mailboxes_.at(rank); }

 private:
  class Mailbox final : public SideChannel {
   public:
    Mailbox(LocalSideChannels& group, Rank rank) : group_(group), rank_(rank) {}

    [[nodiscard]] Rank rank() const override { return rank_; }
    [[nodiscard]] Rank size() const override { return static_cast<Rank>(group_.mailboxes_.size()); }

    void send(Rank to, std::span<const std::byte> bytes) override {
      const std::scoped_lock lock{group_.mutex_};
      Mailbox& target = group_.mailboxes_.at(to);
      target.letters_.push_back({rank_, {bytes.begin(), bytes.end()}});
      if (target.wake_) target.wake_();
    }

    std::optional<Letter> receive() override {
      const std::scoped_lock lock{group_.mutex_};
      if (letters_.empty()) return std::nullopt;
      Letter letter = std::move(letters_.front());
      letters_.pop_front();
      return letter;
    }

    void on_arrival(std::function<void()> wake) override {
      const std::scoped_lock lock{group_.mutex_};
      wake_ = std::move(wake);
    }

   private:
    LocalSideChannels& group_;
    Rank rank_;
    std::deque<Letter> letters_;
    std::function<void()> wake_;
  };

  std::mutex mutex_;
  std::deque<Mailbox> mailboxes_;
};

}  // namespace verbsim::transport
