// The control connection: one request at a time, from any thread. When the daemon restarts, it connects again
// and repeats the request under the same id. Failures are proto::Refusal or std::system_error.
#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "client/base/deadline.hpp"
#include "client/base/forks.hpp"
#include "proto/messages.hpp"
#include "proto/words.hpp"

namespace shmbroker::detail {

template <class Body>
struct Response {
  Body body{};
  std::unique_lock<std::mutex> no_forks{};  // held while `fds` may be open
  std::vector<os::Fd> fds{};
};

class Connection {
 public:
  /// Waits for a daemon, and agrees on versions with it.
  Connection(const std::optional<std::string>& path, std::optional<Timeout> timeout);

  [[nodiscard]] const Birth& birth() const { return birth_; }
  [[nodiscard]] const std::string& path() const { return path_; }

  /// From here on it waits for a daemon for as long as `check` does not throw. An open that ends without
  /// its reply goes to `withdraw`, since the daemon may have made the endpoint, or may yet make it.
  void bind(const proto::Rejoin& membership, std::function<void()> check,
            std::function<void(proto::Withdrawal)> withdraw);

  template <class Request>
  Response<typename Request::Reply> call(const Request& request) {
    const std::lock_guard lock(mutex_);
    return expect<typename Request::Reply>(exchange(request));
  }

  /// Gives up at the deadline, or if another thread is using the connection.
  std::optional<Response<proto::Reply>> try_call(const proto::Request& request, Clock::time_point deadline);

 private:
  template <class Body>
  static Response<Body> expect(Response<proto::Reply> response) {
    auto* body = std::get_if<Body>(&response.body);
    if (body == nullptr) refuse_reply(response.body);
    return {std::move(*body), std::move(response.no_forks), std::move(response.fds)};
  }
  [[noreturn]] static void refuse_reply(const proto::Reply& reply);

  Response<proto::Reply> exchange(const proto::Request& request);
  void connect();
  /// One attempt. Returns the errno if no daemon answers, or 0.
  int try_connect(Clock::time_point deadline);
  /// Empty at the deadline, or if the connection is lost; the socket is then closed.
  std::optional<Response<proto::Reply>> round_trip(const proto::Envelope<proto::Request>& request,
                                                   Clock::time_point deadline);
  std::optional<Response<proto::Reply>> await_reply(Clock::time_point deadline);
  void disconnect();

  Birth birth_;
  std::string path_;
  Timeout timeout_;
  std::mutex mutex_;
  os::Fd socket_;
  std::uint64_t last_id_ = 0;
  bool reply_due_ = false;
  std::optional<proto::Rejoin> membership_;
  std::function<void()> check_;
  std::function<void(proto::Withdrawal)> withdraw_;
  std::optional<std::uint32_t> first_withdrawn_;  // since the last open that got its reply
};

}  // namespace shmbroker::detail
