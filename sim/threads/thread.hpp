#pragma once

#include <pthread.h>

#include <csetjmp>
#include <optional>
#include <verbsim/fabric/detail/resumable.hpp>

#include "threads/baton.hpp"
#include "threads/spin_timer.hpp"

namespace verbsim::threads {

class Runtime;

/// A thread of the code under test. It is a real one, so that it has its own id and thread-local
/// variables, but it runs only while it holds the baton.
class Thread final : public detail::Resumable {
 public:
  Thread(Runtime& runtime, void* (*routine)(void*), void* argument)
      : runtime_(runtime), routine_(routine), argument_(argument) {}

  /// For pthread_create, with the Thread as its argument.
  static void* start(void* self);

  [[nodiscard]] bool finished() const override { return finished_; }
  void resume() override;
  void suspend() override;

  /// Ends the calling thread without unwinding it, as the death of its process does.
  [[noreturn]] void die();
  [[nodiscard]] bool is_dying() const { return dying_; }

 private:
  void run();
  void call_routine();
  static void on_exit(void* self);
  void finish();

  Runtime& runtime_;
  void* (*routine_)(void*);
  void* argument_;
  void* result_ = nullptr;
  Baton own_turn_;
  Baton schedulers_turn_;
  std::optional<SpinTimer> timer_;
  std::jmp_buf end_of_routine_{};
  int exit_rounds_ = 0;
  bool in_routine_ = false;
  bool dying_ = false;
  bool finished_ = false;
};

}  // namespace verbsim::threads
