// An nng socket, and what nng's threads report of its pipes.
#pragma once

#include <nng/nng.h>

#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "client/network/keep_alive.hpp"
#include "os/epoll.hpp"

namespace shmbroker::transports {

inline void check(int result, const std::string& action) {
  if (result != 0)
    throw Error(result == NNG_ENOMEM ? Errc::out_of_memory : Errc::system,
                "nng cannot " + action + ": " + nng_strerror(result));
}

class WatchedSocket {
 public:
  WatchedSocket(int (*open)(nng_socket*), SocketSettings settings) : settings_(std::move(settings)) {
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
    claims_.clear();
    nng_close(handle_);
  }

  [[nodiscard]] nng_socket handle() const { return handle_; }
  /// The descriptor of NNG_OPT_SENDFD or NNG_OPT_RECVFD. nng makes it at the first question.
  int fd_for(const char* option) {
    if (const auto known = fds_.find(option); known != fds_.end()) return known->second;
    int fd = -1;
    const auto no_forks = os::hold_off_forks();
    check(nng_socket_get_int(handle_, option, &fd), "give its descriptor");
    claims_.emplace_back(fd);
    // The other end of its pipe has the same name. Its number cannot be foreseen while nng closes sockets.
    const std::string name = os::name_of_fd(fd);
    os::each_open_fd([&](int other) {
      if (other != fd && name.starts_with("pipe:") && os::name_of_fd(other) == name)
        claims_.emplace_back(other);
    });
    return fds_[option] = fd;
  }
  /// Rung when a peer comes or goes.
  [[nodiscard]] const os::Flag& changed() const { return changed_; }
  /// Readable when a trial is over.
  [[nodiscard]] const os::Alarm& trial_end() const { return trial_end_; }
  [[nodiscard]] Peers peers() {
    const std::lock_guard lock(mutex_);
    if (trial_ && os::Clock::now() >= *trial_) end_trial();
    return peers_;
  }
  /// After a message has come, which proves that the peer has taken this socket.
  void note_heard() {
    const std::lock_guard lock(mutex_);
    if (trial_) end_trial();
    if (std::exchange(has_failed_trial_, false) && peers_.connected() == 0)
      peers_ = {peers_.joined + 1, peers_.left + 1};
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
  /// A bound pair that has a peer shakes hands with a second one, and then closes the connection. So a pair
  /// that connects counts its peer only once the connection has lasted this long.
  static constexpr std::chrono::milliseconds trial_time{100};

  static void note_pipe(nng_pipe pipe, nng_pipe_ev event, void* self) {
    auto& socket = *static_cast<WatchedSocket*>(self);
    event == NNG_PIPE_EV_ADD_POST ? socket.add(pipe.id) : socket.remove(pipe.id);
    socket.changed_.ring();
  }

  void add(std::uint32_t pipe) {
    const bool connects = !settings_.address.binds;
    turn_on_keep_alive(settings_);  // nng turns off what an accepted connection inherits
    const std::lock_guard lock(mutex_);
    pipes_.insert(pipe);
    if (connects && settings_.type == SocketType::pair) {
      trial_ = os::Clock::now() + trial_time;
      trial_end_.set(*trial_);
    } else {
      ++peers_.joined;
    }
  }

  void remove(std::uint32_t pipe) {
    count_written();
    const std::lock_guard lock(mutex_);
    if (pipes_.erase(pipe) == 0) return;
    if (trial_ && os::Clock::now() >= *trial_) end_trial();
    has_failed_trial_ = trial_.has_value();
    peers_.left += has_failed_trial_ ? 0 : 1;
    trial_.reset();
    trial_end_.set(os::Clock::time_point::max());
  }

  void end_trial() {
    ++peers_.joined;
    trial_.reset();
    trial_end_.set(os::Clock::time_point::max());
    changed_.ring();
  }

  SocketSettings settings_;
  nng_socket handle_{};
  std::map<std::string_view, int> fds_;
  std::vector<os::Claim> claims_;
  os::Flag changed_;
  os::Alarm trial_end_;
  std::mutex mutex_;
  Peers peers_;
  std::set<std::uint32_t> pipes_;               // nng also reports the end of one that it has turned away
  std::optional<os::Clock::time_point> trial_;  // until when the one pipe is on trial
  bool has_failed_trial_ = false;
  std::map<std::uint64_t, std::uint64_t> written_;
  std::uint64_t written_in_all_ = 0;
};

}  // namespace shmbroker::transports
