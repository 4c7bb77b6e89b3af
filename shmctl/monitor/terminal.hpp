// The whole terminal, for as long as this object lives. It is put back as it was at the end, at a signal that
// ends the process, and while the process is suspended.
#pragma once

#include <termios.h>

#include <chrono>
#include <csignal>
#include <string>
#include <vector>

#include "monitor/top_view.hpp"
#include "os/fd.hpp"

namespace shmctl {

class Terminal {
 public:
  enum class Key : std::uint8_t { quit, pause, up, down, page_up, page_down, home, end };
  struct Size {
    std::size_t rows;
    std::size_t columns;
  };

  /// Whether standard input and output are a terminal that can move its cursor.
  static bool is_present();
  static Size size();

  /// Before any thread starts, so that signals come here.
  Terminal();
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal();

  /// `lines` from the top, and `footer` on the last row. They fit size().
  void draw(const std::vector<Line>& lines, const std::string& footer) const;
  /// Waits for keys, for `other_fd` to be readable, for a reason to draw again, or until `deadline`.
  std::vector<Key> wait(int other_fd, std::chrono::steady_clock::time_point deadline);

 private:
  void enter();
  void leave() const;
  void obey(int signal);

  termios original_{};
  sigset_t original_signals_{};
  shmbroker::os::Fd signal_fd_;
  bool colours_;
};

}  // namespace shmctl
