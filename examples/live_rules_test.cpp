// GoogleTest cases with real threads, each of which arms a rule of its own. Run it under
// `verbsim exec --time-scale 100`.
#include <gtest/gtest.h>

#include <chrono>
#include <future>
#include <verbsim/ctl.hpp>
#include <verbsim/verbs.hpp>

using namespace std::chrono_literals;
using namespace verbsim;

class Writes : public testing::Test {
 protected:
  Writes() {
    sender_.connect(receiver_.address());
    receiver_.connect(sender_.address());
  }

  /// Another thread takes the completion, as a progress thread would.
  ibv_wc_status write() {
    auto progress = std::async(std::launch::async, [this] { return cq_.wait(30s); });
    EXPECT_TRUE(sender_.post(Write{.from = memory_.slice(0, 64), .to = memory_.remote()}));
    const auto completion = progress.get();
    return completion ? completion->status() : IBV_WC_GENERAL_ERR;
  }

 private:
  Device device_;
  ProtectionDomain pd_{device_};
  CompletionQueue cq_{device_, 64};
  Region<Access::all> memory_{pd_, 4096};
  QueuePair<Rc> sender_{pd_, cq_};
  QueuePair<Rc> receiver_{pd_, cq_};
};

TEST_F(Writes, FailWithNoAck) {
  const ctl::ScopedRule fault{"retry-exceeded:after=1"};
  EXPECT_EQ(write(), IBV_WC_SUCCESS);
  EXPECT_EQ(write(), IBV_WC_RETRY_EXC_ERR);
  EXPECT_EQ(fault.fired(), 1);
}

TEST_F(Writes, RideOutLostPackets) {
  const ctl::ScopedRule fault{"drop:opcode=write,count=3"};
  EXPECT_EQ(write(), IBV_WC_SUCCESS);
  EXPECT_EQ(fault.fired(), 3);
}

TEST_F(Writes, MeetNoRuleOfAnEarlierTest) {
  EXPECT_THROW(ctl::inject("retry-exceded"), std::runtime_error);
  for (int i = 0; i < 5; ++i) EXPECT_EQ(write(), IBV_WC_SUCCESS);
}
