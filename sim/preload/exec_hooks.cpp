// The C library's calls that start a program. None of them calls another where it can be
// interposed.
#include <alloca.h>
#include <sys/types.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstddef>
#include <cstdio>

#include "c_api/interpose.hpp"
#include "preload/child_environment.hpp"

namespace {

using Words = char* const*;

const verbsim::preload::ChildEnvironment& environment() {
  static const verbsim::preload::ChildEnvironment at_load;
  return at_load;
}

[[gnu::constructor]] void note_environment() { environment(); }

/// For the calls that take their arguments one by one, and perhaps an environment after them.
int with_listed(int (*start)(const char*, Words, Words), const char* program, const char* first,
                va_list rest, bool has_environment) {
  va_list counting;
  va_copy(counting, rest);
  std::size_t count = 0;
  for (const char* word = first; word != nullptr; word = va_arg(counting, const char*)) ++count;
  Words variables = has_environment ? va_arg(counting, Words) : environ;
  va_end(counting);
  auto** words = static_cast<char**>(alloca((count + 1) * sizeof(char*)));
  words[0] = const_cast<char*>(first);
  for (std::size_t i = 1; i <= count; ++i) words[i] = va_arg(rest, char*);
  return start(program, words, variables);
}

}  // namespace

VERBSIM_INTERPOSE(int, execve, const char* path, Words arguments, Words given) {
  return environment().complete(
      given, [&](Words variables) { return VERBSIM_NEXT(execve)(path, arguments, variables); });
}

VERBSIM_INTERPOSE(int, execvpe, const char* file, Words arguments, Words given) {
  return environment().complete(
      given, [&](Words variables) { return VERBSIM_NEXT(execvpe)(file, arguments, variables); });
}

VERBSIM_INTERPOSE(int, fexecve, int fd, Words arguments, Words given) {
  return environment().complete(
      given, [&](Words variables) { return VERBSIM_NEXT(fexecve)(fd, arguments, variables); });
}

VERBSIM_INTERPOSE(int, execveat, int at, const char* path, Words arguments, Words given,
                  int flags) {
  return environment().complete(given, [&](Words variables) {
    return VERBSIM_NEXT(execveat)(at, path, arguments, variables, flags);
  });
}

VERBSIM_INTERPOSE(int, execv, const char* path, Words arguments) {
  return own_execve(path, arguments, environ);
}

VERBSIM_INTERPOSE(int, execvp, const char* file, Words arguments) {
  return own_execvpe(file, arguments, environ);
}

// NOLINTBEGIN(modernize-avoid-variadic-functions): they are the C library's.
VERBSIM_INTERPOSE(int, execl, const char* path, const char* first, ...) {
  va_list rest;
  va_start(rest, first);
  const int result = with_listed(own_execve, path, first, rest, false);
  va_end(rest);
  return result;
}

VERBSIM_INTERPOSE(int, execle, const char* path, const char* first, ...) {
  va_list rest;
  va_start(rest, first);
  const int result = with_listed(own_execve, path, first, rest, true);
  va_end(rest);
  return result;
}

VERBSIM_INTERPOSE(int, execlp, const char* file, const char* first, ...) {
  va_list rest;
  va_start(rest, first);
  const int result = with_listed(own_execvpe, file, first, rest, false);
  va_end(rest);
  return result;
}
// NOLINTEND(modernize-avoid-variadic-functions)

VERBSIM_INTERPOSE(int, posix_spawn, pid_t* child, const char* path, const void* actions,
                  const void* attributes, Words arguments, Words given) {
  return environment().complete(given, [&](Words variables) {
    return VERBSIM_NEXT(posix_spawn)(child, path, actions, attributes, arguments, variables);
  });
}

VERBSIM_INTERPOSE(int, posix_spawnp, pid_t* child, const char* file, const void* actions,
                  const void* attributes, Words arguments, Words given) {
  return environment().complete(given, [&](Words variables) {
    return VERBSIM_NEXT(posix_spawnp)(child, file, actions, attributes, arguments, variables);
  });
}

VERBSIM_INTERPOSE(int, system, const char* command) {
  environment().complete_own();
  return VERBSIM_NEXT(system)(command);
}

VERBSIM_INTERPOSE(FILE*, popen, const char* command, const char* mode) {
  environment().complete_own();
  return VERBSIM_NEXT(popen)(command, mode);
}
