// A server with a thread for each adapter. Each has a listener, an SRQ and a completion channel.
#pragma once

#include <array>
#include <chrono>
#include <cstring>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <verbsim/cm.hpp>
#include <verbsim/verbs.hpp>

#include "protocol.hpp"

namespace ledger {

/// What all threads share.
class Ledger {
 public:
  /// A client that has failed over cannot know whether its request arrived, and sends it again.
  Reply apply(const Request& request) {
    const std::scoped_lock lock{mutex_};
    std::uint64_t& latest = latest_[request.client];
    if (request.sequence > latest) {
      latest = request.sequence;
      total_ += request.amount;
    }
    return {total_};
  }

 private:
  std::mutex mutex_;
  std::map<std::uint64_t, std::uint64_t> latest_;
  std::int64_t total_ = 0;
};

/// All that is made from one context of one adapter. Its calls throw verbsim::Error if the adapter
/// can no longer be used.
class Service {
 public:
  Service(verbsim::Device device, const std::string& address, verbsim::WaitSet& waits,
          Ledger& ledger)
      : device_(std::move(device)),
        listener_(device_, {address, port}),
        waits_(waits),
        ledger_(ledger) {
    for (std::uint64_t slot = 0; slot < slots; ++slot) post_receive(slot);
    arm();
    waits_.add(device_, events);
    waits_.add(channel_, completions);
    waits_.add(listener_, requests);
  }
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;

  /// Replies may still be under way, and the error state is how to give them up.
  ~Service() {
    try {
      for (auto& [number, client] : clients_) client.qp.modify(verbsim::ToError{});
    } catch (const verbsim::Error&) {  // NOLINT(bugprone-empty-catch): the adapter has failed.
    }
  }

  /// Sleeps until there is something to do, and does it.
  void step() {
    for (const std::uint64_t id : waits_.wait()) {
      if (id == events) {
        take_event();
      } else if (id == completions) {
        take_completions();
      } else if (id == requests) {
        accept();
      } else {
        tend(static_cast<std::uint32_t>(id));
      }
    }
  }

 private:
  static constexpr std::uint32_t slots = 16;
  // A client's id is its QP's number, which has 24 bits.
  static constexpr std::uint64_t events = 1U << 24U;
  static constexpr std::uint64_t completions = events + 1;
  static constexpr std::uint64_t requests = events + 2;
  static constexpr std::uint64_t reply_id = slots;

  struct Client {
    verbsim::QueuePair<verbsim::Rc> qp;
    std::optional<verbsim::PendingConnection> pending{};
    std::optional<verbsim::Connection> connection{};
  };

  static void check(int code, const char* call) {
    if (code != 0) throw verbsim::Error{{.call = call, .code = code}};
  }

  void arm() const { check(cq_.arm(), "ibv_req_notify_cq"); }

  void post_receive(std::uint64_t slot) const {
    const verbsim::Slice buffer = buffers_.slice(slot * sizeof(Request), sizeof(Request));
    check(srq_.post(verbsim::Receive{buffer, slot}).error, "ibv_post_srq_recv");
  }

  void take_event() const {
    const auto event = device_.next_event();
    if (event && (event->type == IBV_EVENT_DEVICE_FATAL || event->type == IBV_EVENT_CQ_ERR))
      check(EIO, "ibv_get_async_event");
  }

  /// A client that cannot be served is turned away, and the others are not affected.
  void accept() {
    auto request = listener_.next({});
    if (!request) return;
    try {
      Client client{{pd_, cq_, {.capacity = {.inline_bytes = sizeof(Reply)}, .srq = &srq_}}};
      client.pending =
          std::move(*request).start_accept(client.qp, {.timeout = std::chrono::seconds{5}});
      const std::uint32_t number = client.qp.number();
      waits_.add(*client.pending, number);
      clients_.emplace(number, std::move(client));
    } catch (const verbsim::Error&) {  // NOLINT(bugprone-empty-catch)
      // The request has been rejected.
    }
  }

  void tend(std::uint32_t number) {
    Client& client = clients_.at(number);
    try {
      if (!client.connection) client.connection = client.pending->poll();
      if (!client.connection || !client.connection->disconnected()) return;
    } catch (const verbsim::Error&) {
      client.qp.modify(verbsim::ToError{});
    }
    // Destroying a QP discards its completions, and with them the SRQ's buffers.
    drain();
    clients_.erase(number);
  }

  /// Arming comes before polling, or a completion between the two would wake nobody.
  void take_completions() {
    if (channel_.wait({}) == nullptr) return;
    arm();
    drain();
  }

  void drain() {
    while (const auto completion = cq_.wait({})) {
      if (completion->id() == reply_id) continue;
      if (completion->ok()) answer(*completion);
      post_receive(completion->id());
    }
  }

  /// If the reply is refused or lost, the client asks again.
  void answer(const verbsim::Completion& received) {
    Request request;
    std::memcpy(&request, &buffers_.bytes()[received.id() * sizeof request], sizeof request);
    const Reply reply = ledger_.apply(request);
    const auto client = clients_.find(received.qp_number());
    if (client == clients_.end()) return;
    verbsim::QueuePair<verbsim::Rc>& qp = client->second.qp;
    if (!qp.post(verbsim::Send{verbsim::Inline{std::as_bytes(std::span{&reply, 1})}, reply_id}))
      qp.modify(verbsim::ToError{});
  }

  verbsim::Device device_;
  verbsim::ProtectionDomain pd_{device_};
  verbsim::Region<> buffers_{pd_, slots * sizeof(Request)};
  verbsim::CompletionChannel channel_{device_};
  verbsim::CompletionQueue cq_{device_, 1024, &channel_};
  verbsim::SharedReceiveQueue srq_{pd_, slots};
  verbsim::Listener<verbsim::Rc> listener_;
  std::map<std::uint32_t, Client> clients_;
  verbsim::WaitSet& waits_;
  Ledger& ledger_;
};

class Server {
 public:
  /// Serves at `address`, which must be one of that adapter's, until the server is destroyed.
  void serve_on(verbsim::Device device, std::string address) {
    verbsim::WaitSet& waits = waits_.emplace_back(device);
    threads_.emplace_back([this, &waits, device = std::move(device),
                           address = std::move(address)](const std::stop_token& stop) {
      const std::stop_callback wake{stop, [&] { waits.wake(); }};
      while (!stop.stop_requested()) {
        try {
          Service service{device.reopen(), address, waits, ledger_};
          while (!stop.stop_requested()) service.step();
        } catch (const verbsim::Error&) {
          // Clients turn to another adapter, and this one starts again.
          std::this_thread::sleep_for(std::chrono::milliseconds{100});
        }
      }
    });
  }

 private:
  Ledger ledger_;
  std::list<verbsim::WaitSet> waits_;
  std::list<std::jthread> threads_;  // Last, so that they are joined first.
};

}  // namespace ledger
