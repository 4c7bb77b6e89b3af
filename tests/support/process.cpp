#include "support/process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <fstream>
#include <sstream>
#include <thread>

#include "os/memfd.hpp"
#include "os/socket.hpp"

namespace testing {
namespace {

std::vector<char*> pointers_to(const Words& words) {
  std::vector<char*> pointers;
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

std::string program(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / name;
}

Process::Process(const Words& command, const Words& environment)
    : errors_(::memfd_create("errors", MFD_CLOEXEC)) {
  os::SocketPair ends = os::stream_pair();
  Words variables = environment;  // the first of a name wins
  for (char** next = environ; *next != nullptr; ++next) variables.emplace_back(*next);
  const auto argv = pointers_to(command);
  const auto envp = pointers_to(variables);
  ::fcntl(errors_.get(), F_SETFL, O_APPEND);
  pid_ = os::check(::fork(), "fork");
  if (pid_ == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    ::dup2(ends.second.get(), STDIN_FILENO);
    ::dup2(ends.second.get(), STDOUT_FILENO);
    ::dup2(errors_.get(), STDERR_FILENO);
    ::execvpe(argv[0], argv.data(), envp.data());
    ::_exit(127);
  }
  socket_ = std::move(ends.first);
}

Process::~Process() {
  if (status_ >= 0) return;
  ::kill(pid_, SIGKILL);
  os::restarting([&] { return ::waitpid(pid_, nullptr, 0); });
}

void Process::write(std::string_view text) const {
  while (!text.empty()) {
    const auto sent =
        os::restarting([&] { return ::send(socket_.get(), text.data(), text.size(), MSG_NOSIGNAL); });
    if (sent < 0) return;  // it has ended, which the next read shows
    text.remove_prefix(static_cast<std::size_t>(sent));
  }
}

void Process::close_input() const { ::shutdown(socket_.get(), SHUT_WR); }

bool Process::read_more() {
  if (os::poll_until(socket_.get(), POLLIN, os::Clock::now() + patience) == 0) {
    throw std::runtime_error("a process hangs; its errors: " + errors());
  }
  std::array<char, 65536> buffer{};
  const auto got = ::read(socket_.get(), buffer.data(), buffer.size());
  if (got > 0) output_.append(buffer.data(), static_cast<std::size_t>(got));
  return got > 0;
}

std::string Process::read_line() {
  while (output_.find('\n') == std::string::npos && read_more()) {
  }
  std::string line = output_.substr(0, output_.find('\n'));
  output_.erase(0, line.size() + 1);
  return line;
}

std::string Process::read_all() {
  while (read_more()) {
  }
  return std::exchange(output_, {});
}

std::string Process::errors() const { return os::read_whole(errors_); }

void Process::signal(int number) const {
  if (status_ < 0) ::kill(pid_, number);
}

void Process::stop() const {
  signal(SIGSTOP);
  siginfo_t info{};
  os::restarting(
      [&] { return ::waitid(P_PID, static_cast<id_t>(pid_), &info, WSTOPPED | WEXITED | WNOWAIT); });
}

void Process::resume() const {
  siginfo_t info{};
  ::waitid(P_PID, static_cast<id_t>(pid_), &info, WSTOPPED | WNOHANG | WNOWAIT);
  if (info.si_pid != 0) signal(SIGCONT);
}

int Process::wait() {
  if (status_ >= 0) return status_;
  constexpr long pidfd_open = 434;  // on every architecture; the headers of Enterprise Linux 8 lack it
  const os::Fd pidfd(static_cast<int>(::syscall(pidfd_open, pid_, 0)));
  if (pidfd && os::poll_until(pidfd.get(), POLLIN, os::Clock::now() + patience) == 0) {
    throw std::runtime_error("a process does not end; its errors: " + errors());
  }
  int status = 0;
  os::restarting([&] { return ::waitpid(pid_, &status, 0); });
  return status_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

int Process::kill() {
  signal(SIGKILL);
  return wait();
}

Outcome run(const Words& command, std::string_view input) {
  Process process(command);
  process.write(input);
  process.close_input();
  std::string output = process.read_all();
  const int status = process.wait();
  return {status, std::move(output), process.errors()};
}

bool eventually(const std::function<bool()>& holds) {
  for (const auto deadline = os::Clock::now() + patience; os::Clock::now() < deadline;) {
    if (holds()) return true;
    std::this_thread::sleep_for(1ms);
  }
  return false;
}

TempFolder::TempFolder() {
  std::string path = std::filesystem::temp_directory_path() / "shmbroker-test-XXXXXX";
  if (::mkdtemp(path.data()) == nullptr) os::throw_errno("create a folder");
  path_ = path;
  std::filesystem::permissions(path_, static_cast<std::filesystem::perms>(0755));  // for other users
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string read_file(const std::string& path) {
  std::ostringstream content;
  content << std::ifstream(path).rdbuf();
  return content.str();
}

void write_file(const std::string& path, std::string_view content) { std::ofstream(path) << content; }

long number_after(const std::string& path, const std::string& key) {
  const std::string text = read_file(path);
  return std::stol(text.substr(text.find(key) + key.size()));
}

}  // namespace testing
