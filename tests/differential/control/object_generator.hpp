#pragma once

#include <infiniband/verbs.h>
#include <array>
#include <climits>
#include <cstdint>
#include "differential/dice.hpp"

namespace differential {

/// Of each type of object. The last slot is on a second context.
inline constexpr int object_slots = 3;

/// What is done to the `handle` of the object that `spoil` names, for the length of one call.
enum Damage : std::uint8_t { intact, unknown_handle, handle_of_another_type };

/// Where a region starts.
enum Start : std::uint8_t { page_start, within_page, read_only, unmapped, null, top_of_memory };

/// Writes programs that make, change and destroy objects in any order, with sizes at and past the
/// limits, objects of another context and damaged handles.
class ObjectGenerator : Dice {
 public:
  static Program write(std::uint64_t seed) {
    ObjectGenerator generator{seed};
    for (const std::string_view call : {"alloc_pd", "create_channel", "create_cq"}) {
      for (int slot = 0; slot < object_slots; ++slot)
        generator.add(call, {{"slot", slot}, {"entries", 4}, {"channel", -1}});
    }
    for (int left = generator.between(20, 50); left > 0; --left) generator.act();
    return generator.written();
  }

 private:
  explicit ObjectGenerator(std::uint64_t seed) : Dice(seed) {}

  /// Mostly one of the same context.
  int beside(int slot) {
    if (chance(8)) return between(0, object_slots - 1);
    return slot == object_slots - 1 ? slot : between(0, object_slots - 2);
  }
  int or_none(int slot, int percent) { return chance(percent) ? -1 : beside(slot); }
  int size(int limit) { return rarely(between(1, 9), {0, 0, limit + 1, INT_MAX, -1}, 10); }
  int sges(int limit) { return rarely(between(1, 3), {0, limit, limit + 1, INT_MAX, -1}, 10); }

  void act() {
    const int slot = between(0, object_slots - 1);
    const auto using_one = [&] { return chance(50) ? changing() : destroying(); };
    auto [call, arguments] = chance(50) ? making(slot) : using_one();
    arguments.insert(arguments.begin(), {"slot", slot});
    if (chance(15)) {
      arguments.emplace_back("damage", one_of({unknown_handle, handle_of_another_type}));
      arguments.emplace_back("spoil", between(0, 3));
    }
    add(call, std::move(arguments));
  }

  Step making(int slot) {
    switch (between(0, 10)) {
      case 0: return {"alloc_pd", {}};
      case 1: return {"create_channel", {}};
      case 2:
        return {"create_cq",
                {{"entries", size(32767)},
                 {"channel", or_none(slot, 50)},
                 {"vector", rarely(0, {-1, 1, 2, 99}, 10)}}};
      case 3:
      case 4:
        return {"reg_mr",
                {{"pd", beside(slot)},
                 {"start",
                  rarely(within_page, {page_start, read_only, unmapped, null, top_of_memory}, 50)},
                 {"length", rarely(100, {0, 0, 1, 4096, 2 * 4096, INT_MAX, -1}, 50)},
                 {"access", rarely(between(0, 31) | 1,
                                   {0, 2, 4, 8, 16, 32, 64, 128, 256, 1 << 20, 1 << 30}, 30)}}};
      case 5:
        return {"alloc_mw", {{"pd", beside(slot)}, {"type", rarely(between(1, 2), {0, 3}, 15)}}};
      case 6:
        return {"create_srq",
                {{"pd", beside(slot)},
                 {"depth", size(1048576)},
                 {"sges", sges(27)},
                 {"limit", rarely(0, {1, 99}, 20)}}};
      case 7:
        return {"create_ah",
                {{"pd", beside(slot)},
                 {"port", rarely(1, {0, 2}, 10)},
                 {"gid", rarely(1, {9, 255}, 10)},
                 {"local", flag(8)}}};
      default:
        return {"create_qp",
                {{"pd", beside(slot)},
                 {"type", rarely(between(IBV_QPT_RC, IBV_QPT_UD), {0, 1, 5, 7, 8, 9, 99}, 8)},
                 {"send_cq", beside(slot)},
                 {"recv_cq", beside(slot)},
                 {"srq", or_none(slot, 60)},
                 {"sends", size(1048576)},
                 {"receives", size(1048576)},
                 {"send_sges", sges(32)},
                 {"receive_sges", sges(32)},
                 {"inline", rarely(0, {1, 64, 512, 513, -1}, 25)}}};
    }
  }

  Step changing() {
    switch (between(0, 9)) {
      case 0: return {"resize_cq", {{"entries", size(32767)}}};
      case 1: return {"notify", {}};
      case 2:
        return {
            "modify_srq",
            {{"mask", between(0, 4)}, {"depth", size(1048576)}, {"limit", one_of({0, 1, 5, 99})}}};
      case 3: return {"query_srq", {}};
      case 4:
        return {
            "modify_qp",
            {{"state", one_of({IBV_QPS_RESET, IBV_QPS_ERR, IBV_QPS_RTS, IBV_QPS_UNKNOWN, 99})}}};
      case 5: return {"query_qp", {}};
      case 6: return {"attach", {{"unicast", flag(15)}}};
      case 7: return {"detach", {}};
      case 8: return {"rereg_mr", {{"flags", between(0, 8)}}};
      default:
        return {
            "query_port",
            {{"port", one_of({0, 1, 1, 1, 2, 255})}, {"index", one_of({-1, 0, 1, 2, 1023, 1024})}}};
    }
  }

  Step destroying() {
    constexpr auto calls =
        std::to_array<std::string_view>({"dealloc_pd", "destroy_channel", "destroy_cq", "dereg_mr",
                                         "dealloc_mw", "destroy_srq", "destroy_ah", "destroy_qp"});
    return {calls.at(static_cast<std::size_t>(between(0, 7))), {}};
  }
};

}  // namespace differential
