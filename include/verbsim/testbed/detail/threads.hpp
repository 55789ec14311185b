#pragma once

#include <poll.h>

#include <span>
#include <verbsim/core/units.hpp>
#include <verbsim/fabric/detail/actor.hpp>

namespace verbsim::detail {

class CheckingBackend;
class VirtualProcess;

/// The parts of a process that must hear when its code is cut off. Either may be null.
struct Halting {
  VirtualProcess* adapter = nullptr;
  CheckingBackend* checker = nullptr;
};

/// One testbed's threads, as the testbed and verbsim::c_verbs see them. sim/threads defines it.
class Threads : public ThreadSupport {
 public:
  Threads() = default;
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;
  virtual ~Threads() = default;

  // The running actor's process.
  virtual void begin_process(Halting halting) = 0;
  virtual void end_process() = 0;

  /// Another thread may run here.
  virtual void preempt() = 0;
  virtual void after_clock_reads() = 0;
  /// Until one of them may be ready, or `deadline`.
  virtual void await(std::span<const pollfd> files, Duration deadline) = 0;
};

}  // namespace verbsim::detail
