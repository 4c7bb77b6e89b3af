// The processes of a pool: how they start and end, and what each kind does.
#pragma once

#include <sys/types.h>

#include <csignal>

#include "workers/board.hpp"
#include "workers/offsets.hpp"

namespace shmbroker::workers::detail {

/// What a child is born with.
struct Heritage {
  const Plan& plan;
  Board& board;
  std::string session;
  std::uint64_t session_size;
};

void work(const Heritage& heritage, std::size_t worker);
void read_all(const Heritage& heritage);

/// Ends this child, and leaves the parent the cause.
[[noreturn]] void die(Seat& seat, const std::string& cause);

/// Throws Errc::conflict, with their names, if this process has other threads.
void require_no_threads();

/// While it lives, the signals that end a pool and tell of its children come through fd(). Its end kills all.
class Children {
 public:
  explicit Children(Heritage heritage);
  Children(const Children&) = delete;
  Children& operator=(const Children&) = delete;
  ~Children();

  struct Exit {
    std::size_t seat;
    std::string how;  // as in "was killed by signal 11 (Segmentation fault)"
  };
  struct News {
    int signal = 0;  // that asks this process to end
    std::vector<Exit> exits{};
  };

  void start(std::size_t seat);
  News collect();
  void kill_all() noexcept;
  /// Adds a line to that child's log, if it has one.
  void note(std::size_t seat, const std::string& line) const;

  [[nodiscard]] int fd() const { return signals_.get(); }
  /// By seat; 0 for none.
  [[nodiscard]] const std::vector<pid_t>& pids() const { return pids_; }
  [[nodiscard]] std::string name_of(std::size_t seat) const;

 private:
  [[nodiscard]] os::Fd open_log(std::size_t seat) const;
  [[noreturn]] void live(std::size_t seat, pid_t parent, const os::Fd& log, const Offsets& offsets);
  void restore_signals() const noexcept;

  Heritage heritage_;
  std::vector<pid_t> pids_;
  sigset_t mask_before_{};
  struct sigaction child_action_before_ {};
  os::Fd signals_;
};

}  // namespace shmbroker::workers::detail
