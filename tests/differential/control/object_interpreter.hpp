#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>
#include <sys/mman.h>
#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <verbsim/core/detail/pages.hpp>
#include "differential/control/object_generator.hpp"
#include "differential/control/surroundings.hpp"

namespace differential {

/// Makes a program's calls on two contexts. It leaves the rest to closing them.
class ObjectInterpreter {
 public:
  explicit ObjectInterpreter(const Surroundings& /*where*/) {
    ibv_device** devices = ibv_get_device_list(nullptr);
    for (ibv_context*& context : contexts_) {
      context = devices != nullptr && *devices != nullptr ? ibv_open_device(*devices) : nullptr;
      if (context == nullptr) throw std::runtime_error("no device could be opened");
    }
    ibv_free_device_list(devices);
  }
  ObjectInterpreter(const ObjectInterpreter&) = delete;
  ObjectInterpreter& operator=(const ObjectInterpreter&) = delete;
  ~ObjectInterpreter() {
    // Closing a real context leaves their descriptors and mappings, which would hold it open.
    for (ibv_qp* qp : slots<ibv_qp>()) {
      if (qp != nullptr) ibv_detach_mcast(qp, &group, 0);
    }
    release(ibv_destroy_qp);
    release(ibv_destroy_srq);
    release(ibv_destroy_cq);
    release(ibv_destroy_comp_channel);
    for (ibv_context* context : contexts_) ibv_close_device(context);
  }

  std::string run(const Step& step, const std::string* /*awaited*/) {
    step_ = &step;
    named_ = 0;
    usable_ = true;
    errno = 0;
    const std::optional<std::string> text = call();
    if (spoilt_ != nullptr) *std::exchange(spoilt_, nullptr) = true_handle_;
    return text.value_or(skipped);
  }

 private:
  using Result = std::optional<std::string>;
  template <class Object>
  using Slots = std::array<Object*, object_slots>;
  static constexpr std::size_t page = 4096;
  static constexpr ibv_gid group{
      .raw = {0xff, 0x0e, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 239, 1, 2, 3}};

  [[nodiscard]] int operator[](std::string_view name) const { return (*step_)[name]; }
  [[nodiscard]] std::uint32_t count(std::string_view name) const { return step_->count(name); }
  [[nodiscard]] ibv_context* context() const {
    return contexts_.at(count("slot") / (object_slots - 1));
  }

  template <class Object>
  Slots<Object>& slots() {
    return std::get<Slots<Object>>(objects_);
  }

  template <class Object>
  void release(int (*function)(Object*)) {
    for (Object* object : slots<Object>()) {
      if (object != nullptr) function(object);
    }
  }

  /// The handle of an object of that type and context: any, or the one `like`.
  template <class Object>
  std::optional<std::uint32_t> handle_in(const ibv_context* context,
                                         std::uint32_t like = UINT32_MAX) {
    for (const Object* object : slots<Object>()) {
      if (object != nullptr && object->context == context &&
          (like == UINT32_MAX || object->handle == like))
        return object->handle;
    }
    return std::nullopt;
  }

  /// An argument of the call, damaged if the step says so. -1 is none. `home` is the context that
  /// the call goes to, if that may not be the object's.
  template <class Object>
  Object* named(std::string_view name, const ibv_context* home = nullptr) {
    if ((*this)[name] < 0) return nullptr;
    Object* object = slots<Object>().at(count(name));
    usable_ &= object != nullptr;
    if constexpr (requires { object->handle; }) {
      if (object == nullptr) return nullptr;
      if (home == nullptr) home = object->context;
      // The kernel would take the object that has the same number there, which is not simulated.
      usable_ &= home == object->context || !handle_in<Object>(home, object->handle);
      if (named_++ == (*this)["spoil"] || ((*this)["spoil"] > 0 && step_->call != "create_qp")) {
        damage(object->handle,
               std::is_same_v<Object, ibv_pd> ? handle_in<ibv_cq>(home) : handle_in<ibv_pd>(home));
      }
    }
    return object;
  }

  void damage(std::uint32_t& handle, std::optional<std::uint32_t> of_another_type) {
    if ((*this)["damage"] == intact) return;
    spoilt_ = &handle;
    true_handle_ = handle;
    handle =
        (*this)["damage"] == handle_of_another_type && of_another_type ? *of_another_type : 0xbad0;
  }

  /// `create` returns the object, and `show` says what was granted.
  template <class Create, class Show>
  Result make(Create create, Show show) {
    using Object = std::remove_pointer_t<decltype(create())>;
    Object*& slot = slots<Object>().at(count("slot"));
    if (!usable_ || slot != nullptr) return std::nullopt;
    slot = create();
    return slot != nullptr ? "ok " + show(*slot) : "null " + outcome(errno);
  }
  template <class Create>
  Result make(Create create) {
    return make(create, [](const auto& object) { return fmt::format("handle={}", object.handle); });
  }

  /// `act` returns an errno value, or text.
  template <class Object, class Act>
  Result on(Act act) {
    auto* object = named<Object>("slot");
    if (!usable_) return std::nullopt;
    if constexpr (std::is_same_v<decltype(act(object)), int>) {
      return outcome(act(object));
    } else {
      return act(object);
    }
  }

  template <class Object>
  Result destroy(int (*function)(Object*)) {
    return on<Object>([&](Object* object) {
      const int code = function(object);
      if (code == 0) slots<Object>().at(count("slot")) = nullptr;
      if (code == 0) spoilt_ = nullptr;
      return code;
    });
  }

  Result call() {
    const std::string_view call = step_->call;
    if (call == "dealloc_pd") return destroy(ibv_dealloc_pd);
    if (call == "destroy_channel") return destroy(ibv_destroy_comp_channel);
    if (call == "destroy_cq") return destroy(ibv_destroy_cq);
    if (call == "dereg_mr") return destroy(ibv_dereg_mr);
    if (call == "dealloc_mw") return destroy(ibv_dealloc_mw);
    if (call == "destroy_srq") return destroy(ibv_destroy_srq);
    if (call == "destroy_ah") return destroy(ibv_destroy_ah);
    if (call == "destroy_qp") return destroy(ibv_destroy_qp);
    if (call == "alloc_pd") return make([&] { return ibv_alloc_pd(context()); });
    if (call == "create_channel") {
      return make([&] { return ibv_create_comp_channel(context()); },
                  [](const ibv_comp_channel& made) { return fmt::to_string(made.refcnt); });
    }
    if (call == "create_cq") return create_cq();
    if (call == "query_port") return query_port();
    return std::ranges::count(step_->arguments, "pd", &Step::Arguments::value_type::first) != 0
               ? make_in_pd()
               : change();
  }

  Result create_cq() {
    auto* channel = named<ibv_comp_channel>("channel");
    return make(
        [&] {
          return ibv_create_cq(context(), (*this)["entries"], nullptr, channel, (*this)["vector"]);
        },
        [](const ibv_cq& cq) { return fmt::format("handle={} entries={}", cq.handle, cq.cqe); });
  }

  Result make_in_pd() {
    const std::string_view call = step_->call;
    auto* pd = named<ibv_pd>("pd");
    if (pd == nullptr) return std::nullopt;
    if (call == "create_qp") return create_qp(pd);
    if (call == "alloc_mw")
      return make([&] { return ibv_alloc_mw(pd, static_cast<ibv_mw_type>((*this)["type"])); });
    if (call == "reg_mr") {
      return make([&] {
        return ibv_reg_mr(pd, start(), static_cast<std::size_t>((*this)["length"]),
                          count("access"));
      });
    }
    if (call == "create_srq") {
      ibv_srq_init_attr init{nullptr, {count("depth"), count("sges"), count("limit")}};
      return make([&] { return ibv_create_srq(pd, &init); },
                  [&](const ibv_srq& srq) {
                    return fmt::format("handle={} {}", srq.handle, describe(init.attr));
                  });
    }
    ibv_ah_attr path{};
    ibv_query_gid(pd->context, 1, 1, &path.grh.dgid);
    path.grh.sgid_index = static_cast<std::uint8_t>(count("gid"));
    path.is_global = count("local") == 0 ? 1 : 0;
    path.port_num = static_cast<std::uint8_t>(count("port"));
    return make([&] { return ibv_create_ah(pd, &path); });
  }

  Result create_qp(ibv_pd* pd) {
    ibv_qp_init_attr init{nullptr,
                          named<ibv_cq>("send_cq", pd->context),
                          named<ibv_cq>("recv_cq", pd->context),
                          named<ibv_srq>("srq", pd->context),
                          {count("sends"), count("receives"), count("send_sges"),
                           count("receive_sges"), count("inline")},
                          static_cast<ibv_qp_type>((*this)["type"]),
                          0};
    return make([&] { return ibv_create_qp(pd, &init); },
                [&](const ibv_qp& qp) {
                  return fmt::format("handle={} {}", qp.handle, describe(init.cap));
                });
  }

  Result change() {
    const std::string_view call = step_->call;
    if (call == "notify") return on<ibv_cq>([](ibv_cq* cq) { return ibv_req_notify_cq(cq, 0); });
    if (call == "resize_cq") {
      return on<ibv_cq>([&](ibv_cq* cq) {
        const int code = ibv_resize_cq(cq, (*this)["entries"]);
        return fmt::format("{} entries={}", outcome(code), cq->cqe);
      });
    }
    if (call == "rereg_mr") {
      return on<ibv_mr>([&](ibv_mr* mr) {
        const int result = ibv_rereg_mr(mr, (*this)["flags"], mr->pd, mr->addr, mr->length, 0);
        return fmt::format("{} {}", result, outcome_if(result != 0));
      });
    }
    if (!call.ends_with("srq")) return on<ibv_qp>([&](ibv_qp* qp) { return change(qp); });
    return on<ibv_srq>([&](ibv_srq* srq) {
      ibv_srq_attr attr{count("depth"), 0, count("limit")};
      if (call == "modify_srq") return outcome(ibv_modify_srq(srq, &attr, (*this)["mask"]));
      const int code = ibv_query_srq(srq, &attr);
      return code != 0 ? outcome(code) : describe(attr);
    });
  }

  std::string change(ibv_qp* qp) const {
    const std::string_view call = step_->call;
    const ibv_gid unicast{.raw = {0xfe, 0x80}};
    if (call == "attach")
      return outcome(ibv_attach_mcast(qp, count("unicast") != 0 ? &unicast : &group, 0));
    if (call == "detach") return outcome(ibv_detach_mcast(qp, &group, 0));
    ibv_qp_attr attr{};
    attr.qp_state = static_cast<ibv_qp_state>((*this)["state"]);
    if (call == "modify_qp") return outcome(ibv_modify_qp(qp, &attr, IBV_QP_STATE));
    ibv_qp_init_attr init{};
    const int code = ibv_query_qp(qp, &attr, IBV_QP_STATE | IBV_QP_CAP, &init);
    return code != 0
               ? outcome(code)
               : fmt::format("state={} {}", static_cast<int>(attr.qp_state), describe(init.cap));
  }

  [[nodiscard]] std::string query_port() const {
    const auto port = static_cast<std::uint8_t>(count("port"));
    ibv_port_attr attr{};
    ibv_gid gid{};
    ibv_gid_entry entry{};
    __be16 pkey = 0;
    const int of_port = ibv_query_port(context(), port, &attr);
    const int of_gid = ibv_query_gid(context(), port, (*this)["index"], &gid);
    const int of_entry = ibv_query_gid_ex(context(), port, count("index"), &entry, 0);
    const int of_pkey = ibv_query_pkey(context(), port, (*this)["index"], &pkey);
    return fmt::format("port {} gid {} entry {} type={} interface={} pkey {} {:#x}",
                       outcome(of_port), of_gid, outcome(of_entry), entry.gid_type,
                       entry.ndev_ifindex != 0, of_pkey, pkey);
  }

  /// Two writable pages, and two read-only ones.
  [[nodiscard]] void* start() const {
    static auto* const pages = [] {
      auto* made = static_cast<char*>(
          mmap(nullptr, 4 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
      mprotect(made + 2 * page, 2 * page, PROT_READ);
      return made;
    }();
    const auto at = [](std::uintptr_t address) { return verbsim::detail::memory_at(address); };
    const std::array<void*, 6> starts{
        pages, pages + 4, pages + 2 * page, at(2 * page + 4), nullptr, at(UINTPTR_MAX - 50)};
    return starts.at(count("start"));
  }

  static std::string describe(const ibv_srq_attr& attr) {
    return fmt::format("depth={} sges={} limit={}", attr.max_wr, attr.max_sge, attr.srq_limit);
  }
  static std::string describe(const ibv_qp_cap& cap) {
    return fmt::format("depths={}/{} sges={}/{} inline={}", cap.max_send_wr, cap.max_recv_wr,
                       cap.max_send_sge, cap.max_recv_sge, cap.max_inline_data);
  }

  std::array<ibv_context*, 2> contexts_{};
  std::tuple<Slots<ibv_pd>, Slots<ibv_comp_channel>, Slots<ibv_cq>, Slots<ibv_mr>, Slots<ibv_mw>,
             Slots<ibv_srq>, Slots<ibv_ah>, Slots<ibv_qp>>
      objects_{};
  // Of the step in hand.
  const Step* step_ = nullptr;
  int named_ = 0;
  bool usable_ = true;
  std::uint32_t* spoilt_ = nullptr;
  std::uint32_t true_handle_ = 0;
};

}  // namespace differential
