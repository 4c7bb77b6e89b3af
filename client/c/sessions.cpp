#include <charconv>

#include "client/c/handles.hpp"
#include "client/c/option_text.hpp"

using namespace shmbroker::c;  // NOLINT(google-build-using-namespace)

shmbroker::Timeout shmbroker::c::parse_timeout(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) refuse_value(text, "seconds, such as 0.5");
  return seconds(value);
}

const char* shmb_version() { return shmbroker::version().data(); }

shmb_status shmb_session_open(const char* name, const char* const* options, shmb_session** session) {
  return open_handle(session, [&] {
    return shmbroker::Session::open(text_of(name), parse_options<shmbroker::SessionOptions>(options));
  });
}

void shmb_session_close(shmb_session* session) { delete session; }

shmb_status shmb_session_allocate(shmb_session* session, size_t size, double timeout, shmb_message* message) {
  return allocate(session, size, 64, timeout, message);
}

void shmb_session_interrupt(shmb_session* session) {
  if (session != nullptr) session->interrupt();
}

void shmb_session_resume(shmb_session* session) {
  if (session != nullptr) session->resume();
}
