// UCX and Open MPI patch munmap and its kin, and then make the system calls through syscall().
#include "c_api/interpose.hpp"
#include "preload/hooks.hpp"

using namespace verbsim;

VERBSIM_INTERPOSE(long, syscall, long number, long first, long second, long third, long fourth,
                  long fifth, long sixth) {
  const preload::SystemCallArguments call{number, {first, second, third, fourth, fifth, sixth}};
  if (preload::may_change_memory(number))
    return preload::change_memory(call, __builtin_return_address(0));
  return preload::may_close_descriptors(number) ? preload::close_descriptors(call) : call.make();
}

long preload::SystemCallArguments::make() const {
  const auto& [first, second, third, fourth, fifth, sixth] = words;
  return c_api::variadic<long>(VERBSIM_NEXT(syscall))(number, first, second, third, fourth, fifth,
                                                      sixth);
}
