// A client that fails over from one path to the next.
#pragma once

#include <chrono>
#include <cstring>
#include <optional>
#include <string>
#include <utility>
#include <vector>
#include <verbsim/cm.hpp>
#include <verbsim/verbs.hpp>

#include "protocol.hpp"

namespace ledger {

/// One of the client's adapters, and the server's address on that rail.
struct Path {
  std::string adapter;
  std::string address;
};

class Client {
 public:
  /// `device` must outlive it.
  Client(const verbsim::Device& device, std::uint64_t id, std::vector<Path> paths)
      : device_(device), paths_(std::move(paths)), request_{.client = id} {}

  /// Adds the amount exactly once, and returns the total. Throws the last verbsim::Error if no path
  /// has worked in 30 tries.
  std::int64_t add(std::int64_t amount) {
    ++request_.sequence;
    request_.amount = amount;
    for (int tries = 1;; ++tries) {
      try {
        const Path& path = paths_[failovers_ % paths_.size()];
        if (!link_) link_.emplace(device_.open_another({path.adapter}), path.address);
        return link_->ask(request_).total;
      } catch (const verbsim::Error&) {
        link_.reset();
        ++failovers_;
        if (tries == 30) throw;
        device_.sleep_for(std::chrono::milliseconds{10 * tries});
      }
    }
  }

  [[nodiscard]] std::size_t failovers() const { return failovers_; }

 private:
  class Link {
   public:
    Link(verbsim::Device device, const std::string& address)
        : device_(std::move(device)),
          connection_(device_, qp_, {address, port}, {.timeout = patience}) {}
    Link(const Link&) = delete;
    Link& operator=(const Link&) = delete;

    /// A request may still be under way, and must not outlive its buffer.
    ~Link() {
      try {
        connection_.disconnect();
      } catch (const verbsim::Error&) {  // NOLINT(bugprone-empty-catch): the adapter has failed.
      }
    }

    Reply ask(const Request& request) {
      const verbsim::Slice out = memory_.slice(0, sizeof request);
      const verbsim::Slice in = memory_.slice(sizeof request, sizeof(Reply));
      std::memcpy(out.data(), &request, sizeof request);
      if (!qp_.post(verbsim::Receive{in}) || !qp_.post(verbsim::Send{out}) || !succeeds() ||
          !succeeds())
        throw verbsim::Error{{.call = "Client::add", .code = ECONNABORTED}};
      Reply reply;
      std::memcpy(&reply, in.data(), sizeof reply);
      return reply;
    }

   private:
    static constexpr std::chrono::seconds patience{1};

    [[nodiscard]] bool succeeds() const {
      const auto completion = cq_.wait(patience);
      return completion && completion->ok();
    }

    verbsim::Device device_;
    verbsim::ProtectionDomain pd_{device_};
    verbsim::Region<> memory_{pd_, 4096};
    verbsim::CompletionQueue cq_{device_, 32};
    verbsim::QueuePair<verbsim::Rc> qp_{pd_, cq_};
    verbsim::Connection connection_;
  };

  const verbsim::Device& device_;
  std::vector<Path> paths_;
  Request request_;
  std::optional<Link> link_;
  std::size_t failovers_ = 0;
};

}  // namespace ledger
