// The simulated adapter's files are kept in the run's folder, and paths to them are led there.
#pragma once

#include <string>

namespace verbsim::preload {

/// The path that a call should use in place of the program's.
class Redirected {
 public:
  explicit Redirected(const char* path) : original_(path) {
    // Every file that the program opens comes through here.
    if (path != nullptr && path[0] == '/' &&
        (path[1] == 's' || path[1] == 'd' || path[1] == 'p' || path[1] == 'e'))
      look_up();
  }

  [[nodiscard]] bool changed() const { return !replacement_.empty(); }
  [[nodiscard]] const char* path() const { return changed() ? replacement_.c_str() : original_; }

 private:
  void look_up();

  const char* original_;
  std::string replacement_;
};

/// Takes the view's own place out of a resolved path.
void hide_view(char* resolved);

}  // namespace verbsim::preload
