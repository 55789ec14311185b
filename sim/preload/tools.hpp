// ThreadSanitizer and valgrind, as they may watch the program.
#pragma once

#include <cstddef>
#include <verbsim/core/detail/debugging_tools.hpp>
#include <verbsim/core/detail/trace_event.hpp>

#if __has_include(<valgrind/memcheck.h>)
#include <valgrind/memcheck.h>
#else
#define RUNNING_ON_VALGRIND 0
#define VALGRIND_MAKE_MEM_DEFINED(bytes, size) (static_cast<void>(bytes), size)
#define VALGRIND_DISABLE_ERROR_REPORTING
#define VALGRIND_ENABLE_ERROR_REPORTING
#endif

// NOLINTBEGIN(*-reserved-identifier, *-identifier-naming): null unless the program has the runtime.
extern "C" {
[[gnu::weak]] void AnnotateIgnoreWritesBegin(const char* file, int line);
[[gnu::weak]] void AnnotateIgnoreWritesEnd(const char* file, int line);
[[gnu::weak]] void AnnotateIgnoreSyncBegin(const char* file, int line);
[[gnu::weak]] void AnnotateIgnoreSyncEnd(const char* file, int line);
[[gnu::weak]] void __tsan_acquire(void* address);
[[gnu::weak]] void __tsan_release(void* address);
}
// NOLINTEND(*-reserved-identifier, *-identifier-naming)

namespace verbsim::preload {

class Tools final : public detail::DebuggingTools {
 public:
  /// Call it before the adapter's lock is first taken.
  static void look_for() {
    static constinit Tools tools;
    if (active == nullptr && (has_race_detector() || has_valgrind())) active = &tools;
  }

  static bool has_valgrind() { return RUNNING_ON_VALGRIND != 0; }

  /// Ignoring writes ignores reads too. A visible lock would order all threads that make verbs
  /// calls, and so hide their races.
  void hide() override {
    if (!has_race_detector() || hidden++ != 0) return;
    AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
    AnnotateIgnoreSyncBegin(__FILE__, __LINE__);
  }
  void reveal() override {
    if (!has_race_detector() || --hidden != 0) return;
    AnnotateIgnoreSyncEnd(__FILE__, __LINE__);
    AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
  }

  void release(const void* queue) override { order(__tsan_release, queue); }
  void acquire(const void* queue) override { order(__tsan_acquire, queue); }

  void mark_defined(const void* bytes, std::size_t size) override {
    static_cast<void>(VALGRIND_MAKE_MEM_DEFINED(bytes, size));
  }

 private:
  /// When verbsim itself is instrumented, its own races are what is sought.
  static bool has_race_detector() {
#ifdef VERBSIM_SANITIZED
    return false;
#else
    return __tsan_acquire != nullptr && AnnotateIgnoreSyncBegin != nullptr;
#endif
  }

  static void order(void (*edge)(void*), const void* queue) {
    if (!has_race_detector()) return;
    if (hidden != 0) AnnotateIgnoreSyncEnd(__FILE__, __LINE__);
    edge(const_cast<void*>(queue));
    if (hidden != 0) AnnotateIgnoreSyncBegin(__FILE__, __LINE__);
  }

  static inline thread_local int hidden = 0;
};

/// Keeps valgrind from reporting a recording of bytes that the program has never set.
class UncheckedTap final : public detail::Tap {
 public:
  explicit UncheckedTap(detail::Tap& inner) : inner_(inner) {}

  void see(const detail::TraceEvent& event, const detail::Packet* packet) override {
    VALGRIND_DISABLE_ERROR_REPORTING;
    inner_.see(event, packet);
    VALGRIND_ENABLE_ERROR_REPORTING;
  }

 private:
  detail::Tap& inner_;
};

}  // namespace verbsim::preload
