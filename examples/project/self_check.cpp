// Sends ten letters over the loopback of this machine's first adapter.
#include <cstdio>
#include <exception>
#include <string>

#include "mailer.hpp"

int main() try {
  const verbsim::Device device;
  Mailer sender{device};
  Mailer receiver{device};
  introduce(sender, receiver);
  for (int number = 0; number < 10; ++number) {
    const std::string letter = std::to_string(number);
    if (!sender.deliver(letter) || receiver.letter() != letter) return 1;
  }
} catch (const std::exception& failure) {
  std::puts(failure.what());
  return 1;
}
