#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <cerrno>
#include <string>
#include <utility>
#include <verbsim/core/backend.hpp>
#include <verbsim/core/error.hpp>
#include <verbsim/profile/detail/admission.hpp>

// Turns a bare errno into the thing, the number and the way out, using only what any program can
// learn: its own request, its limits and the adapter's model.
namespace verbsim::detail {

class FailureReport {
 public:
  FailureReport(Backend& backend, ibv_context* context, const char* call, int code)
      : backend_(&backend),
        profile_(backend.profile(context)),
        failure_{.call = call, .code = code, .device = std::data(context->device->name)} {
    backend.query_device(context, &limits_);
  }

  Error plain(std::string request = {}) {
    failure_.request = std::move(request);
    return Error{failure_};
  }

  Error region(const void* address, std::size_t length) {
    failure_.request = fmt::format("a region of {}", size_text(length));
    if (blame_memlock(bytes_pinned_for(reinterpret_cast<std::uintptr_t>(address), length),
                      "pins") &&
        room() >= page_size) {
      advise_raising(fmt::format("register at most {}", size_text(room() / page_size * page_size)));
    }
    return Error{failure_};
  }

  Error cq(int entries) {
    failure_.request = fmt::format("{} entries", entries);
    if (entries < 1 || entries > limits_.max_cqe) {
      failure_.limit = fmt::format("the device allows 1 to {}", limits_.max_cqe);
      return Error{failure_};
    }
    const auto pins = [&](std::uint32_t count) {
      return profile_ != nullptr ? with_doorbell(lay_out_cq(profile_->layout, count).pinned) : 0;
    };
    if (blame_memlock(pins(static_cast<std::uint32_t>(entries)), "pin") && failure_.pins != 0) {
      std::uint32_t fitting = one_short_of_a_power(static_cast<std::uint32_t>(entries));
      while (fitting > 0 && pins(fitting) > room()) fitting /= 2;
      if (fitting > 0) advise_raising(fmt::format("ask for at most {} entries", fitting));
    }
    return Error{failure_};
  }

  Error srq(const ibv_srq_attr& attr) {
    failure_.request = fmt::format("{} entries of {} SGEs", attr.max_wr, attr.max_sge);
    if (failure_.code == EINVAL || failure_.code == EOPNOTSUPP) {
      failure_.limit = limits_.max_srq == 0 ? "the device has no shared receive queues"
                                            : fmt::format("the device allows {} entries of {} SGEs",
                                                          limits_.max_srq_wr, limits_.max_srq_sge);
    } else {
      blame_memlock(profile_ != nullptr ? lay_out_srq(*profile_, attr).pinned : 0, "pin");
    }
    return Error{failure_};
  }

  Error qp(const ibv_qp_init_attr& attr) {
    const QpShape shape = shape_of(attr);
    const ibv_qp_cap& cap = shape.cap;
    failure_.request = fmt::format("{} with {} sends, {} receives, {}+{} SGEs and {} inline bytes",
                                   name(attr.qp_type), cap.max_send_wr, cap.max_recv_wr,
                                   cap.max_send_sge, cap.max_recv_sge, cap.max_inline_data);
    const Refusal known = profile_ != nullptr ? admit_qp(*profile_, shape) : Refusal{};
    if (known.code == failure_.code) failure_.limit = known.reason;
    if (failure_.code == EOPNOTSUPP) {
      failure_.advice = "Use another QP type or another adapter.";
    } else if (failure_.code == EINVAL) {
      if (failure_.limit.empty()) {
        failure_.limit = fmt::format("the device advertises {} requests and {} SGEs",
                                     limits_.max_qp_wr, limits_.max_sge);
      }
      failure_.advice = "Ask for less; the inline limit can be found only by trying.";
    } else {
      const bool sized = profile_ != nullptr && !known;
      blame_memlock(sized ? lay_out_qp(profile_->layout, shape).pinned : 0, "pins");
    }
    return Error{failure_};
  }

 private:
  [[nodiscard]] std::uint64_t room() const {
    const auto [limit, in_use] = failure_.memlock;
    return limit > in_use ? limit - in_use : 0;
  }

  /// A context's first queue also pins its page of doorbell records.
  [[nodiscard]] std::uint64_t with_doorbell(std::uint64_t pinned) const {
    return pinned + (is_mellanox(profile_->layout) ? page_size : 0);
  }

  bool blame_memlock(std::uint64_t pins, const char* verb) {
    failure_.memlock = backend_->memlock();
    failure_.pins = pins;
    if (!memlock_explains(failure_)) return false;
    if (pins != 0) failure_.request += fmt::format(" {} {}", verb, size_text(pins));
    failure_.limit =
        fmt::format("RLIMIT_MEMLOCK is {} ({} in use)", size_text(failure_.memlock.limit),
                    size_text(failure_.memlock.in_use));
    advise_raising({});
    return true;
  }

  void advise_raising(const std::string& alternative) {
    failure_.advice =
        fmt::format("Raise it (ulimit -l, LimitMEMLOCK=, docker --ulimit memlock){}{}.",
                    alternative.empty() ? "" : " or ", alternative);
  }

  Backend* backend_;
  const Profile* profile_;
  FailedCall failure_;
  ibv_device_attr limits_{};
};

}  // namespace verbsim::detail
