#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <optional>
#include <span>
#include <string_view>
#include <vector>
#include <verbsim/profile.hpp>
#include <verbsim/testing.hpp>

namespace support {

using namespace std::chrono_literals;
using namespace verbsim;
using namespace verbsim::testing;

inline std::vector<std::byte> pattern(std::size_t size, unsigned salt = 1) {
  std::vector<std::byte> bytes(size);
  for (std::size_t i = 0; i < size; ++i)
    bytes[i] = static_cast<std::byte>((i * 7 + i / 251 + salt) % 255 + 1);
  return bytes;
}

inline Slice filled(Slice slice, unsigned salt = 1) {
  std::ranges::copy(pattern(slice.size(), salt), slice.data());
  return slice;
}

inline bool holds_pattern(Slice slice, unsigned salt = 1) {
  return std::ranges::equal(slice.bytes(), pattern(slice.size(), salt));
}

inline bool untouched(Slice slice) {
  return std::ranges::all_of(slice.bytes(), [](std::byte byte) { return byte == std::byte{0}; });
}

inline Slice with_bad_key(Slice slice) {
  ibv_sge sge = slice.native();
  sge.lkey ^= 0x550000;
  return Slice{sge};
}

inline bool mentions(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

/// Whether the trace gives this reason for something.
inline boost::test_tools::assertion_result gives_reason(const Testbed& testbed,
                                                        std::string_view part) {
  return std::ranges::any_of(testbed.trace().reasons(),
                             [&](const std::string& line) { return mentions(line, part); });
}

/// The Error that `call` must throw.
template <class Call>
Error error_from(Call call) {
  try {
    call();
  } catch (const Error& error) {
    return error;
  }
  throw std::logic_error("the call was expected to throw");
}

template <class T>
T must(std::optional<T> value) {
  if (!value) throw std::logic_error("a value was expected");
  return std::move(*value);
}

inline std::uint64_t seed_count() {
  std::uint64_t count = 300;
  detail::read_variable("VERBSIM_TEST_SEEDS",
                        [&](std::string_view text) { count = detail::parse_count(text, 1); });
  return count;
}

/// Hosts whose adapter is whatever the environment names.
struct AnyAdapter : TwoHosts {
  AnyAdapter() {
    const Device device = open(host(0));
    const Profile* known = device.backend().profile(device.native());
    if (known == nullptr)
      throw std::runtime_error("these tests need an adapter that has a profile");
    model = *known;
  }

  Profile model;
};

/// Simulated ConnectX-5 hosts, whatever the environment says.
struct Simulated : Fixture {
  explicit Simulated(std::string_view profile = "connectx-5")
      : Fixture({.profile = profile_named(profile)}) {}
};

/// Skips a test where the adapter lacks a feature.
inline boost::unit_test::precondition needs(bool (*feature)(const Profile&), const char* what) {
  return boost::unit_test::precondition{[feature, what](boost::unit_test::test_unit_id) {
    const auto profile = options_from_environment().profile;
    boost::test_tools::assertion_result present{!profile || feature(*profile)};
    present.message() << "the adapter has no " << what;
    return present;
  }};
}

inline auto needs_uc() {
  return needs([](const Profile& p) -> bool { return p.has_uc; }, "UC");
}
inline auto needs_ud() {
  return needs([](const Profile& p) -> bool { return p.has_ud; }, "UD");
}
inline auto needs_srq() {
  return needs([](const Profile& p) { return p.max_srq > 0; }, "SRQ");
}
inline auto needs_atomics() {
  return needs([](const Profile& p) -> bool { return p.atomics != IBV_ATOMIC_NONE; }, "atomics");
}
inline auto needs_send_with_immediate() {
  return needs(detail::has_send_with_immediate, "SEND_WITH_IMM");
}
inline auto needs_windows() { return needs(detail::has_windows, "memory windows"); }
inline auto needs_type_2_windows() { return needs(detail::has_type_2_windows, "type 2 windows"); }
inline auto needs_inline() {
  return needs([](const Profile& p) { return p.max_inline > 0; }, "inline data");
}

}  // namespace support
