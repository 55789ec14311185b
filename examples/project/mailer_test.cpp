#include "mailer.hpp"

#include <gtest/gtest.h>

#include <verbsim/scenario.hpp>

using namespace verbsim;

TEST(Mailer, DeliversAgainAfterALostAck) {
  const Testbed testbed;
  const Fault fault = testbed.inject(retry_exceeded().on(Host{0}).after(1));
  Mailer sender{testbed.open(Host{0})};
  Mailer receiver{testbed.open(Host{1})};
  introduce(sender, receiver);

  EXPECT_TRUE(sender.deliver("first"));
  EXPECT_TRUE(sender.deliver("second"));
  EXPECT_EQ(receiver.letter(), "second");
  EXPECT_EQ(sender.failures, 1);
  EXPECT_EQ(fault.fired(), 1U);
  EXPECT_TRUE(testbed.misuse().empty());
}
