// For a program that is built with ThreadSanitizer and linked to the ordinary library.
//
// The sanitizer does not see our atomic operations, or those of other processes. It would take each buffer
// that passes between threads for a race, and also what it sees of our own work through malloc, memcpy and
// close. So each call hides its work, and counts as a point where its thread meets all others that call.
#pragma once

// NOLINTBEGIN(*-reserved-identifier, cert-dcl*, readability-identifier-naming): the sanitizer's names
extern "C" {
[[gnu::weak, gnu::visibility("default")]] void __tsan_acquire(void* address);
[[gnu::weak, gnu::visibility("default")]] void __tsan_release(void* address);
[[gnu::weak, gnu::visibility("default")]] void AnnotateIgnoreWritesBegin(const char* file, int line);
[[gnu::weak, gnu::visibility("default")]] void AnnotateIgnoreWritesEnd(const char* file, int line);
}
// NOLINTEND(*-reserved-identifier, cert-dcl*, readability-identifier-naming)

namespace shmbroker::detail {

/// A library that is itself sanitized hides nothing.
inline bool has_thread_sanitizer() {
#ifdef SHMBROKER_SANITIZED
  return false;
#else
  return __builtin_expect(static_cast<long>(&__tsan_acquire != nullptr), 0) != 0;
#endif
}

/// Lives for one call of the SDK.
class Handover {
 public:
  Handover() noexcept {
    if (has_thread_sanitizer()) begin();
  }
  Handover(const Handover&) = delete;
  Handover& operator=(const Handover&) = delete;
  ~Handover() {
    if (has_thread_sanitizer()) end();
  }

 private:
  // The annotations cover reads too.
  [[gnu::cold, gnu::noinline]] static void begin() noexcept {
    __tsan_release(&meeting_place);
    AnnotateIgnoreWritesBegin("", 0);
  }
  [[gnu::cold, gnu::noinline]] static void end() noexcept {
    AnnotateIgnoreWritesEnd("", 0);
    __tsan_acquire(&meeting_place);
  }

  static inline long meeting_place = 0;
};

}  // namespace shmbroker::detail
