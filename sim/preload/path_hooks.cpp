// The C library's calls that take a path.
#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/limits.h>
#include <cstdio>

#include <array>
#include <cstring>
#include "c_api/interpose.hpp"
#include "preload/hooks.hpp"
#include "preload/view.hpp"

using verbsim::c_api::variadic;
using verbsim::preload::before_opening;
using verbsim::preload::Redirected;

static bool truncates(int flags) { return (flags & (O_TRUNC | O_EXCL)) == O_TRUNC; }
static bool truncates(const char* mode) {
  return *mode == 'w' && std::strchr(mode, 'x') == nullptr;
}

VERBSIM_INTERPOSE(int, open, const char* path, int flags, mode_t mode) {
  before_opening(AT_FDCWD, path, truncates(flags));
  return variadic<const char*, int>(VERBSIM_NEXT(open))(Redirected{path}.path(), flags, mode);
}

VERBSIM_INTERPOSE(int, openat, int at, const char* path, int flags, mode_t mode) {
  before_opening(at, path, truncates(flags));
  return variadic<int, const char*, int>(VERBSIM_NEXT(openat))(at, Redirected{path}.path(), flags,
                                                               mode);
}

VERBSIM_INTERPOSE(int, open64, const char* path, int flags, mode_t mode) {
  before_opening(AT_FDCWD, path, truncates(flags));
  return variadic<const char*, int>(VERBSIM_NEXT(open64))(Redirected{path}.path(), flags, mode);
}

VERBSIM_INTERPOSE(int, openat64, int at, const char* path, int flags, mode_t mode) {
  before_opening(at, path, truncates(flags));
  return variadic<int, const char*, int>(VERBSIM_NEXT(openat64))(at, Redirected{path}.path(), flags,
                                                                 mode);
}

VERBSIM_INTERPOSE(FILE*, fopen, const char* path, const char* mode) {
  before_opening(AT_FDCWD, path, truncates(mode));
  return VERBSIM_NEXT(fopen)(Redirected{path}.path(), mode);
}

VERBSIM_INTERPOSE(int, __open_2, const char* path, int flags) {
  before_opening(AT_FDCWD, path, truncates(flags));
  return VERBSIM_NEXT(__open_2)(Redirected{path}.path(), flags);
}

VERBSIM_INTERPOSE(int, __openat_2, int at, const char* path, int flags) {
  before_opening(at, path, truncates(flags));
  return VERBSIM_NEXT(__openat_2)(at, Redirected{path}.path(), flags);
}

VERBSIM_INTERPOSE(int, stat, const char* path, void* into) {
  return VERBSIM_NEXT(stat)(Redirected{path}.path(), into);
}

VERBSIM_INTERPOSE(int, lstat, const char* path, void* into) {
  return VERBSIM_NEXT(lstat)(Redirected{path}.path(), into);
}

VERBSIM_INTERPOSE(int, fstatat, int at, const char* path, void* into, int flags) {
  return VERBSIM_NEXT(fstatat)(at, Redirected{path}.path(), into, flags);
}

VERBSIM_INTERPOSE(int, scandir, const char* path, void* into, void* filter, void* order) {
  return VERBSIM_NEXT(scandir)(Redirected{path}.path(), into, filter, order);
}

VERBSIM_INTERPOSE(FILE*, fopen64, const char* path, const char* mode) {
  before_opening(AT_FDCWD, path, truncates(mode));
  return VERBSIM_NEXT(fopen64)(Redirected{path}.path(), mode);
}

VERBSIM_INTERPOSE(int, __open64_2, const char* path, int flags) {
  before_opening(AT_FDCWD, path, truncates(flags));
  return VERBSIM_NEXT(__open64_2)(Redirected{path}.path(), flags);
}

VERBSIM_INTERPOSE(int, __openat64_2, int at, const char* path, int flags) {
  before_opening(at, path, truncates(flags));
  return VERBSIM_NEXT(__openat64_2)(at, Redirected{path}.path(), flags);
}

VERBSIM_INTERPOSE(int, stat64, const char* path, void* into) {
  return VERBSIM_NEXT(stat64)(Redirected{path}.path(), into);
}

VERBSIM_INTERPOSE(int, lstat64, const char* path, void* into) {
  return VERBSIM_NEXT(lstat64)(Redirected{path}.path(), into);
}

VERBSIM_INTERPOSE(int, fstatat64, int at, const char* path, void* into, int flags) {
  return VERBSIM_NEXT(fstatat64)(at, Redirected{path}.path(), into, flags);
}

VERBSIM_INTERPOSE(int, scandir64, const char* path, void* into, void* filter, void* order) {
  return VERBSIM_NEXT(scandir64)(Redirected{path}.path(), into, filter, order);
}

VERBSIM_INTERPOSE(int, statx, int at, const char* path, int flags, unsigned mask, void* into) {
  return VERBSIM_NEXT(statx)(at, Redirected{path}.path(), flags, mask, into);
}

VERBSIM_INTERPOSE(DIR*, opendir, const char* path) {
  return VERBSIM_NEXT(opendir)(Redirected{path}.path());
}

VERBSIM_INTERPOSE(int, chdir, const char* path) {
  return VERBSIM_NEXT(chdir)(Redirected{path}.path());
}

VERBSIM_INTERPOSE(int, access, const char* path, int mode) {
  return VERBSIM_NEXT(access)(Redirected{path}.path(), mode);
}

VERBSIM_INTERPOSE(int, eaccess, const char* path, int mode) {
  return VERBSIM_NEXT(eaccess)(Redirected{path}.path(), mode);
}

VERBSIM_INTERPOSE(int, euidaccess, const char* path, int mode) {
  return VERBSIM_NEXT(euidaccess)(Redirected{path}.path(), mode);
}

VERBSIM_INTERPOSE(int, faccessat, int at, const char* path, int mode, int flags) {
  return VERBSIM_NEXT(faccessat)(at, Redirected{path}.path(), mode, flags);
}

VERBSIM_INTERPOSE(ssize_t, readlink, const char* path, char* into, size_t size) {
  return VERBSIM_NEXT(readlink)(Redirected{path}.path(), into, size);
}

VERBSIM_INTERPOSE(ssize_t, readlinkat, int at, const char* path, char* into, size_t size) {
  return VERBSIM_NEXT(readlinkat)(at, Redirected{path}.path(), into, size);
}

VERBSIM_INTERPOSE(ssize_t, __readlink_chk, const char* path, char* into, size_t size, size_t room) {
  return VERBSIM_NEXT(__readlink_chk)(Redirected{path}.path(), into, size, room);
}

VERBSIM_INTERPOSE(ssize_t, getxattr, const char* path, const char* name, void* into, size_t size) {
  return VERBSIM_NEXT(getxattr)(Redirected{path}.path(), name, into, size);
}

VERBSIM_INTERPOSE(ssize_t, lgetxattr, const char* path, const char* name, void* into, size_t size) {
  return VERBSIM_NEXT(lgetxattr)(Redirected{path}.path(), name, into, size);
}

VERBSIM_INTERPOSE(ssize_t, listxattr, const char* path, char* into, size_t size) {
  return VERBSIM_NEXT(listxattr)(Redirected{path}.path(), into, size);
}

VERBSIM_INTERPOSE(ssize_t, llistxattr, const char* path, char* into, size_t size) {
  return VERBSIM_NEXT(llistxattr)(Redirected{path}.path(), into, size);
}

// Programs built before glibc 2.33 call these.

VERBSIM_INTERPOSE(int, __xstat, int /*version*/, const char* path, void* into) {
  return own_stat(path, into);
}

VERBSIM_INTERPOSE(int, __lxstat, int /*version*/, const char* path, void* into) {
  return own_lstat(path, into);
}

VERBSIM_INTERPOSE(int, __fxstatat, int /*version*/, int at, const char* path, void* into,
                  int flags) {
  return own_fstatat(at, path, into, flags);
}

VERBSIM_INTERPOSE(int, __xstat64, int /*version*/, const char* path, void* into) {
  return own_stat64(path, into);
}

VERBSIM_INTERPOSE(int, __lxstat64, int /*version*/, const char* path, void* into) {
  return own_lstat64(path, into);
}

VERBSIM_INTERPOSE(int, __fxstatat64, int /*version*/, int at, const char* path, void* into,
                  int flags) {
  return own_fstatat64(at, path, into, flags);
}

VERBSIM_INTERPOSE(char*, realpath, const char* path, char* into) {
  const Redirected shown{path};
  std::array<char, PATH_MAX> resolved{};
  // Before glibc 2.36, the version that is found does not allocate.
  if (VERBSIM_NEXT(realpath)(shown.path(), into != nullptr ? into : resolved.data()) == nullptr)
    return nullptr;
  if (into == nullptr) into = strdup(resolved.data());
  if (into != nullptr && shown.changed()) verbsim::preload::hide_view(into);
  return into;
}

VERBSIM_INTERPOSE(char*, __realpath_chk, const char* path, char* into, size_t room) {
  return room >= PATH_MAX ? own_realpath(path, into)
                          : VERBSIM_NEXT(__realpath_chk)(path, into, room);
}

VERBSIM_INTERPOSE(char*, canonicalize_file_name, const char* path) {
  return own_realpath(path, nullptr);
}

/// Its own calls stay inside the C library, unless it is given others.
VERBSIM_INTERPOSE(int, glob, const char* pattern, int flags, void* on_error, glob_t* found) {
  if ((flags & GLOB_ALTDIRFUNC) == 0 &&
      (Redirected{pattern}.changed() || std::string_view{pattern}.starts_with("/sys/"))) {
    flags |= GLOB_ALTDIRFUNC;
    found->gl_opendir = [](const char* path) -> void* { return own_opendir(path); };
    // NOLINTNEXTLINE(concurrency-mt-unsafe): the stream is this call's own.
    found->gl_readdir = [](void* folder) { return readdir(static_cast<DIR*>(folder)); };
    found->gl_closedir = [](void* folder) { closedir(static_cast<DIR*>(folder)); };
    found->gl_stat = [](const char* path, struct stat* into) { return own_stat(path, into); };
    found->gl_lstat = [](const char* path, struct stat* into) { return own_lstat(path, into); };
  }
  return VERBSIM_NEXT(glob)(pattern, flags, on_error, found);
}

VERBSIM_INTERPOSE(int, glob64, const char* pattern, int flags, void* on_error, glob_t* found) {
  static_assert(sizeof(dirent) == sizeof(dirent64));
  return own_glob(pattern, flags, on_error, found);
}
