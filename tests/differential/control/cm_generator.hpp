#pragma once

#include <rdma/rdma_cma.h>
#include <array>
#include <cstddef>
#include <cstdint>
#include "differential/dice.hpp"

namespace differential {

/// Slots 0 and 1 are meant for listeners, and the next three for clients. The rest take requests.
inline constexpr int first_client = 2;
inline constexpr int first_passive = 5;
inline constexpr int id_slots = 8;

enum Place : std::uint8_t { own_address, any_address, any_ipv6, unrouted, any_gid, own_gid };

/// Writes the calls of a server and its clients. It starts from whole connections, and then leaves
/// calls out and puts others in, so that each call meets each state.
class CmGenerator : Dice {
 public:
  static Program write(std::uint64_t seed) {
    CmGenerator generator{seed};
    generator.serve(0);
    if (generator.chance(25)) generator.serve(1);
    const int clients = generator.one_of({1, 1, 2, 2, 3});
    for (int client = 0; client < clients; ++client) generator.connect(client);
    for (int left = generator.between(0, 6); left > 0; --left) generator.stray();
    return generator.written();
  }

 private:
  explicit CmGenerator(std::uint64_t seed)
      : Dice(seed),
        space_(rarely(RDMA_PS_TCP,
                      {RDMA_PS_UDP, RDMA_PS_UDP, RDMA_PS_IB, RDMA_PS_IB, RDMA_PS_IPOIB}, 40)),
        mistakes_(one_of({0, 4, 10, 20})) {}

  /// With `unread`, the events stay in their channels until a later step.
  void step(std::string_view call, int id, Step::Arguments arguments = {}) {
    focus_ = id;
    if (chance(mistakes_)) stray();
    if (chance(mistakes_ / 4)) return;
    arguments.insert(arguments.begin(), {"id", id});
    arguments.emplace_back("unread", flag(mistakes_));
    add(call, std::move(arguments));
  }

  int own_type() {
    if (space_ == RDMA_PS_IB) return rarely(type_, {IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD}, 10);
    return 0;
  }

  void serve(int id) {
    if (const int type = own_type(); type != 0 && chance(80)) {
      step("create_ep", id, {{"type", type}, {"passive", 1}, {"port", id}});
    } else {
      step("create_id", id, {{"space", space_}});
      if (chance(25)) set_option(id);
      step("bind", id, {{"at", place()}, {"port", rarely(id, {0}, 30)}});
    }
    step("listen", id, {{"backlog", one_of({0, 1, 8})}});
  }

  void connect(int client) {
    const int active = first_client + client;
    const int passive = first_passive + client;
    const int port = rarely(0, {1, 2}, 10);
    if (const int type = own_type(); type != 0 && chance(80)) {
      step("create_ep", active, {{"type", type}, {"port", port}});
    } else {
      step("create_id", active, {{"space", rarely(space_, {RDMA_PS_TCP, RDMA_PS_UDP})}});
      if (chance(15)) step("bind", active, {{"at", place()}, {"port", one_of({-1, 3})}});
      step("resolve_addr", active, {{"to", destination()}, {"port", port}, {"from", flag(20)}});
      if (chance(40)) set_option(active);
      step("resolve_route", active, {{"timeout", rarely(2000, {0}, 2)}});
    }
    if (chance(20)) set_option(active);
    const bool has_qp = prepare(active);
    step("connect", active, parameters());
    if (chance(15)) {
      step(chance(50) ? "reject" : "destroy_id", chance(50) ? passive : active, refusal());
    }
    if (chance(20)) set_option(passive);
    prepare(passive);
    step("accept", passive, parameters());
    if (!has_qp) {
      step("init_qp_attr", active, {{"state", between(IBV_QPS_INIT, IBV_QPS_RTS)}});
      step("establish", active);
    }
    step("init_qp_attr", passive, {{"state", between(IBV_QPS_INIT, IBV_QPS_RTS)}});
    for (int left = between(0, 3); left > 0; --left)
      step(chance(75) ? "disconnect" : "destroy_id", chance(50) ? active : passive);
  }

  bool prepare(int id) {
    const bool has_qp = chance(60);
    if (has_qp) step("create_qp", id);
    if (!has_qp && chance(30)) step("set_ece", id, {{"vendor", between(0, 2)}, {"options", id}});
    return has_qp;
  }

  int place() { return rarely(own_address, {any_address, any_address, any_ipv6, unrouted}, 45); }
  int destination() { return rarely(own_address, {unrouted}, 4); }

  Step::Arguments parameters() {
    const auto depth = [this] { return rarely(between(0, 4), {16, 128, 129, 255}, 15); };
    return {{"none", flag(6)},
            {"data", rarely(between(0, 40), {56, 57, 136, 137, 180, 181, 196, 197, 255}, 15)},
            {"responder_resources", depth()},
            {"initiator_depth", depth()},
            {"flow_control", between(0, 2)},
            {"retry", one_of({0, 3, 7, 9})},
            {"rnr_retry", one_of({0, 2, 7, 200})},
            {"srq", rarely(0, {1, 2}, 20)},
            {"qp", rarely(focus_, {0, 0x1000001}, 30)}};
  }

  Step::Arguments refusal() {
    return {{"data", rarely(between(0, 20), {136, 137, 148, 149}, 25)}, {"ece", flag(20)}};
  }

  Step::Arguments option() {
    const int name =
        one_of({RDMA_OPTION_ID_TOS, RDMA_OPTION_ID_TOS, RDMA_OPTION_ID_ACK_TIMEOUT,
                RDMA_OPTION_ID_ACK_TIMEOUT, RDMA_OPTION_ID_REUSEADDR, RDMA_OPTION_ID_AFONLY, 9});
    const bool is_flag = name == RDMA_OPTION_ID_REUSEADDR || name == RDMA_OPTION_ID_AFONLY;
    return {{"level", rarely(RDMA_OPTION_ID, {RDMA_OPTION_IB, 5})},
            {"name", name},
            {"value", is_flag ? flag(70) : one_of({0, 1, 12, 14, 15, 16, 17, 20, 31})},
            {"size", rarely(is_flag ? 4 : 1, {1, 2, 4})}};
  }
  void set_option(int id) { step("set_option", id, option()); }

  /// Any call, most often on an id that is in the middle of something.
  void stray() {
    const int partner = focus_ >= first_passive ? focus_ - 3 : focus_ + 3;
    const int id = one_of({focus_, focus_, partner, between(0, id_slots - 1)});
    auto [call, arguments] = any_call();
    arguments.insert(arguments.begin(), {"id", id});
    arguments.emplace_back("unread", flag(20));
    add(call, std::move(arguments));
  }

  Step any_call() {
    switch (between(0, 19)) {
      case 0: return {"bind", {{"at", between(own_address, own_gid)}, {"port", between(-1, 1)}}};
      case 1: return {"listen", {{"backlog", between(0, 2)}}};
      case 2: return {"resolve_addr", {{"to", destination()}, {"port", between(0, 1)}}};
      case 3: return {"resolve_route", {{"timeout", 2000}}};
      case 4: return {"connect", parameters()};
      case 5:
      case 6: return {"accept", parameters()};
      case 7:
      case 8: return {"reject", refusal()};
      case 9: return {"establish", {}};
      case 10: return {"notify", {{"event", rarely(IBV_EVENT_COMM_EST, {IBV_EVENT_QP_FATAL}, 20)}}};
      case 11: return {"disconnect", {}};
      case 12: return {"create_qp", {}};
      case 13: return {"destroy_qp", {}};
      case 14: return {"fail_qp", {}};
      case 15: return {"init_qp_attr", {{"state", between(IBV_QPS_RESET, IBV_QPS_UNKNOWN)}}};
      case 16: return {"set_option", option()};
      case 17: return {"migrate", {}};
      case 18: return {"get_ece", {}};
      default: return {"destroy_id", {}};
    }
  }

  int space_;
  int mistakes_;
  int type_ = one_of({IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD});
  int focus_ = 0;
};

}  // namespace differential
