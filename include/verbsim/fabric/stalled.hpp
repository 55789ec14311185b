#pragma once

#include <stdexcept>

namespace verbsim {

/// A run that deadlocked or passed its time limit. The message says who waits for what.
class Stalled : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace verbsim
