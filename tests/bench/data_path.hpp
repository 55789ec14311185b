// Posting and polling, in one process.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <vector>
#include <verbsim/fabric.hpp>
#include <verbsim/inject.hpp>
#include <verbsim/verbs.hpp>

#include "bench/measuring.hpp"

namespace bench {

using namespace verbsim;

inline constexpr int window = 32;

struct End {
  explicit End(const std::shared_ptr<Backend>& backend) : device(backend) {}

  Device device;
  ProtectionDomain pd{device};
  CompletionQueue cq{device, 4 * window};
  Region<Access::all> memory{pd, MiB};
  QueuePair<Rc> qp{pd, cq, {.capacity = {window, window}}};
};

struct Pair {
  Pair(const std::shared_ptr<Backend>& first, const std::shared_ptr<Backend>& second,
       const Rc::ReadyToSend& sending = {})
      : a(first), b(second) {
    a.qp.connect(b.qp.address(), sending);
    b.qp.connect(a.qp.address(), sending);
  }
  explicit Pair(const Fabric& fabric) : Pair(fabric.process(Host{0}), fabric.process(Host{1})) {}

  End a;
  End b;
};

/// 64 B messages, each posted by itself and completed at both ends.
[[gnu::noinline]] inline void typed_messages(const Pair& pair, std::uint64_t count) {
  const Slice from = pair.a.memory.slice(0, 64);
  const Slice into = pair.b.memory.slice(0, 64);
  std::array<Completion, window> done;
  for (std::uint64_t id = 0; id < count;) {
    for (int i = 0; i < window; ++i, ++id)
      require(pair.b.qp.post(Receive{into, id}) && pair.a.qp.post(Send{from, id}));
    for (const End* end : {&pair.a, &pair.b}) {
      for (std::size_t due = window; due > 0;) {
        const Polled polled = end->cq.poll(done);
        require(!polled.failed);
        for (const Completion& one : polled) require(one.ok());
        due -= polled.size();
      }
    }
  }
}

[[gnu::noinline]] inline void raw_messages(const Pair& pair, std::uint64_t count) {
  ibv_sge from = pair.a.memory.slice(0, 64).native();
  ibv_sge into = pair.b.memory.slice(0, 64).native();
  std::array<ibv_wc, window> done{};
  for (std::uint64_t id = 0; id < count;) {
    for (int i = 0; i < window; ++i, ++id) {
      ibv_recv_wr receive{id, nullptr, &into, 1};
      ibv_recv_wr* bad_receive = nullptr;
      ibv_send_wr send{};
      send.wr_id = id;
      send.sg_list = &from;
      send.num_sge = 1;
      send.opcode = IBV_WR_SEND;
      send.send_flags = IBV_SEND_SIGNALED;
      ibv_send_wr* bad_send = nullptr;
      require(ibv_post_recv(pair.b.qp.native(), &receive, &bad_receive) == 0 &&
              ibv_post_send(pair.a.qp.native(), &send, &bad_send) == 0);
    }
    for (const End* end : {&pair.a, &pair.b}) {
      for (int due = window; due > 0;) {
        const int polled = ibv_poll_cq(end->cq.native(), window, done.data());
        require(polled >= 0);
        for (const ibv_wc& one : std::span{done}.first(static_cast<std::size_t>(polled)))
          require(one.status == IBV_WC_SUCCESS);
        due -= polled;
      }
    }
  }
}

/// Seconds for `count` writes of 1 MiB.
inline double large_writes(std::uint64_t count) {
  const Fabric fabric;
  const Pair pair{fabric};
  std::memset(pair.a.memory.slice().data(), 1, MiB);
  const double seconds = seconds_for([&] {
    for (std::uint64_t i = 0; i < count; ++i) {
      require(pair.a.qp.post(Write{pair.a.memory.slice(), pair.b.memory.remote()}) &&
              pair.a.cq.wait().value().ok());
    }
  });
  require(std::ranges::equal(pair.a.memory.bytes(), pair.b.memory.bytes()));
  return seconds;
}

/// The same with memcpy, between the same sort of buffers.
inline double large_copies(std::uint64_t count) {
  const Fabric fabric;
  const Pair pair{fabric};
  std::memset(pair.a.memory.slice().data(), 1, MiB);
  void* (*const volatile copy)(void*, const void*, std::size_t) = std::memcpy;
  return seconds_for([&] {
    for (std::uint64_t i = 0; i < count; ++i)
      copy(pair.b.memory.slice().data(), pair.a.memory.slice().data(), MiB);
  });
}

/// Real seconds for a send that is retried for a minute of virtual time.
inline double long_timeout() {
  const Fabric fabric;
  Pair pair{
      fabric.process(Host{0}), fabric.process(Host{1}), {.retries = {.timeout = 20, .count = 7}}};
  pair.b.qp.modify(ToError{});
  const double seconds = seconds_for([&] {
    require(pair.a.qp.post(Send{}) && pair.a.cq.wait().value().status() == IBV_WC_RETRY_EXC_ERR);
  });
  require(fabric.now() >= std::chrono::minutes{1});
  return seconds;
}

}  // namespace bench
