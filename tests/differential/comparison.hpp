#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>
#include <verbsim/fabric/fabric.hpp>
#include <verbsim/verbs/system_backend.hpp>
#include "differential/interpreter.hpp"
#include "differential/observer.hpp"
#include "differential/races.hpp"
#include "differential/transcript.hpp"

namespace differential {

/// Runs programs on a profile and on a reference, and shrinks those on which the two disagree.
class Comparison {
 public:
  enum class Verdict : std::uint8_t { same, same_with_patience, different };

  /// The reference is the real device of that name, or else another profile.
  Comparison(const verbsim::Profile& profile, std::string device, const verbsim::Profile* reference)
      : profile_(profile), device_(std::move(device)), reference_(reference) {}

  /// The program as far as its first race.
  [[nodiscard]] Program comparable(Program program) const {
    Pauses unused;
    program.resize(simulate(profile_, program, unused).size());
    return program;
  }

  /// A real device has no way to say that it has finished. So it first gets as long as the
  /// simulator's timers suggest, and if they then disagree, a long time after every step.
  [[nodiscard]] Verdict judge(const Program& program, int patient_tries = 3) const {
    Pauses pauses;
    const Transcript expected = simulate(profile_, program, pauses);
    if (on_reference(program, pauses, &expected) == expected) return Verdict::same;
    for (int tries = 0; reference_ == nullptr && tries < patient_tries; ++tries) {
      if (on_reference(program, patient_pauses(program), &expected) == expected)
        return Verdict::same_with_patience;
    }
    return Verdict::different;
  }

  [[nodiscard]] Program shrink(Program program) const {
    return differential::shrink(std::move(program), [this](const Program& shorter) {
      return judge(shorter, 1) == Verdict::different;
    });
  }

  /// The steps up to the first disagreement, with what each gave.
  [[nodiscard]] std::string account(const Program& program) const {
    Pauses unused;
    const Transcript expected = simulate(profile_, program, unused);
    return differential::account(program, expected,
                                 on_reference(program, patient_pauses(program), &expected));
  }

 private:
  using Pauses = std::vector<verbsim::Duration>;
  /// Longer than any retry budget that a program sets, short of for ever.
  static constexpr std::chrono::milliseconds timers{70};

  static Pauses patient_pauses(const Program& program) {
    Pauses pauses;
    for (const Step& step : program) {
      pauses.emplace_back(step.call.starts_with("create") || step["more"] != 0 ? 0 * timers
                                                                               : 2 * timers);
    }
    return pauses;
  }

  template <class Settle>
  static Transcript run(verbsim::Backend& backend, std::string_view device, const Program& program,
                        Settle settle, const Transcript* expected) {
    Objects objects{backend, device};
    Interpreter interpreter{objects};
    Transcript transcript;
    for (const Step& step : program) {
      if (expected != nullptr && transcript.size() == expected->size()) break;
      const std::string outcome = interpreter.run(step);
      if (!settle(objects, transcript.size())) break;
      transcript.push_back(outcome + observe(objects));
      if (expected != nullptr && transcript.back() != expected->at(transcript.size() - 1)) break;
    }
    return transcript;
  }

  static Transcript simulate(const verbsim::Profile& profile, const Program& program,
                             Pauses& pauses, const Transcript* expected = nullptr) {
    using namespace std::chrono_literals;
    const verbsim::Fabric fabric{{.hosts = {profile}}};
    const auto backend = fabric.process(verbsim::Host{});
    std::uint64_t packets = 0;
    const auto settle = [&](const Objects& objects, std::size_t /*step*/) {
      const auto races_within = [&](verbsim::Duration span, int looks, bool quiet) {
        for (; looks > 0 && !has_race(profile, objects, quiet); --looks) backend->sleep_for(span);
        return looks > 0 && expected == nullptr;
      };
      if (expected == nullptr && meets_a_mismatched_peer(objects)) return false;
      const std::uint64_t before = std::exchange(packets, fabric.trace().packets());
      if (races_within(1us, before != packets ? 30 : 1, false)) return false;
      const std::uint64_t early = fabric.trace().digest();
      backend->sleep_for(100us);
      if (races_within(2ms, 2, true)) return false;
      backend->sleep_for(timers);
      packets = fabric.trace().packets();
      pauses.push_back(fabric.trace().digest() != early
                           ? verbsim::Duration{timers}
                           : verbsim::Duration{before != packets ? 1ms : 0ms});
      return true;
    };
    return run(*backend, profile.device_name, program, settle, expected);
  }

  [[nodiscard]] Transcript on_reference(const Program& program, Pauses pauses,
                                        const Transcript* expected) const {
    if (reference_ != nullptr) return simulate(*reference_, program, pauses, expected);
    return run(
        *system_, device_, program,
        [&](const Objects& /*objects*/, std::size_t step) {
          std::this_thread::sleep_for(pauses[step]);
          return true;
        },
        expected);
  }

  const verbsim::Profile& profile_;
  std::string device_;
  const verbsim::Profile* reference_;
  std::shared_ptr<verbsim::Backend> system_ =
      reference_ == nullptr ? verbsim::system_backend() : nullptr;
};

}  // namespace differential
