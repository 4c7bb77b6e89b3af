#include "harness/sides.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <iomanip>
#include <iostream>
#include <sstream>

#include "harness/cores.hpp"

namespace bench {
namespace {

constexpr std::size_t shared_size = gib;  // only what is used gets pages
constexpr int patience_ms = 300'000;

pid_t fork_tied(int death_signal) {
  std::cout.flush();
  const pid_t pid = ::fork();
  if (pid < 0) throw std::system_error(errno, std::generic_category(), "cannot start a process");
  if (pid == 0) ::prctl(PR_SET_PDEATHSIG, death_signal);
  return pid;
}

[[noreturn]] void run_side(const Driver& driver, const Setup& setup, int socket) {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO}) ::dup2(socket, fd);
  int status = 0;
  try {
    pin(setup.side);
    driver(setup);
  } catch (const std::exception& error) {
    std::cerr << "shmbench: " << error.what() << '\n';
    status = 1;
  }
  std::exit(status);  // NOLINT(concurrency-mt-unsafe): iceoryx leaves its daemon in a static destructor
}

class Sides {
 public:
  Sides()
      : shared_(::mmap(nullptr, shared_size, PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {
    if (shared_ == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "cannot map memory");
  }
  Sides(const Sides&) = delete;
  Sides& operator=(const Sides&) = delete;
  ~Sides() {
    for (const pid_t pid : pids_) {
      if (!ended_) ::kill(pid, SIGKILL);
      ::waitpid(pid, nullptr, 0);
    }
    for (const int socket : sockets_) ::close(socket);
    ::munmap(shared_, shared_size);
  }

  void add(const Driver& driver, Setup setup) {
    setup.side = static_cast<int>(pids_.size());
    setup.shared = {static_cast<std::byte*>(shared_), shared_size};
    std::array<int, 2> pair{};
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair.data()) != 0)
      throw std::system_error(errno, std::generic_category(), "cannot make a socket");
    sockets_.push_back(pair[0]);
    pids_.push_back(fork_tied(SIGKILL));
    if (pids_.back() == 0) run_side(driver, setup, pair[1]);
    ::close(pair[1]);
  }

  void tell(std::string_view line) const {
    for (const int socket : sockets_) ::send(socket, line.data(), line.size(), MSG_NOSIGNAL);
  }

  /// One line from each side.
  [[nodiscard]] std::string hear() const {
    std::vector<std::string> lines(sockets_.size());
    std::vector<pollfd> polled(sockets_.size());
    std::ranges::transform(sockets_, polled.begin(), [](int socket) { return pollfd{socket, POLLIN, 0}; });
    while (!std::ranges::all_of(lines, [](const std::string& line) { return line.ends_with('\n'); })) {
      if (::poll(polled.data(), polled.size(), patience_ms) == 0) throw std::runtime_error("it hangs");
      for (std::size_t side = 0; side < polled.size(); ++side) {
        if (polled[side].revents == 0) continue;
        std::array<char, 4096> text{};
        const ssize_t size = ::read(polled[side].fd, text.data(), text.size());
        if (size <= 0) throw std::runtime_error("one of its processes failed");
        lines[side].append(text.data(), static_cast<std::size_t>(size));
      }
    }
    std::string all;
    for (const std::string& line : lines) all += line;
    return all;
  }

  void end() {
    tell("end\n");
    ended_ = true;
  }

 private:
  void* shared_;
  std::vector<pid_t> pids_;
  std::vector<int> sockets_;
  bool ended_ = false;
};

Figures run_slice(const Sides& sides) {
  sides.tell("go\n");
  std::istringstream words(sides.hear());
  Figures figures;
  std::string name;
  for (double value = 0; words >> name >> value;) {
    double& figure = figures.try_emplace(name, value).first->second;
    figure = std::min(figure, value);
  }
  if (!words.eof() || figures.empty()) throw std::runtime_error("its report is " + words.str());
  return figures;
}

}  // namespace

void serve(const std::function<Figures()>& slice) {
  std::cout << std::defaultfloat << std::setprecision(9) << "ready" << std::endl;
  for (std::string line; std::getline(std::cin, line) && line == "go";) {
    for (const auto& [name, value] : slice()) std::cout << name << ' ' << value << ' ';
    std::cout << std::endl;
  }
}

void run_case(Case& measured, int slices, bool by_placement) {
  const std::shared_ptr<void> service = measured.service ? measured.service() : nullptr;
  Sides sides;
  for (int side = 0; side < measured.sides; ++side) sides.add(measured.driver, measured.setup);
  static_cast<void>(sides.hear());
  for (int slice = 0; slice < measured.warm_ups; ++slice) run_slice(sides);
  double before = probe_ns();
  for (int slice = 0; slice < slices; ++slice) {
    Figures figures = run_slice(sides);
    const double after = probe_ns();
    if (!by_placement || placement_of(before) == placement_of(after)) {
      measured.samples.push_back(
          {std::move(figures), by_placement ? placement_of(after) : Placement::any, (before + after) / 2});
    }
    before = after;
  }
  sides.end();
}

void become(std::vector<std::string> words) {
  std::vector<char*> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });
  ::execvp(argv[0], argv.data());
  std::cerr << "shmbench: cannot run " << words[0] << ": " << std::generic_category().message(errno) << '\n';
  ::_exit(127);
}

pid_t start_program(std::vector<std::string> words) {
  const pid_t pid = fork_tied(SIGTERM);
  if (pid != 0) return pid;
  const int null = ::open("/dev/null", O_WRONLY | O_CLOEXEC);
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) ::dup2(null, fd);
  become(std::move(words));
}

void stop_program(pid_t pid) {
  ::kill(pid, SIGTERM);
  ::waitpid(pid, nullptr, 0);
}

}  // namespace bench
