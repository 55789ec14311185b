#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>
#include <verbsim/cm/detail/identifier.hpp>
#include <verbsim/verbs/queue_pair.hpp>

namespace verbsim::detail {

/// The steps of rdma_cm's handshake for one RC QP. Each ends with an event.
class Connecting {
 public:
  /// The active side.
  Connecting(const Device& device, const QueuePair<Rc>& pair, const SocketAddress& peer,
             const ConnectOptions& options, bool blocks)
      : Connecting(std::make_shared<Identifier>(device, RDMA_PS_TCP), pair, options) {
    id->blocks = blocks;
    id->resolve_address(peer, port_);
    await(Step::address);
  }

  /// The passive side, for a request that offered `peers_data`.
  Connecting(std::shared_ptr<Identifier> request, const QueuePair<Rc>& pair,
             const ConnectOptions& options, std::vector<std::byte> peers_data,
             std::uint8_t most_outbound_reads)
      : Connecting(std::move(request), pair, options) {
    private_data = std::move(peers_data);
    id->check_port("rdma_accept", port_);
    rdma_conn_param offer = id->offer("rdma_accept", qp.get(), options);
    offer.initiator_depth = std::min(offer.initiator_depth, most_outbound_reads);
    id->check("ibv_modify_qp", advance_to_rts(id->with(qp.get()), &offer));
    id->ask("rdma_accept", &ConnectionManager::accept, &offer);
    await(Step::confirmation);
  }

  Connecting(const Connecting&) = delete;
  Connecting& operator=(const Connecting&) = delete;
  Connecting(Connecting&&) noexcept = default;
  Connecting& operator=(Connecting&&) noexcept = default;
  ~Connecting() = default;

  /// Takes the steps whose events come within `timeout`, and returns whether that was all of them.
  bool advance(Duration timeout) {
    const Duration until = later_by(id->now(), timeout);
    while (step_ != Step::done) {
      const auto [call, wanted] = awaited.at(static_cast<std::size_t>(step_));
      const auto event =
          id->next_event(std::max(std::min(until, id->deadline) - id->now(), Duration{}));
      if (!event && id->now() < id->deadline) return false;
      follow(id->expected(call, wanted, event, options_.timeout));
    }
    return true;
  }

  std::shared_ptr<ibv_qp> qp;
  std::shared_ptr<Identifier> id;
  std::vector<std::byte> private_data;  // The peer's.

 private:
  enum class Step : std::uint8_t { address, route, reply, confirmation, done };
  static constexpr auto awaited = std::to_array<std::pair<const char*, rdma_cm_event_type>>(
      {{"rdma_resolve_addr", RDMA_CM_EVENT_ADDR_RESOLVED},
       {"rdma_resolve_route", RDMA_CM_EVENT_ROUTE_RESOLVED},
       {"rdma_connect", RDMA_CM_EVENT_CONNECT_RESPONSE},
       {"rdma_accept", RDMA_CM_EVENT_ESTABLISHED}});

  Connecting(std::shared_ptr<Identifier> own, const QueuePair<Rc>& pair,
             const ConnectOptions& options)
      : qp(pair.native_, pair.native()),
        id(std::move(own)),
        port_(pair.port()),
        options_(options),
        own_data_(options.private_data.begin(), options.private_data.end()) {}

  void await(Step step) {
    step_ = step;
    id->deadline = step != Step::done ? later_by(id->now(), options_.timeout) : forever;
  }

  void follow(const CmEvent& event) {
    if (step_ == Step::address) {
      id->resolve_route(port_);
      await(Step::route);
    } else if (step_ == Step::route) {
      options_.private_data = own_data_;
      rdma_conn_param offer = id->offer("rdma_connect", qp.get(), options_);
      id->ask("rdma_connect", &ConnectionManager::connect, &offer);
      await(Step::reply);
    } else {
      if (step_ == Step::reply) {
        private_data = Identifier::private_data(event);
        id->check("ibv_modify_qp", advance_to_rts(id->with(qp.get())));
        id->ask("rdma_establish", &ConnectionManager::establish);
      }
      await(Step::done);
    }
  }

  Port port_;
  ConnectOptions options_;
  std::vector<std::byte> own_data_;
  Step step_ = Step::address;
};

}  // namespace verbsim::detail
