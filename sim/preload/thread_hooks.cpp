// A process whose main thread has left ends with its last thread, which must not be the adapter's.
#include <pthread.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>
#include "wire/real_time_process.hpp"

#include "c_api/interpose.hpp"

namespace {

bool program_has_threads() {
  std::error_code unreadable;
  for (const auto& task : std::filesystem::directory_iterator{"/proc/self/task", unreadable}) {
    std::string name;
    std::getline(std::ifstream{task.path() / "comm"}, name);
    const int id = std::stoi(task.path().filename());
    if (id != getpid() && id != gettid() &&
        name != verbsim::detail::shared::RealTimeProcess::thread_name)
      return true;
  }
  return static_cast<bool>(unreadable);
}

bool main_thread_is_gone() {
  std::string status;
  std::getline(std::ifstream{"/proc/self/stat"}, status);
  return status.find(") Z ") != std::string::npos;
}

void exit_with_last_thread() {
  sigset_t all{};
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, nullptr);
  // A list of threads may miss one that is started while it is read.
  for (int looks = 0; looks < 2;) {
    std::this_thread::sleep_for(std::chrono::milliseconds{20});
    looks = main_thread_is_gone() && !program_has_threads() ? looks + 1 : 0;
  }
  std::exit(0);  // NOLINT(concurrency-mt-unsafe): no other thread is left to call it.
}

}  // namespace

VERBSIM_INTERPOSE(void, pthread_exit, void* result) {
  if (gettid() == getpid()) std::thread{exit_with_last_thread}.detach();
  VERBSIM_NEXT(pthread_exit)(result);
}
