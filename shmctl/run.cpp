// A private daemon for one command. Each of the three processes may be killed: the daemon watches a socket to
// shmctl and cleans up when that closes, the kernel kills the command if shmctl dies, and shmctl ends the
// command if the daemon dies.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <functional>
#include <iostream>

#include "fairmq_job.hpp"
#include "os/socket.hpp"
#include "transfer.hpp"

// NOLINTBEGIN(concurrency-mt-unsafe): this command has one thread
namespace shmctl {
namespace {

namespace fs = std::filesystem;
namespace os = shmbroker::os;

constexpr unsigned grace_seconds = 2;

/// It outlasts the cleaners of old files: systemd-tmpfiles spares a folder that is locked, and others go by
/// age.
class PrivateFolder {
 public:
  PrivateFolder() {
    for (const char* base :
         std::array<const char*, 3>{std::getenv("XDG_RUNTIME_DIR"), std::getenv("TMPDIR"), "/tmp"}) {
      if (base == nullptr || *base != '/') continue;
      path_ = std::string(base) + "/shmbroker-XXXXXX";
      if (::mkdtemp(path_.data()) == nullptr) continue;
      lock_.reset(::open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
      ::flock(lock_.get(), LOCK_SH | LOCK_NB);
      return;
    }
    fail_with_errno("create a folder for the daemon in $XDG_RUNTIME_DIR, $TMPDIR or /tmp");
  }
  PrivateFolder(const PrivateFolder&) = delete;
  PrivateFolder& operator=(const PrivateFolder&) = delete;
  ~PrivateFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  [[nodiscard]] std::string socket() const { return path_ + "/control"; }

  void renew() const {
    const auto touch = [](const fs::path& path) {
      ::utimensat(AT_FDCWD, path.c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
    };
    touch(path_);
    std::error_code error;  // a session may end meanwhile
    for (fs::recursive_directory_iterator entry(path_, error), end; entry != end; entry.increment(error))
      touch(entry->path());
  }

 private:
  std::string path_;
  os::Fd lock_;
};

/// `prepare` runs in the child. The exit statuses of a failed exec are the shell's.
pid_t spawn(std::vector<std::string> words, const std::function<void()>& prepare) {
  const pid_t child = os::check(::fork(), "start a process");
  if (child != 0) return child;
  prepare();
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  ::execvp(argv[0], argv.data());
  const int code = errno;
  std::cerr << "shmctl: cannot run " << shmbroker::quote(words[0]) << ": "
            << std::generic_category().message(code) << "; check its name, and PATH\n";
  ::_exit(code == ENOENT ? 127 : 126);
}

class PrivateDaemon {
 public:
  PrivateDaemon(const std::string& socket, const std::optional<std::string>& config) {
    os::SocketPair ends = os::stream_pair();
    lifeline_ = std::move(ends.first);
    std::error_code ignored;
    const fs::path beside = fs::read_symlink("/proc/self/exe", ignored).parent_path() / "shmbrokerd";
    const os::Fd inherited(::fcntl(ends.second.get(), F_DUPFD, STDERR_FILENO + 1));
    std::vector<std::string> words{fs::exists(beside, ignored) ? beside.string() : "shmbrokerd", "--socket",
                                   socket, "--supervisor-fd", std::to_string(inherited.get())};
    if (config) words.insert(words.end(), {"--config", *config});
    pid_ = spawn(words, [] {
      ::setsid();  // Ctrl-C is for the command, which needs the daemon while it winds down
      const int null = ::open("/dev/null", O_RDWR | O_CLOEXEC);
      for (const int fd : {STDIN_FILENO, STDOUT_FILENO}) ::dup2(null, fd);
      for (const char* name : {"NOTIFY_SOCKET", "LISTEN_FDS"}) ::unsetenv(name);
    });
  }
  PrivateDaemon(const PrivateDaemon&) = delete;
  PrivateDaemon& operator=(const PrivateDaemon&) = delete;
  ~PrivateDaemon() {
    // First, since it would cancel the stop by which a leak checker attaches to a daemon that exits.
    if (pid_ != 0) ::kill(pid_, SIGCONT);
    lifeline_.reset();
    if (pid_ != 0) ::waitpid(pid_, nullptr, 0);
  }

  [[nodiscard]] bool wait_until_ready() const {
    char ready = 0;
    return ::read(lifeline_.get(), &ready, 1) == 1;
  }

  /// True once.
  bool has_just_ended() {
    if (pid_ == 0 || ::waitpid(pid_, nullptr, WNOHANG) != pid_) return false;
    pid_ = 0;
    return true;
  }

 private:
  pid_t pid_ = 0;
  os::Fd lifeline_;
};

int supervise(pid_t command, PrivateDaemon& daemon, const PrivateFolder& folder, const sigset_t& signals) {
  bool daemon_died = false;
  for (int status = 0;;) {
    if (::waitpid(command, &status, WNOHANG) == command) {
      const int code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
      return daemon_died && code == 0 ? 1 : code;
    }
    if (daemon.has_just_ended()) {
      std::cerr << "shmctl: the private daemon has died, so the command is ended too\n";
      daemon_died = true;
      ::kill(command, SIGTERM);
      ::alarm(grace_seconds);
    }
    siginfo_t info{};
    const timespec renewal{.tv_sec = 600, .tv_nsec = 0};
    const int signal = ::sigtimedwait(&signals, &info, &renewal);
    if (signal != SIGCHLD) folder.renew();
    if (signal == SIGALRM && daemon_died) {
      ::kill(command, SIGKILL);
    } else if (signal > 0 && signal != SIGCHLD && info.si_code != SI_KERNEL && info.si_pid != ::getpid()) {
      ::kill(command, signal);  // what the terminal sends has reached it already
    }
  }
}

}  // namespace

int run(const RunArguments& arguments) {
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));
  const PrivateFolder folder;
  std::optional<FairMqJob> fairmq;
  if (arguments.serves_fairmq) fairmq.emplace(fs::path(folder.socket()).replace_filename("fairmq"));
  PrivateDaemon daemon(folder.socket(), arguments.config);
  if (!daemon.wait_until_ready()) return 1;  // it has said why

  sigset_t signals;
  sigset_t original;
  sigfillset(&signals);
  for (const int signal : {SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT}) sigdelset(&signals, signal);  // job control
  ::sigprocmask(SIG_BLOCK, &signals, &original);
  const pid_t self = ::getpid();
  const pid_t command = spawn(arguments.command, [&] {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (::getppid() != self) ::_exit(1);
    ::sigprocmask(SIG_SETMASK, &original, nullptr);
    ::setenv("SHMBROKER_SOCKET", folder.socket().c_str(), 1);
    if (fairmq) fairmq->set_environment();
  });
  const int status = supervise(command, daemon, folder, signals);
  if (fairmq) fairmq->warn_if_unused();
  return status;
}

}  // namespace shmctl
// NOLINTEND(concurrency-mt-unsafe)
