// An nng socket, and what nng's threads report of its pipes.
#pragma once

#include <nng/nng.h>

#include <atomic>
#include <cstring>
#include <map>
#include <mutex>
#include <thread>

#include "client/network/socket.hpp"
#include "os/epoll.hpp"

namespace shmbroker::transports {

inline void check(int result, const std::string& action) {
  if (result != 0)
    throw Error(result == NNG_ENOMEM ? Errc::out_of_memory : Errc::system,
                "nng cannot " + action + ": " + nng_strerror(result));
}

class WatchedSocket {
 public:
  explicit WatchedSocket(int (*open)(nng_socket*)) {
    check(open(&handle_), "open a socket");
    for (const nng_pipe_ev event : {NNG_PIPE_EV_ADD_POST, NNG_PIPE_EV_REM_POST})
      nng_pipe_notify(handle_, event, note_pipe, this);  // fails only for a closed socket
  }
  WatchedSocket(const WatchedSocket&) = delete;
  WatchedSocket& operator=(const WatchedSocket&) = delete;
  ~WatchedSocket() {
    // nng can deadlock if it closes a pipe while a callback of that pipe is under way, as one is when it has
    // just woken this thread. Nothing tells when they are done.
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    nng_close(handle_);
  }

  [[nodiscard]] nng_socket handle() const { return handle_; }
  /// Rung when a peer comes or goes.
  [[nodiscard]] const os::Flag& changed() const { return changed_; }
  [[nodiscard]] Peers peers() const {
    const std::uint64_t left = left_;
    return {joined_, left};
  }

  /// How many messages each pipe has written, by its id.
  [[nodiscard]] std::map<std::uint64_t, std::uint64_t> written_by_pipes() const {
    std::map<std::uint64_t, std::uint64_t> written;
    nng_stat* root = nullptr;
    if (nng_stats_get(&root) != 0) return written;
    for (nng_stat* scope = nng_stat_child(root); scope != nullptr; scope = nng_stat_next(scope)) {
      nng_stat* owner =
          std::strcmp(nng_stat_name(scope), "pipe") == 0 ? nng_stat_find(scope, "socket") : nullptr;
      if (owner != nullptr && nng_stat_value(owner) == handle_.id)
        written[nng_stat_value(nng_stat_find(scope, "id"))] = nng_stat_value(nng_stat_find(scope, "tx_msgs"));
    }
    nng_stats_free(root);
    return written;
  }

  /// By all the pipes that there have been.
  std::uint64_t count_written() {
    const auto live = written_by_pipes();
    const std::lock_guard lock(mutex_);
    for (const auto& [pipe, count] : live) {
      std::uint64_t& known = written_[pipe];
      written_in_all_ += std::max(known, count) - known;
      known = std::max(known, count);
    }
    return written_in_all_;
  }

 private:
  static void note_pipe(nng_pipe /*pipe*/, nng_pipe_ev event, void* self) {
    auto& socket = *static_cast<WatchedSocket*>(self);
    if (event == NNG_PIPE_EV_ADD_POST) ++socket.joined_;
    if (event == NNG_PIPE_EV_REM_POST) socket.count_written();
    if (event == NNG_PIPE_EV_REM_POST && socket.left_ < socket.joined_) ++socket.left_;
    socket.changed_.ring();
  }

  nng_socket handle_{};
  os::Flag changed_;
  std::atomic<std::uint64_t> joined_{0};
  std::atomic<std::uint64_t> left_{0};
  std::mutex mutex_;
  std::map<std::uint64_t, std::uint64_t> written_;
  std::uint64_t written_in_all_ = 0;
};

}  // namespace shmbroker::transports
