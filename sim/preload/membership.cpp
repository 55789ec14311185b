#include "preload/membership.hpp"

#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <span>
#include <string_view>

#include "exec/identity.hpp"
#include "io/messages.hpp"
#include "preload/run.hpp"
#include "preload/stacks.hpp"

namespace verbsim::preload {
namespace {

constinit std::atomic<exec::Member*> entered = nullptr;
constinit std::uint64_t lineage = 0;
constinit std::uint64_t identity = 0;
constinit std::atomic<std::uint64_t> forks = 0;

void mix(std::uint64_t& hash, std::uint64_t value) { hash = (hash ^ value) * 0x100000001b3U + 1; }
void mix_into_lineage(std::uint64_t value) { mix(lineage, value); }

/// Long numbers are left out, as ports and process ids change.
void mix_into_lineage(std::string_view argument) {
  constexpr std::string_view digits = "0123456789";
  while (!argument.empty()) {
    const std::string_view number = argument.substr(0, argument.find_first_not_of(digits));
    const std::string_view part = number.empty() ? argument.substr(0, 1) : number;
    for (const char c : number.size() > 3 ? "" : part)
      mix_into_lineage(static_cast<unsigned char>(c));
    argument.remove_prefix(part.size());
  }
  mix_into_lineage(0U);
}

[[gnu::constructor]] void follow_lineage(int count, char** arguments) {
  for (const char* argument : std::span{arguments, static_cast<std::size_t>(count)})
    mix_into_lineage(std::string_view{argument});
  mix_into_lineage(exec::variable(exec::host_variable));
  identity = std::hash<std::string_view>{}(program_invocation_short_name);
  mix(identity, static_cast<std::uint64_t>(count));
  pthread_atfork([] { ++forks; }, nullptr,
                 [] {
                   mix(identity, forks);
                   mix_into_lineage(forks.exchange(0));
                   entered = nullptr;
                 });
  on_exit(
      [](int status, void* /*argument*/) {
        if (exec::Member* member = entered) member->exit_status = status & 0xff;
      },
      nullptr);
}

void note_stack(exec::Member& member) {
  std::array<std::uintptr_t, exec::stored_frames> frames{};
  walk_stack(frames);
  store_stack(frames, member.stack);
  member.has_stack = true;
}

void on_signal(int number) {
  const int code = errno;
  exec::Member* member = entered;
  const bool asked = number == exec::ProcessTable::stack_signal();
  if (member != nullptr && (asked || member->crashed_with.exchange(number) == 0))
    note_stack(*member);
  // The default action is back, and follows when this returns.
  if (!asked) static_cast<void>(raise(number));
  errno = code;
}

}  // namespace

exec::ProcessTable* process_table() {
  static exec::ProcessTable* const mapped = []() -> exec::ProcessTable* {
    try {
      return in_a_run() && settings().checks
                 ? &map_run_file<exec::ProcessTable>(exec::process_table_name)
                 : nullptr;
    } catch (const std::system_error& failure) {
      // A process that cannot even reach its run says so when it looks for a device.
      if (failure.code() == std::errc::too_many_files_open) {
        io::complain(fmt::format("{} is not watched for crashes: {}", program_invocation_short_name,
                                 failure.what()));
      }
      return nullptr;
    }
  }();
  return mapped;
}

exec::Member* own_member() {
  if (entered != nullptr || process_table() == nullptr) return entered;
  const std::uint32_t index = process_table()->count++;
  if (index >= process_table()->slots.size()) return nullptr;
  exec::Member& member = process_table()->slots.at(index);
  member.start_time = exec::start_time_of(getpid()).value_or(0);
  member.name.assign(program_invocation_short_name);
  member.tag.assign(own_tag());
  member.rank = exec::own_rank();
  member.is_the_command = counters().command == getpid();
  member.pid = getpid();
  exec::Member* none = nullptr;
  // Another thread may have been first.
  if (!entered.compare_exchange_strong(none, &member)) member.pid = 0;
  return entered;
}

std::uint32_t index_of(const exec::Member& member) {
  return static_cast<std::uint32_t>(&member - process_table()->slots.data());
}

void note_listening() {
  auto was = exec::Member::Server::no;
  if (exec::Member* member = own_member())
    member->server.compare_exchange_strong(was, exec::Member::Server::unvisited);
}

void note_visitor() {
  if (exec::Member* member = own_member()) member->server = exec::Member::Server::visited;
}

void watch_for_crashes() {
  // For a stack that has overflowed.
  static std::array<char, 128 * KiB> spare{};
  stack_t present{};
  const stack_t own{spare.data(), 0, spare.size()};
  if (sigaltstack(nullptr, &present) == 0 && present.ss_flags == SS_DISABLE)
    sigaltstack(&own, nullptr);
  const int asking = exec::ProcessTable::stack_signal();
  for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, asking}) {
    struct sigaction action{};
    if (sigaction(number, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) continue;
    action.sa_handler = on_signal;
    action.sa_flags = SA_ONSTACK | (number == asking ? SA_RESTART : static_cast<int>(SA_RESETHAND));
    sigaction(number, &action, nullptr);
  }
}

std::uint64_t stable_identity() { return identity; }

std::string own_tag() { return fmt::format("@{:04x}", lineage * 0x9e3779b97f4a7c15U >> 48U); }

}  // namespace verbsim::preload
