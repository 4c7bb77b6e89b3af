#include "client/base/errors.hpp"
#include "proto/names.hpp"

namespace shmbroker {
namespace {

class Category final : public std::error_category {
 public:
  [[nodiscard]] const char* name() const noexcept override { return "shmbroker"; }
  [[nodiscard]] std::string message(int value) const override {
    return std::string(proto::name_of(static_cast<Errc>(value)));
  }
};

}  // namespace

const std::error_category& error_category() noexcept {
  static const Category category;
  return category;
}

Error::Error(Errc errc, const std::string& text) : std::system_error(make_error_code(errc)), text_(text) {}

const char* Error::what() const noexcept { return text_.what(); }

std::string_view to_string(Status status) noexcept {
  switch (status) {
    case Status::ok:
      return "ok";
    case Status::timeout:
      return "timeout";
    case Status::end_of_stream:
      return "end_of_stream";
    case Status::peer_lost:
      return "peer_lost";
    case Status::interrupted:
      return "interrupted";
    case Status::mark:
      return "mark";
  }
  return "unknown";
}

namespace detail {

void throw_status(Status status) {
  if (status == Status::timeout)
    fail(Errc::timeout, "the call timed out; wait longer, or test the Result first");
  if (status == Status::end_of_stream)
    fail(Errc::end_of_stream, "the stream has ended; test the Result first");
  if (status == Status::peer_lost)
    fail(Errc::peer_lost, "a sender died or aborted, so the stream may be cut off");
  if (status == Status::mark)
    fail(Errc::mark, "a mark has come in place of a message; test the Result first");
  fail(Errc::interrupted, "the session or this object was interrupted; call its resume() to go on");
}

void throw_no_replies(std::string_view subject, Pattern pattern) {
  fail(Errc::invalid_argument, subject, "a ", proto::name_of(pattern),
       " has no replies; open the channel with Pattern::request");
}

void throw_needs_request(std::string_view subject) {
  fail(Errc::invalid_argument, subject, "its pattern is request; call request() in place of send()");
}

void throw_no_request(std::string_view subject) {
  fail(Errc::invalid_argument, subject, "no request is open; reply once after each receive");
}

void throw_needs_shmem(std::string_view subject, std::string_view feature) {
  fail(Errc::conflict, subject, "only shared memory has ", feature,
       "; give the channel transport=shmem, or use that on the channel before or behind it");
}

void throw_old_daemon(std::string_view subject, std::string_view feature) {
  fail(Errc::version_mismatch, subject, "the daemon is of a release that lacks ", feature, "; upgrade it");
}

void throw_closed(std::string_view what) {
  fail(Errc::closed, "this ", what, " was closed or moved from; open another");
}

void rethrow_about(std::string_view subject) {
  try {
    throw;
  } catch (const Error&) {
    throw;
  } catch (const proto::Refusal& refusal) {
    fail(refusal.errc(), subject, refusal.what());
  } catch (const std::system_error& error) {
    if (error.code() == std::errc::resource_unavailable_try_again) {
      fail(Errc::limit_exceeded, subject, error.what(),
           "; raise this process's limit on threads (ulimit -u, or pids.max of its cgroup) or on memory");
    }
    if (error.code() != std::errc::too_many_files_open) fail(Errc::system, subject, error.what());
    fail(Errc::limit_exceeded, subject, error.what(),
         "; close some, or raise this process's limit (ulimit -n)");
  }
}

}  // namespace detail
}  // namespace shmbroker
