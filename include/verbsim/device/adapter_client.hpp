#pragma once

#include <infiniband/verbs.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <verbsim/core/detail/ready_signal.hpp>
#include <verbsim/device/adapter.hpp>
#include <verbsim/device/handles.hpp>

namespace verbsim::detail::sim {

/// What all of a process's verbs have in common: taking turns at the adapter, refusing with a
/// reason, and making and destroying objects by their handles.
class AdapterClient : public Owner {
 public:
  /// Sole use of the adapter, with its clock up to date, for as long as this lives.
  class Turn {
   public:
    explicit Turn(AdapterClient& client) : client_(client), adapter_(client.enter()) {}
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() {
      const int code = errno;
      client_.leave();
      errno = code;
    }
    Adapter* operator->() const { return &adapter_; }

   private:
    AdapterClient& client_;
    Adapter& adapter_;
  };

  Turn turn() { return Turn{*this}; }

  /// Its descriptor is -1 where programs have no use for real ones. False sets errno.
  bool open_signal(ReadySignal& signal) {
    if (has_descriptors_) signal = ReadySignal::create();
    if (signal.fd() >= 0 || !has_descriptors_) return true;
    return !refuses("a channel", {errno, "its descriptor could not be opened"});
  }

  void announce(const ReadySignal& signal, std::size_t pending) final {
    if (!has_descriptors_) return;
    signal.raise(pending > 1);
    signalled();
  }

  /// The queue behind a descriptor may have lost events.
  void settle(const ReadySignal& signal, std::size_t pending) const {
    if (has_descriptors_ && pending == 0) signal.lower();
  }

 protected:
  explicit AdapterClient(bool has_descriptors) : has_descriptors_(has_descriptors) {}
  ~AdapterClient() = default;

  /// The two ends of a turn. Turns nest.
  virtual Adapter& enter() = 0;
  virtual void leave() = 0;
  /// Blocks until the next `notify` or sooner. Others may take turns during the caller's.
  virtual void await_notice(std::string_view waiting_for) = 0;
  /// One of the process's descriptors has become readable.
  virtual void signalled() {}
  /// For a forked child, which shares its parent's descriptors.
  void stop_signalling() { has_descriptors_ = false; }

  int verdict(std::string_view call, const Refusal& refusal) {
    return refusal ? turn()->state().refuse(call, refusal) : 0;
  }
  bool refuses(std::string_view call, const Refusal& refusal) {
    if (refusal) errno = verdict(call, refusal);
    return refusal.code != 0;
  }

  template <class Native>
  int unknown(std::string_view call, Native* object) {
    const Turn adapter{*this};
    return verdict(call, check_handle(object->context, object));
  }

  template <class Create>
  auto make(std::string_view call, const Refusal& refusal, Create create) -> decltype(create()) {
    const Turn adapter{*this};
    return refuses(call, refusal) ? nullptr : with_handle(create());
  }
  template <class Create>
  auto make_in(std::string_view call, ibv_pd* pd, Create create) -> decltype(create()) {
    const Turn adapter{*this};
    return make(call, check_handle(pd->context, pd), create);
  }

  /// An object that outlives its adapter's failure no longer holds its `pin`.
  template <class Native, class Destroy>
  int end(std::string_view call, Native* object, Destroy destroy, model::Pin* pin = nullptr) {
    const Turn adapter{*this};
    if (const int code =
            verdict(call, check_associated(adapter->state().profile, object->context))) {
      if (pin != nullptr) pin->reset();
      return code;
    }
    if (const int code = unknown(call, object)) return code;
    HandleTable& handles = context_of(object->context).handles;
    const std::uint32_t handle = object->handle;
    const int code = destroy();
    if (code == 0) handles.remove(handle);
    return code;
  }

  int release(Cq& cq) {
    if (cq.users == 0) {
      await_acks(cq.notifications_taken, cq.comp_events_completed);
      await_acks(cq.events_taken, cq.async_events_completed);
    }
    ibv_comp_channel* channel = cq.channel;
    const int code = settled(cq.context, [&] { return turn()->resources().destroy_cq(cq); });
    if (channel != nullptr) settle(as<Channel>(channel).signal, as<Channel>(channel).fired.size());
    return code;
  }
  int release(Srq& srq) {
    if (srq.users == 0) await_acks(srq.events_taken, srq.events_completed);
    return settled(srq.context, [&] { return turn()->resources().destroy_srq(srq); });
  }
  int release(Qp& qp) {
    QueuePairs& qps = turn()->resources().qps();
    if (const int code = verdict("ibv_destroy_qp", qps.check_destroy(qp))) return code;
    await_acks(qp.events_taken, qp.events_completed);
    return settled(qp.context, [&] {
      qps.destroy(qp);
      return 0;
    });
  }

 private:
  /// libibverbs will not destroy an object until its events are acknowledged.
  void await_acks(const std::uint32_t& taken, const std::uint32_t& acked) {
    while (acked < taken) await_notice("an event to be acknowledged, to destroy its object");
  }

  /// Destroying an object withdraws its unread events.
  template <class Destroy>
  int settled(ibv_context* context, Destroy destroy) {
    const bool had_events = !context_of(context).events.empty();
    const int code = destroy();
    if (had_events) settle(context_of(context).signal, context_of(context).events.size());
    return code;
  }

  bool has_descriptors_;
};

}  // namespace verbsim::detail::sim
