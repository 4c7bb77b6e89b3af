// A part of a test that runs in a forked child, where Catch's checks would go unheard.
#pragma once

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "support/daemon.hpp"

namespace testing {

inline void require(bool holds, const std::string& otherwise) {
  if (!holds) throw std::logic_error(otherwise);
}

/// The child's end of the pipe that it reports on.
inline int report_fd = -1;

/// "ok", the text of what `body` threw, with "Error: " before that of ours, or how the child died.
inline std::string in_child(const std::function<void()>& body) {
  std::array<int, 2> ends{};
  os::check(::pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  const os::Fd input(ends[0]);
  const pid_t child = os::check(::fork(), "fork");
  if (child == 0) {
    ::close(ends[0]);
    report_fd = ends[1];
    for (const int signal : {SIGABRT, SIGSEGV, SIGTERM, SIGINT})
      static_cast<void>(std::signal(signal, SIG_DFL));
    ::alarm(2 * patience.count());
    std::string outcome = "ok";
    try {
      body();
    } catch (const Error& error) {
      outcome = std::string("Error: ") + error.what();
    } catch (const std::exception& error) {
      outcome = error.what();
    }
    ::_exit(::write(report_fd, outcome.data(), outcome.size()) < 0 ? 1 : 0);
  }
  ::close(ends[1]);
  int status = 0;
  ::waitpid(child, &status, 0);
  std::string outcome(4096, '\0');
  outcome.resize(
      static_cast<std::size_t>(os::check(::read(input.get(), outcome.data(), outcome.size()), "read")));
  return status == 0 ? outcome : "the child ended with wait status " + std::to_string(status);
}

}  // namespace testing
