/** \file
   What `verbsim ctl` does, for a C or C++ program that runs under `verbsim exec`. Any thread may
   call these. There is nothing to link. */
#pragma once

#include <dlfcn.h>

#include <string.h>

/* NOLINTBEGIN(modernize-*, cppcoreguidelines-*): this is C. */

/* Not for users. `text` is a rule, and then the result or the error, until the thread's next call.
 */
static inline long long verbsim_detail_ctl(const char* operation, long long id, const char** text) {
  long long (*entry)(const char*, long long, const char**) = NULL;
  void* program = dlopen(NULL, RTLD_LAZY);
  void* symbol = dlsym(program, "verbsim_ctl_entry");
  dlclose(program);
  memcpy((void*)&entry, (void*)&symbol, sizeof entry); /* NOLINT(*-security.insecureAPI.*) */
  if (entry != NULL) return entry(operation, id, text);
  *text = "the program is not running under verbsim exec";
  return -1;
}

/** Puts a rule in force, written as for --fault, and returns its id once every process sees it.
   Each of these functions gives -1 or NULL if it fails. */
static inline long long verbsim_ctl_inject(const char* rule) {
  return verbsim_detail_ctl("inject", 0, &rule);
}

/** Ends one rule, or with 0 all that were injected. Returns 0. */
static inline int verbsim_ctl_clear(long long id) {
  const char* text = NULL;
  return (int)verbsim_detail_ctl("clear", id, &text);
}

/** How often a rule has fired, in all processes together. */
static inline long long verbsim_ctl_fired(long long id) {
  const char* text = NULL;
  return verbsim_detail_ctl("fired", id, &text);
}

/** What `verbsim ctl status --json` prints. It lasts until the thread's next call of these. */
static inline const char* verbsim_ctl_status(void) {
  const char* text = NULL;
  return verbsim_detail_ctl("status", 0, &text) == 0 ? text : NULL;
}

/** Has this process's adapter take a range for GPU memory, until it is unmarked. Returns 0. */
static inline int verbsim_ctl_mark_gpu_memory(const void* start, size_t length) {
  const char* range = (const char*)start;
  return (int)verbsim_detail_ctl("mark", (long long)length, &range);
}

/** Ends the marking that starts there. Returns 0. */
static inline int verbsim_ctl_unmark_gpu_memory(const void* start) {
  const char* range = (const char*)start;
  return (int)verbsim_detail_ctl("unmark", 0, &range);
}

/** Why the thread's latest call failed. */
static inline const char* verbsim_ctl_error(void) {
  const char* text = NULL;
  verbsim_detail_ctl("error", 0, &text);
  return text;
}

/* NOLINTEND(modernize-*, cppcoreguidelines-*) */
