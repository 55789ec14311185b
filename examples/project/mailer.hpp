// The code under test. It needs only the wrapper.
#pragma once

#include <cstring>
#include <functional>
#include <string_view>
#include <verbsim/verbs.hpp>

/// Writes letters into a peer's memory, and reconnects when one fails.
class Mailer {
 public:
  explicit Mailer(const verbsim::Device& device) : pd_(device), cq_(device, 32) {}

  void connect(const Mailer& peer) {
    peer_ = peer.qp_.address();
    peers_inbox_ = peer.inbox_.remote();
    qp_.connect(peer_);
  }

  /// False if three tries failed.
  bool deliver(std::string_view letter) {
    const verbsim::Slice from = outbox_.slice(0, letter.size() + 1);
    std::memset(from.data(), 0, from.size());
    std::memcpy(from.data(), letter.data(), letter.size());
    for (int tries = 0; tries < 3; ++tries) {
      if (qp_.post(verbsim::Write{from, peers_inbox_}) && cq_.wait().value().ok()) return true;
      ++failures;
      reset();
      on_failure();
      qp_.connect(peer_);
    }
    return false;
  }

  /// Both ends of a connection must start again together.
  void reset() { qp_.modify(verbsim::ToReset{}); }

  [[nodiscard]] std::string_view letter() const {
    return reinterpret_cast<const char*>(inbox_.bytes().data());
  }

  /// Tells the peer, as a real program would over TCP.
  std::function<void()> on_failure = [] {};
  int failures = 0;

 private:
  verbsim::ProtectionDomain pd_;
  verbsim::CompletionQueue cq_;
  verbsim::Region<> outbox_{pd_, 4096};
  verbsim::Region<verbsim::Access::remote_write> inbox_{pd_, 4096};
  verbsim::QueuePair<verbsim::Rc> qp_{pd_, cq_};
  verbsim::QpAddress peer_;
  verbsim::RemoteSlice peers_inbox_;
};

inline void introduce(Mailer& sender, Mailer& receiver) {
  sender.connect(receiver);
  receiver.connect(sender);
  sender.on_failure = [&] {
    receiver.reset();
    receiver.connect(sender);
  };
}
