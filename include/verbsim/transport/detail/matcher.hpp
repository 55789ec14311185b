#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>
#include <verbsim/transport/descriptor_pool.hpp>
#include <verbsim/transport/side_channel.hpp>

namespace verbsim::transport::detail {

/// A posted receive, a message that came before its receive, or the two once they have met.
struct Descriptor {
  struct Links {
    Descriptor* previous = nullptr;
    Descriptor* next = nullptr;
  };

  Tag tag = 0;
  Rank source = 0;
  bool has_receive = false;
  bool has_message = false;
  bool abandoned = false;  // Its receive was cancelled while the message was arriving.
  std::uint64_t size = 0;
  std::uint64_t arrived = 0;
  std::uint64_t posting_order = 0;
  std::span<std::byte> target{};
  std::string stash{};  // A string, because short ones need no allocation.
  std::array<Links, 4> links{};

  [[nodiscard]] bool complete() const { return has_message && arrived == size; }

  /// What does not fit the receive's buffer is left out.
  void append(std::span<const std::byte> piece) {
    if (!has_receive) {
      stash.append(reinterpret_cast<const char*>(piece.data()), piece.size());
    } else if (arrived < target.size()) {
      std::copy_n(piece.begin(), std::min(piece.size(), target.size() - arrived), &target[arrived]);
    }
    arrived += piece.size();
  }
};

/// The posted and unexpected queues. Matching is in order and takes constant time: a receive is in
/// the list of its own pattern, and a message in a list for each shape of pattern in use.
class Matcher {
 public:
  Matcher(FaultPoints& points, std::uint64_t descriptors)
      : pool_(points, "receive-requests", descriptors) {}

  /// If the result `has_message`, an unexpected message has just been consumed.
  Descriptor* post(Rank source, Tag tag, std::span<std::byte> target) {
    const Pattern pattern{source, tag};
    index_by(pattern.shape());
    const auto found = unexpected_.find(pattern);
    Descriptor* descriptor = found != unexpected_.end() ? found->second.first : pool_.acquire();
    descriptor->has_receive = true;
    descriptor->target = target;
    if (descriptor->has_message) {
      for (const std::size_t shape : shapes_)
        unlink(unexpected_, Pattern::fitting(*descriptor, shape), descriptor);
      --unexpected_count_;
      descriptor->arrived = 0;
      descriptor->append(std::as_bytes(std::span{descriptor->stash}));
      std::string{}.swap(descriptor->stash);
      return descriptor;
    }
    descriptor->source = source;
    descriptor->tag = tag;
    descriptor->posting_order = ++postings_;
    link(posted_, pattern, descriptor);
    ++posted_count_;
    ++awaited_[source];
    return descriptor;
  }

  /// A message begins. If the result `has_receive`, it was expected.
  Descriptor* arrive(Rank source, Tag tag, std::uint64_t size) {
    Descriptor* descriptor = oldest_posted(source, tag);
    const bool expected = descriptor != nullptr;
    if (expected) {
      withdraw(descriptor);
    } else {
      descriptor = pool_.acquire();
    }
    descriptor->has_message = true;
    descriptor->source = source;
    descriptor->tag = tag;
    descriptor->size = size;
    if (expected) return descriptor;
    for (const std::size_t shape : shapes_)
      link(unexpected_, Pattern::fitting(*descriptor, shape), descriptor);
    ++unexpected_count_;
    return descriptor;
  }

  void append(Descriptor* descriptor, std::span<const std::byte> piece) {
    descriptor->append(piece);
    if (descriptor->abandoned && descriptor->complete()) pool_.release(descriptor);
  }

  /// The receive's owner is done with it, whether or not it has completed.
  void release(Descriptor* descriptor) {
    if (!descriptor->has_message) withdraw(descriptor);
    if (descriptor->has_message && !descriptor->complete()) {
      descriptor->abandoned = true;
      descriptor->target = {};
    } else {
      pool_.release(descriptor);
    }
  }

  /// Whether a receive is posted for exactly this source, which may be `any_source`.
  [[nodiscard]] bool awaits(Rank source) const { return awaited_.contains(source); }
  [[nodiscard]] std::uint64_t posted() const { return posted_count_; }
  [[nodiscard]] std::uint64_t unexpected() const { return unexpected_count_; }
  [[nodiscard]] const DescriptorPool<Descriptor>& pool() const { return pool_; }

 private:
  struct Pattern {
    Rank source;
    Tag tag;

    bool operator==(const Pattern&) const = default;
    /// Which of its two fields are wildcards.
    [[nodiscard]] std::size_t shape() const {
      return (source == any_source ? 2U : 0U) + (tag == any_tag ? 1U : 0U);
    }
    [[nodiscard]] Pattern widened(std::size_t to_shape) const {
      return {to_shape / 2 != 0 ? any_source : source, to_shape % 2 != 0 ? any_tag : tag};
    }
    static Pattern fitting(const Descriptor& message, std::size_t shape) {
      return Pattern{message.source, message.tag}.widened(shape);
    }
    [[nodiscard]] Descriptor::Links& links_of(Descriptor* descriptor) const {
      return descriptor->links.at(shape());
    }
  };

  static constexpr Pattern anything{any_source, any_tag};

  struct PatternHash {
    std::size_t operator()(const Pattern& pattern) const noexcept {
      return pattern.tag * 0x9e3779b97f4a7c15U + pattern.source;
    }
  };

  struct List {
    Descriptor* first = nullptr;
    Descriptor* last = nullptr;
  };

  using Lists = std::unordered_map<Pattern, List, PatternHash>;

  /// The first receive of a shape sorts the waiting messages by it.
  void index_by(std::size_t shape) {
    if (std::ranges::count(shapes_, shape) != 0) return;
    shapes_.push_back(shape);
    const auto all = unexpected_.find(anything);
    Descriptor* message = all != unexpected_.end() ? all->second.first : nullptr;
    for (; message != nullptr; message = anything.links_of(message).next)
      link(unexpected_, Pattern::fitting(*message, shape), message);
  }

  static void link(Lists& lists, const Pattern& pattern, Descriptor* descriptor) {
    List& list = lists[pattern];
    pattern.links_of(descriptor) = {list.last, nullptr};
    (list.last != nullptr ? pattern.links_of(list.last).next : list.first) = descriptor;
    list.last = descriptor;
  }

  static void unlink(Lists& lists, const Pattern& pattern, Descriptor* descriptor) {
    const auto entry = lists.find(pattern);
    List& list = entry->second;
    const auto [previous, next] = pattern.links_of(descriptor);
    (previous != nullptr ? pattern.links_of(previous).next : list.first) = next;
    (next != nullptr ? pattern.links_of(next).previous : list.last) = previous;
    if (list.first == nullptr) lists.erase(entry);
  }

  [[nodiscard]] Descriptor* oldest_posted(Rank source, Tag tag) const {
    Descriptor* oldest = nullptr;
    for (const std::size_t shape : shapes_) {
      const auto found = posted_.find(Pattern{source, tag}.widened(shape));
      if (found == posted_.end()) continue;
      Descriptor* candidate = found->second.first;
      if (oldest == nullptr || candidate->posting_order < oldest->posting_order) oldest = candidate;
    }
    return oldest;
  }

  void withdraw(Descriptor* receive) {
    unlink(posted_, {receive->source, receive->tag}, receive);
    --posted_count_;
    if (const auto entry = awaited_.find(receive->source); --entry->second == 0)
      awaited_.erase(entry);
  }

  DescriptorPool<Descriptor> pool_;
  std::vector<std::size_t> shapes_{anything.shape()};
  Lists posted_;
  Lists unexpected_;
  std::unordered_map<Rank, std::uint64_t> awaited_;
  std::uint64_t posted_count_ = 0;
  std::uint64_t unexpected_count_ = 0;
  std::uint64_t postings_ = 0;
};

}  // namespace verbsim::transport::detail
