#pragma once

namespace verbsim::detail {

/// Code that runs only between `resume` and its next `suspend`: a fiber, or a thread.
class Resumable {
 public:
  Resumable() = default;
  Resumable(const Resumable&) = delete;
  Resumable& operator=(const Resumable&) = delete;
  virtual ~Resumable() = default;

  [[nodiscard]] virtual bool finished() const = 0;
  virtual void resume() = 0;
  virtual void suspend() = 0;
};

}  // namespace verbsim::detail
