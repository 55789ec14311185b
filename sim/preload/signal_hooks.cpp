// Memory can also change where no hook sees it, so the adapter's own faults are caught. The handler
// stays in front of the program's, which gets every other SIGSEGV and SIGBUS as it asked.
#include <pthread.h>
#include <ucontext.h>

#include <array>
#include <atomic>
#include <csignal>
#include <utility>
#include <verbsim/core/detail/dma.hpp>

#include "c_api/interpose.hpp"
#include "preload/hooks.hpp"

namespace {

using Action = struct sigaction;

constinit std::atomic<bool> catching = false;
constinit std::array<Action, 2> programs_actions{};

Action& programs_action(int number) { return programs_actions.at(number == SIGBUS ? 1 : 0); }
bool is_caught(int number) { return catching && (number == SIGSEGV || number == SIGBUS); }
int real_sigaction(int number, const Action* action, Action* old);

void on_fault(int number, siginfo_t* info, void* context) {
  const bool was_sent = info->si_code <= 0;
  if (!was_sent && std::exchange(verbsim::detail::dma_in_progress, false)) {
    pthread_sigmask(SIG_SETMASK, &static_cast<ucontext_t*>(context)->uc_sigmask, nullptr);
    throw verbsim::detail::DmaFault{};
  }
  const Action wanted = programs_action(number);
  if (wanted.sa_handler == SIG_IGN && was_sent) return;
  if (wanted.sa_handler == SIG_DFL || wanted.sa_handler == SIG_IGN) {
    // A fault comes again when this returns.
    const Action by_default{};
    real_sigaction(number, &by_default, nullptr);
    if (was_sent) static_cast<void>(raise(number));
    return;
  }
  if ((static_cast<unsigned>(wanted.sa_flags) & SA_RESETHAND) != 0) programs_action(number) = {};
  if ((wanted.sa_flags & SA_SIGINFO) != 0) {
    wanted.sa_sigaction(number, info, context);
  } else {
    wanted.sa_handler(number);
  }
}

/// The program's mask and stack apply, as its handler runs inside ours.
int stand_in_front(int number, const Action& wanted) {
  programs_action(number) = wanted;
  Action own = wanted;
  own.sa_sigaction = on_fault;
  own.sa_flags = (wanted.sa_flags & (SA_ONSTACK | SA_NODEFER | SA_RESTART)) | SA_SIGINFO |
                 (wanted.sa_handler == SIG_DFL ? SA_ONSTACK : 0);
  return real_sigaction(number, &own, nullptr);
}

Action as_the_program_sees(int number) {
  Action present{};
  real_sigaction(number, nullptr, &present);
  return present.sa_sigaction == on_fault ? programs_action(number) : present;
}

}  // namespace

VERBSIM_INTERPOSE(int, sigaction, int number, const Action* action, Action* old) {
  if (!is_caught(number)) return real_sigaction(number, action, old);
  const Action before = as_the_program_sees(number);
  const int result = action != nullptr ? stand_in_front(number, *action) : 0;
  if (old != nullptr) *old = before;
  return result;
}

VERBSIM_INTERPOSE(sighandler_t, signal, int number, sighandler_t handler) {
  if (!is_caught(number) || handler == SIG_ERR) return VERBSIM_NEXT(signal)(number, handler);
  const Action before = as_the_program_sees(number);
  Action action{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  return stand_in_front(number, action) == 0 ? before.sa_handler : SIG_ERR;
}

namespace {

int real_sigaction(int number, const Action* action, Action* old) {
  return VERBSIM_NEXT(sigaction)(number, action, old);
}

}  // namespace

void verbsim::preload::catch_dma_faults() {
  for (const int number : {SIGSEGV, SIGBUS}) stand_in_front(number, as_the_program_sees(number));
  catching = true;
}
