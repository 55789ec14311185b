// Under `verbsim exec`, C calls go to one Process, which is made when first needed.
#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <mutex>
#include <vector>
#include "c_api/routing.hpp"
#include "preload/process.hpp"

namespace verbsim::preload {
namespace {

constinit std::mutex starting;
constinit std::atomic<Process*> current = nullptr;
constinit std::atomic<bool> failed = false;

void before_fork() {
  starting.lock();
  if (Process* process = current) process->before_fork();
}

void in_parent() {
  if (Process* process = current) process->after_fork();
  starting.unlock();
}

/// The child becomes a process of its own when it next asks for a device.
void in_child() {
  if (Process* parent = current.exchange(nullptr)) {
    parent->after_fork();
    parent->abandon();
    // Kept within reach, or leak checkers would report it.
    static auto* const ancestors = new std::vector<Process*>;
    ancestors->push_back(parent);
  }
  starting.unlock();
}

/// A handler that is registered at load runs after every library's destructors, which may clean up.
[[gnu::constructor]] void look_for_leaks_at_exit() {
  const auto look = [](int /*status*/, void* /*argument*/) {
    if (const Process* process = current) process->at_exit();
  };
  on_exit(look, nullptr);
}

Process* start() {
  static const int registered = pthread_atfork(before_fork, in_parent, in_child);
  static_cast<void>(registered);
  const std::scoped_lock lock{starting};
  try {
    Tools::look_for();
    if (current == nullptr && !failed) current = new Process;
  } catch (const std::exception& failure) {
    failed = true;
    give_up(failure);
  }
  return current;
}

}  // namespace

void while_adapter_waits(void (*action)(int), int argument) {
  Process* process = current;
  const bool locked = process != nullptr && process->mutex().try_lock_for_a_second();
  action(argument);
  if (locked) process->mutex().unlock();
}

}  // namespace verbsim::preload

verbsim::detail::CProcess* verbsim::c_api::find_process() {
  preload::Process* process = preload::current;
  if (process == nullptr && preload::in_a_run()) process = preload::start();
  return process != nullptr ? &process->calls : nullptr;
}
