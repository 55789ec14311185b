#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>
#include <verbsim/core/backend.hpp>
#include <verbsim/core/names.hpp>
#include <verbsim/inject/detail/rule_book.hpp>
#include <verbsim/profile/built_in.hpp>

namespace verbsim::detail {

/// One process under an injector.
struct InjectedProcess {
  std::shared_ptr<RuleBook> book;
  std::shared_ptr<Backend> inner;
  int id = 0;
  Host host{};
  /// The model that a real device is to pass for.
  std::optional<Profile> emulated_profile;
  /// RLIMIT_MEMLOCK, where there is no kernel driver to enforce it.
  std::function<std::uint64_t()> memlock_limit = [] { return unlimited; };

  [[nodiscard]] Site site(std::uint32_t qp = 0) const { return {id, host, inner->now(), qp}; }

  /// Of a send request.
  [[nodiscard]] Site site(std::uint32_t qp, const ibv_send_wr& wr) const {
    Site found = site(qp);
    found.opcode = opcode_of(wr.opcode);
    found.call = "ibv_post_send";
    if (const KnownQp* known = book->find_qp(index_of(host), qp)) {
      found.port = known->port;
      found.gid_index = known->gid_index;
    }
    return found;
  }

  /// The live QPs of one of its contexts, by number.
  [[nodiscard]] std::vector<KnownQp*> qps_of(const ibv_context* context) const {
    std::vector<KnownQp*> found;
    for (auto& [key, known] : book->qps) {
      if (known.context == context) found.push_back(&known);
    }
    std::ranges::sort(found, {}, [](const KnownQp* known) { return known->native->qp_num; });
    return found;
  }

  void note(Traced type, std::uint32_t qp, std::string_view what, std::string reason) const {
    book->trace->record({inner->now(), index_of(host), qp, type, what, 0, 0, std::move(reason)});
  }

  /// The simulator gives its own reasons, and a real device gives none. Keeps errno.
  void note_refusal(std::string_view call, int code, std::uint32_t qp = 0) const {
    if (!book->owns_wire) note(Traced::refusal, qp, call, errno_name(code) + ", from the device");
    errno = code;
  }
};

/// What one open device is, and what it passes for.
struct Persona {
  const Profile* actual = nullptr;            // Null for a model with no profile.
  const Profile* emulated_profile = nullptr;  // Null if it is itself.

  /// Whose pins, timers and statuses faults should have.
  [[nodiscard]] const Profile& model() const {
    if (emulated_profile != nullptr) return *emulated_profile;
    return actual != nullptr ? *actual : default_profile;
  }
};

}  // namespace verbsim::detail
