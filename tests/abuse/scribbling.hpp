// One process damages its packets, and all else that it shares, before another reads them.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <fstream>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "abuse/common.hpp"

namespace abuse {

struct Meeting {
  std::atomic<std::uint32_t> caller;  // A QP that the victim is to connect to, or 0.
  std::atomic<std::uint32_t> answer;
  RemoteSlice region;
  std::atomic<bool> over;
};

/// Registers the middle third of its memory, and watches the rest.
inline void be_the_victim(Meeting& meeting) {
  constexpr std::size_t third = 64 * KiB;
  constexpr std::byte untouched{0xa5};
  std::vector<std::byte> memory(3 * third, untouched);
  const Device device;
  const ProtectionDomain pd{device};
  const CompletionQueue cq{device, 256};
  const Region<Access::all> region{pd, std::span{memory}.subspan(third, third)};
  meeting.region = region.remote();
  std::optional<QueuePair<Rc>> qp;
  std::array<Completion, 16> batch;
  while (!meeting.over) {
    static_cast<void>(cq.poll(batch));
    const std::uint32_t caller = meeting.caller.exchange(0);
    if (caller == 0) continue;
    connect_by_number(qp.emplace(pd, cq, QpOptions{.first_psn = 0}), caller);
    require(bool{qp->post(Receive{region.slice(third - 8 * KiB, 8 * KiB)})},
            "a receive was refused");
    meeting.answer = qp->number();
  }
  const auto is_untouched = [&](std::size_t part) {
    return std::ranges::count(std::span{memory}.subspan(part * third, third), untouched) == third;
  };
  require(!is_untouched(1), "no packet ever landed");
  require(is_untouched(0) && is_untouched(2), "memory outside the region was written");
}

/// This process's writable shared mappings of that name.
inline std::vector<std::span<unsigned char>> shared_mappings(std::string_view name) {
  std::vector<std::span<unsigned char>> found;
  std::ifstream maps{"/proc/self/maps"};
  for (std::string line; std::getline(maps, line);) {
    if (line.find(" rw-s ") == std::string::npos || line.find(name) == std::string::npos) continue;
    const std::uint64_t start = std::stoull(line, nullptr, 16);
    const std::uint64_t end = std::stoull(line.substr(line.find('-') + 1), nullptr, 16);
    found.emplace_back(reinterpret_cast<unsigned char*>(start), end - start);  // NOLINT(*-to-ptr)
  }
  return found;
}

/// Changes a few of the bytes that `post` puts in the rings. Its payloads are zeros, as a new ring
/// is, so these are nearly all in headers.
template <class Post>
void damage(std::mt19937_64& random, Post post) {
  const auto rings = shared_mappings("verbsim-link");
  std::vector<std::vector<unsigned char>> before;
  before.reserve(rings.size());
  for (const auto ring : rings) before.emplace_back(ring.begin(), ring.end());
  post();
  // A ring may have given way to another meanwhile.
  for (const auto ring : shared_mappings("verbsim-link")) {
    const auto old = std::ranges::find(rings, ring.data(), &std::span<unsigned char>::data);
    if (old == rings.end() || old->size() != ring.size()) continue;
    const std::vector<unsigned char>& was =
        before.at(static_cast<std::size_t>(old - rings.begin()));
    for (std::size_t at = 0; at + 8 < ring.size(); ++at) {
      if (ring[at] != was[at] && random() % 48 == 0)
        ring[at + random() % 4] ^= static_cast<unsigned char>(1U << random() % 8);
    }
  }
}

/// A link that is damaged may never work again, so each scribbler has only a few turns.
inline void scribble(Meeting& meeting, pid_t victim, std::uint64_t seed) {
  // A sanitizer would report the crash that it may have.
  std::signal(SIGSEGV, [](int) { raise(SIGKILL); });
  std::mt19937_64 random{seed};
  const Device device;
  const ProtectionDomain pd{device};
  const CompletionQueue cq{device, 256};
  const Region<> zeros{pd, 16 * KiB};
  for (int turn = 0; turn < 4; ++turn) {
    QueuePair<Rc> qp{pd, cq, {.first_psn = 0}};
    meeting.caller = qp.number();
    await("the victim hangs, or has died", [&] { return meeting.answer != 0; });
    connect_by_number(qp, meeting.answer.exchange(0));
    const RemoteSlice& whole = meeting.region;
    const Slice some = zeros.slice(0, 1 + random() % (8 * KiB));
    const RemoteSlice edge = whole.slice(random() % 2 * (whole.size - some.size()), some.size());
    require(bool{qp.post(Write{some, edge})}, "a write was refused");
    static_cast<void>(cq.wait(5ms));
    ::kill(victim, SIGSTOP);
    damage(random, [&] {
      static_cast<void>(
          qp.post(Write{some, edge}, Send{some},
                  FetchAdd{whole.slice(whole.size - 8, 8), 1, zeros.slice(8 * KiB, 8)},
                  Read{edge, zeros.slice(8 * KiB, some.size())}));
    });
    ::kill(victim, SIGCONT);
    static_cast<void>(cq.wait(5ms));
  }
  // The links come last, since it may crash there.
  for (const char* name : {"/dev/shm/verbsim-", "verbsim-link"}) {
    for (const auto mapping : shared_mappings(name))
      std::ranges::generate(mapping, [&] { return static_cast<unsigned char>(random()); });
  }
}

inline void scribble_on_a_victim(std::uint64_t rounds) {
  auto& meeting = make_shared_between_processes<Meeting>();
  const pid_t victim = in_a_child([&] { be_the_victim(meeting); });
  for (std::uint64_t seed = 0; seed < rounds; ++seed) {
    const int status = status_of(in_a_child([&] { scribble(meeting, victim, seed); }));
    // It may crash on a ring that its own adapter has just given up.
    require(status == 0 || status == SIGKILL, "a scribbler failed");
    ::kill(victim, SIGCONT);
  }
  meeting.over = true;
  require(status_of(victim) == 0, "the victim ended badly");
  fmt::print("{} scribblers wrote nothing outside the region\n", rounds);
}

}  // namespace abuse
