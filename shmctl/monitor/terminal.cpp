#include "monitor/terminal.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <iostream>
#include <system_error>

#include "table.hpp"

namespace shmctl {
namespace {

using Key = Terminal::Key;

constexpr auto key_codes = std::to_array<std::pair<std::string_view, Key>>({
    {"q", Key::quit},
    {"Q", Key::quit},
    {" ", Key::pause},
    {"k", Key::up},
    {"\33[A", Key::up},
    {"\33OA", Key::up},
    {"j", Key::down},
    {"\33[B", Key::down},
    {"\33OB", Key::down},
    {"\33[5~", Key::page_up},
    {"\33[6~", Key::page_down},
    {"\33[H", Key::home},
    {"\33OH", Key::home},
    {"\33[1~", Key::home},
    {"\33[F", Key::end},
    {"\33OF", Key::end},
    {"\33[4~", Key::end},
});

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets one
  return value == nullptr ? "" : value;
}

std::vector<Key> read_keys() {
  std::array<char, 256> buffer{};
  const auto got = ::read(STDIN_FILENO, buffer.data(), buffer.size());
  if (got <= 0) return {Key::quit};  // the terminal is gone
  std::vector<Key> keys;
  for (std::string_view rest(buffer.data(), static_cast<std::size_t>(got)); !rest.empty();) {
    const auto* code =
        std::ranges::find_if(key_codes, [&](const auto& entry) { return rest.starts_with(entry.first); });
    if (code != key_codes.end()) keys.push_back(code->second);
    rest.remove_prefix(code == key_codes.end() ? 1 : code->first.size());
  }
  return keys;
}

}  // namespace

bool Terminal::is_present() {
  return ::isatty(STDIN_FILENO) == 1 && ::isatty(STDOUT_FILENO) == 1 && variable("TERM") != "dumb";
}

Terminal::Size Terminal::size() {
  winsize window{};
  ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
  return {window.ws_row == 0 ? 24U : window.ws_row, window.ws_col == 0 ? 80U : window.ws_col};
}

Terminal::Terminal() : colours_(variable("NO_COLOR").empty()) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH}) sigaddset(&signals, signal);
  signal_fd_.reset(shmbroker::os::check(::signalfd(-1, &signals, SFD_CLOEXEC), "watch signals"));
  ::pthread_sigmask(SIG_BLOCK, &signals, &original_signals_);
  ::tcgetattr(STDIN_FILENO, &original_);
  enter();
}

Terminal::~Terminal() {
  leave();
  ::pthread_sigmask(SIG_SETMASK, &original_signals_, nullptr);
}

void Terminal::enter() {
  termios keys = original_;
  keys.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
  keys.c_cc[VMIN] = 1;
  keys.c_cc[VTIME] = 0;
  ::tcsetattr(STDIN_FILENO, TCSANOW, &keys);
  std::cout << "\33[?1049h\33[?25l\33[?7l" << std::flush;  // the other screen, no cursor, no wrapping
}

void Terminal::leave() const {
  std::cout << "\33[?7h\33[?25h\33[?1049l" << std::flush;
  ::tcsetattr(STDIN_FILENO, TCSANOW, &original_);
}

void Terminal::draw(const std::vector<Line>& lines, const std::string& footer) const {
  const Size screen = size();
  std::string text;
  const auto put = [&](std::size_t row, const Line& line) {
    text += "\33[" + std::to_string(row + 1) + "H\33[K";
    if (line.style == Line::Style::title) text += "\33[1m";
    if (line.style == Line::Style::alarm) text += colours_ ? "\33[1;31m" : "\33[1m";
    if (line.style == Line::Style::heading) text += "\33[7m";
    text += line.text;
    if (line.style == Line::Style::heading)
      text.append(screen.columns - std::min(screen.columns, width_of(line.text)), ' ');
    text += "\33[m";
  };
  for (std::size_t row = 0; row + 1 < screen.rows; ++row) put(row, row < lines.size() ? lines[row] : Line{});
  put(screen.rows - 1, {cut_to(footer, screen.columns), Line::Style::heading});
  std::cout << text << std::flush;
}

std::vector<Key> Terminal::wait(int other_fd, std::chrono::steady_clock::time_point deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
  std::array<pollfd, 3> events{
      {{STDIN_FILENO, POLLIN, 0}, {signal_fd_.get(), POLLIN, 0}, {other_fd, POLLIN, 0}}};
  ::poll(events.data(), events.size(), static_cast<int>(std::max<std::int64_t>(left.count(), 0)));
  signalfd_siginfo info{};
  if (events[1].revents != 0 && ::read(signal_fd_.get(), &info, sizeof info) > 0) {
    obey(static_cast<int>(info.ssi_signo));
    return {};  // the shell may have read the input meanwhile
  }
  return events[0].revents != 0 ? read_keys() : std::vector<Key>();
}

/// Lets the signal do what it would have done, with the terminal as it was.
void Terminal::obey(int signal) {
  if (signal == SIGWINCH) return;
  leave();
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, signal);
  static_cast<void>(std::raise(signal));
  ::pthread_sigmask(SIG_UNBLOCK, &one, nullptr);
  ::pthread_sigmask(SIG_BLOCK, &one, nullptr);
  enter();
}

}  // namespace shmctl
