#pragma once

#include <infiniband/verbs.h>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>
#include "differential/dice.hpp"

namespace differential {

/// Writes a program for two QPs: mostly valid, so that it gets somewhere, with mistakes thrown in.
/// docs/comparisons.md says what it leaves out, and why.
class Generator : Dice {
 public:
  static Program write(std::uint64_t seed) {
    Generator generator{seed};
    generator.set_up();
    for (int left = generator.between(8, 24); left > 0; --left) generator.act();
    generator.add("hold", {});
    return generator.written();
  }

 private:
  static constexpr int all_access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                                    IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;

  explicit Generator(std::uint64_t seed) : Dice(seed) {}

  int flaw() { return rarely(sound, {wrong_key, past_the_end}, 4); }

  void set_up() {
    type_ = one_of({IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD});
    waits_forever_ = type_ == IBV_QPT_RC && chance(25);
    has_windows_ = type_ != IBV_QPT_UD && !waits_forever_ && chance(40);
    mtus_differ_ = chance(8);
    for (int slot = 0; slot < 4; ++slot) {
      // With a CQ for each queue, which completion overruns it does not depend on timing.
      add("create_cq", {{"cq", slot}, {"entries", rarely(64, {1, 2, 3})}});
      register_region(slot);
    }
    if (chance(25)) {
      add("create_srq", {{"depth", between(1, 12)},
                         {"sges", between(0, 3)},
                         {"limit", flag(30, 2)},
                         {"pd", flag(5)}});
    }
    for (int slot = 0; has_windows_ && slot < 2; ++slot) {
      window_types_.at(static_cast<std::size_t>(slot)) = between(1, 2);
      add("alloc_mw", {{"mw", slot}, {"type", window_type(slot)}, {"pd", flag(3)}});
    }
    create_qp(0);
    create_qp(1);
    connect();
  }

  [[nodiscard]] int window_type(int slot) const {
    return window_types_.at(static_cast<std::size_t>(slot));
  }

  /// Slots 0 and 1 are each side's whole buffer, and 2 and 3 are odd ones.
  void register_region(int slot) {
    const bool odd = slot >= 2;
    add("reg_mr", {{"mr", slot},
                   {"length", odd ? rarely(2 * half, {0, 100, half + 300}, 40) : 2 * half},
                   {"access", odd ? between(0, 31) : all_access | IBV_ACCESS_MW_BIND},
                   {"pd", odd ? flag(20) : 0}});
  }

  void create_qp(int slot) {
    add("create_qp", {{"qp", slot},
                      {"type", rarely(type_, {IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD}, 1)},
                      {"sends", rarely(between(4, 16), {0, 1, 2, 1 << 21}, 4)},
                      {"receives", rarely(between(4, 16), {0, 1, 2, 1 << 21}, 4)},
                      {"sges", rarely(3, {0, 1, 32, 33}, 4)},
                      {"inline", rarely(64, {0, 512, 513}, 6)},
                      {"signal_all", flag(25)}});
  }

  void modify(int slot, int state, int mistakes = 1) {
    const int stray = chance(mistakes) ? 1 << between(1, 20) : 0;
    Step::Arguments given{{"qp", slot}, {"state", state}, {"toggle", stray & ~IBV_QP_CUR_STATE}};
    const auto give = [&](Step::Arguments more) {
      given.insert(given.end(), more.begin(), more.end());
    };
    give({{"access", rarely(all_access, {0, IBV_ACCESS_REMOTE_READ, IBV_ACCESS_REMOTE_WRITE})},
          {"qkey", rarely(7, {8}, 3)}});
    if (state == IBV_QPS_INIT)
      give({{"port", rarely(1, {0, 2}, 1)}, {"pkey", rarely(0, {1, 200}, 2)}});
    if (state == IBV_QPS_RTR) {
      give({{"mtu", mtus_differ_ ? between(1, 3) : rarely(mtu_, {6}, 1)},
            {"psn", psn_ + rarely(0, {-1, 1, 100}, 3)},
            {"reads", rarely(4, {0, 1, 3, 200})},
            {"gid", rarely(1, {5}, 1)},
            {"local", flag(1)}});
    }
    if (state == IBV_QPS_RTS) {
      const bool timed = !waits_forever_ || chance(50);
      give({{"psn", psn_},
            {"reads", rarely(4, {waits_forever_ ? 0 : 2, 1, 3, 129})},
            {"timeout", timed ? rarely(11, {32}, 1) : 0},
            {"retries", waits_forever_ ? 7 : 2},
            {"rnr_retries", waits_forever_ ? 7 : one_of({0, 1, 7})}});
    }
    add("modify_qp", std::move(given));
  }

  void connect() {
    mtu_ = between(IBV_MTU_256, IBV_MTU_4096);
    psn_ = one_of({0, 0xfffffd, between(0, 0xffffff)});
    for (const int state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
      for (int slot = 0; slot < 2; ++slot) {
        if (chance(2)) send(slot, false);
        if (chance(3)) receive(slot, false);
        modify(slot, state);
      }
    }
    for (int window = 0; has_windows_ && window < 2; ++window) {
      if (chance(70)) bind(window);
    }
  }

  void act() {
    const int side = between(0, 1);
    switch (const int roll = between(0, 99); roll / 5) {
      case 0:
        modify(0, IBV_QPS_RESET);
        modify(1, IBV_QPS_RESET);
        connect();
        break;
      case 1: change_state(side); break;
      case 2: change_queues(side); break;
      case 3: change_objects(side); break;
      case 4: add("arm", {{"cq", between(0, 3)}, {"solicited", flag(50)}}); break;
      case 5:
      case 6: batch([&](bool more) { receive(side, more); }); break;
      default:
        if (has_windows_ && roll % 3 == 0) {
          change_window(side);
          break;
        }
        if (chance(85)) batch([&](bool more) { receive(1 - side, more); }, 3);
        batch([&](bool more) { send(side, more); });
    }
  }

  template <class Post>
  void batch(Post post, int least = 1) {
    for (int left = least + flag(40, between(1, 3)); left > 0; --left) post(left > 1);
  }

  void change_state(int side) {
    if (chance(50) || waits_forever_) {
      modify(
          side,
          one_of({IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QPS_SQE, IBV_QPS_ERR, IBV_QPS_ERR}),
          20);
      return;
    }
    modify(side, IBV_QPS_SQD, 20);
    if (chance(50)) send(side, false);
    modify(side, IBV_QPS_RTS);
  }

  void change_queues(int side) {
    switch (between(0, 3)) {
      case 0: add("hold", {{"on", flag(70)}}); break;
      case 1:
        add("resize_cq", {{"cq", between(0, 3)}, {"entries", one_of({0, 1, 2, 5, 100, 32768})}});
        break;
      case 2:
        add("modify_srq",
            {{"mask", between(1, 3)}, {"depth", between(0, 20)}, {"limit", between(0, 9)}});
        break;
      default: add(chance(60) ? "attach" : "detach", {{"qp", side}, {"unicast", flag(20)}});
    }
  }

  void change_objects(int side) {
    const int slot = between(0, 3);
    switch (between(0, 7)) {
      case 0: add("destroy_qp", {{"qp", side}}); break;
      case 1: add("destroy_cq", {{"cq", slot}}); break;
      case 2: add("destroy_srq", {}); break;
      case 3: add("dealloc_pd", {{"pd", side}}); break;
      case 4: add("dealloc_mw", {{"mw", side}}); break;
      case 5:
        add("rereg_mr", {{"mr", slot}, {"flags", one_of({IBV_REREG_MR_CHANGE_ACCESS, 64})}});
        break;
      default:
        add("dereg_mr", {{"mr", slot}});
        if (chance(70)) register_region(slot);
    }
  }

  void change_window(int side) {
    const int window = between(0, 1);
    if (chance(30)) {
      add("post_send", {{"qp", side},
                        {"opcode", IBV_WR_LOCAL_INV},
                        {"flags", IBV_SEND_SIGNALED},
                        {"remote", rarely(first_window + window, {side})},
                        {"remote_flaw", flaw()}});
      return;
    }
    bind(window);
  }

  void bind(int window) {
    add("bind", {{"qp", rarely(window, {1 - window}, 10)},
                 {"mw", window},
                 {"mr", rarely(window, {2 + window}, 15)},
                 {"offset", rarely(0, {half + 512, 2 * half}, 20)},
                 {"length", rarely(2 * half, {0, 256, half}, 30)},
                 {"access", rarely(all_access & ~1, {0, 2, 4, 8}, 20)}});
  }

  int length() {
    return one_of({0, 1, 8, between(1, 64), between(1, 64), 256, 257, 1024, between(1, 1100),
                   between(1, 4500)});
  }

  void receive(int side, bool more) {
    add("post_recv", {{"qp", side},
                      {"mr", rarely(side, {2 + side}, 3)},
                      {"offset", half + between(0, 2000)},
                      {"length", chance(90) ? 4600 : length()},
                      {"sges", rarely(1, {0, 2, 2, 2, 4}, 20)},
                      {"flaw", flaw()},
                      {"more", more}});
  }

  int opcode() {
    // Reads across unequal MTUs are left out, since the two ends then disagree on their PSNs.
    const int read = mtus_differ_ ? IBV_WR_SEND : IBV_WR_RDMA_READ;
    const int invalidating = has_windows_ ? IBV_WR_SEND_WITH_INV : IBV_WR_SEND;
    const int any =
        one_of({IBV_WR_SEND, IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM,
                read, read, IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WR_ATOMIC_FETCH_AND_ADD, invalidating});
    if (type_ == IBV_QPT_RC || chance(3)) return any;
    return between(type_ == IBV_QPT_UC ? IBV_WR_RDMA_WRITE : IBV_WR_SEND, IBV_WR_SEND_WITH_IMM);
  }

  void send(int side, bool more) {
    const int code = opcode();
    const bool atomic = code == IBV_WR_ATOMIC_CMP_AND_SWP || code == IBV_WR_ATOMIC_FETCH_AND_ADD;
    const bool reads = code == IBV_WR_RDMA_READ;
    const int bytes = atomic ? rarely(8, {4, 16}) : length();
    const int inlined = atomic || reads ? 0 : flag(bytes <= 64 ? 40 : 2, IBV_SEND_INLINE);
    const int mistake = inlined != 0 ? sound : flaw();
    // Over loopback the first packet's answer would come before a later packet failed.
    const bool fails_midway = mistake != sound && bytes > 256 && type_ == IBV_QPT_RC;
    const int peer = 1 - side;
    const int misalignment = flag(3);
    const int remote = has_windows_ && chance(code == IBV_WR_SEND_WITH_INV ? 95 : 40)
                           ? first_window + peer
                           : rarely(peer, {2 + peer});
    int flags = inlined | flag(75, IBV_SEND_SIGNALED);
    flags |= flag(20, IBV_SEND_SOLICITED);
    flags |= flag(15, IBV_SEND_FENCE);
    add("post_send", {{"qp", side},
                      {"opcode", code},
                      {"flags", flags},
                      {"mr", rarely(side, {2 + side}, 3)},
                      {"offset", (atomic || reads ? half : 0) + between(0, 2000)},
                      {"length", bytes},
                      {"sges", atomic || fails_midway ? 1 : rarely(1, {2, 3, 3, 5}, 25)},
                      {"flaw", mistake},
                      {"remote", remote},
                      {"remote_offset", (reads ? 0 : half) + 8 * between(0, 250) + misalignment},
                      {"remote_flaw", flaw()},
                      {"qkey", rarely(7, {8, -1})},
                      {"foreign_path", flag(2)},
                      {"more", more}});
  }

  int type_ = IBV_QPT_RC;
  bool waits_forever_ = false;
  bool has_windows_ = false;
  bool mtus_differ_ = false;
  std::array<int, 2> window_types_{};
  int mtu_ = IBV_MTU_1024;
  int psn_ = 0;
};

}  // namespace differential
