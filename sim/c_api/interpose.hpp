#pragma once

#include "c_api/next_symbol.hpp"

/// Starts the definition of a C library function, as `own_NAME`. Under that name it need not agree
/// with the inline forms and attributes that the library's headers give it.
#define VERBSIM_INTERPOSE(result, name, ...)                \
  extern "C" result own_##name(__VA_ARGS__) __asm__(#name); \
  extern "C" result own_##name(__VA_ARGS__)

#define VERBSIM_NEXT(name) \
  verbsim::c_api::next<own_##name, verbsim::c_api::library_of(#name) != nullptr>(#name)

namespace verbsim::c_api {

/// For a real function, such as open, whose arguments after the `Fixed` ones are optional.
template <class... Fixed, class Result, class... All>
auto variadic(Result (*function)(All...)) {
  return reinterpret_cast<Result (*)(Fixed..., ...)>(reinterpret_cast<void (*)()>(function));
}

}  // namespace verbsim::c_api
