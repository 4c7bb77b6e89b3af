#include "os/inheritance.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <charconv>
#include <cstdint>
#include <filesystem>

namespace shmbroker::os {
namespace {

/// A bit for each descriptor that has a Claim, up to the kernel's default for fs.nr_open.
constexpr int most_claims = 1 << 20;
std::array<std::atomic<std::uint64_t>, most_claims / 64> claims{};
std::atomic<std::size_t> claim_words{0};  // no later one has been written

/// Beyond what a call needs, for the program's other threads and for the connections that follow.
constexpr std::size_t fd_margin = 10;

std::atomic<std::uint64_t>& word_of(int fd) { return claims[static_cast<std::size_t>(fd) / 64]; }
std::uint64_t bit_of(int fd) { return std::uint64_t{1} << static_cast<unsigned>(fd) % 64; }
bool is_claimable(int fd) { return fd >= 0 && fd < most_claims; }

struct Forks {
  std::mutex gate;
  std::mutex list;
  std::list<SocketClaim::Test> sockets;
  std::list<SocketClaim::Test> inherited;  // kept, since a child must not free memory yet
};

Forks& forks() {
  static Forks& instance = *new Forks;  // a program's static objects may outlive ours
  return instance;
}

void before_fork() {
  forks().gate.lock();
  forks().list.lock();
}

void after_fork() {
  forks().list.unlock();
  forks().gate.unlock();
}

void close_in_child() {
  const int saved = errno;
  const Uncancellable whole;
  for (std::size_t index = 0; index < claim_words.load(); ++index) {
    for (std::uint64_t bits = claims[index].exchange(0); bits != 0; bits &= bits - 1)
      ::close(static_cast<int>(64 * index) + std::countr_zero(bits));
  }
  if (!forks().sockets.empty()) {
    each_open_fd([](int fd) {
      if (std::ranges::any_of(forks().sockets, [&](const auto& is_ours) { return is_ours(fd); })) ::close(fd);
    });
  }
  forks().inherited.splice(forks().inherited.end(), forks().sockets);
  after_fork();
  errno = saved;
}

}  // namespace

Claim::Claim(int fd) noexcept : fd_(fd) {
  if (!is_claimable(fd)) return;
  const std::size_t words = static_cast<std::size_t>(fd) / 64 + 1;
  for (std::size_t seen = claim_words.load();
       seen < words && !claim_words.compare_exchange_weak(seen, words);) {
  }
  word_of(fd).fetch_or(bit_of(fd));
}

Claim::~Claim() {
  if (is_claimable(fd_)) word_of(fd_).fetch_and(~bit_of(fd_));
}

void withhold_from_children() {
  [[maybe_unused]] static const int once =
      (forks(), ::pthread_atfork(before_fork, after_fork, close_in_child));
}

std::unique_lock<std::mutex> hold_off_forks() {
  cover_standard_fds();
  return std::unique_lock(forks().gate);
}

SocketClaim::SocketClaim(Test is_ours) {
  const std::lock_guard lock(forks().list);
  place_ = forks().sockets.insert(forks().sockets.end(), std::move(is_ours));
}

SocketClaim::~SocketClaim() {
  const std::lock_guard lock(forks().list);
  forks().sockets.erase(place_);
}

std::vector<Claim> claim_made_by(std::size_t count, const std::function<void()>& call) {
  const auto no_forks = hold_off_forks();
  std::vector<int> made = spare_fds(count + fd_margin);
  call();
  std::erase_if(made, [](int fd) {
    const std::string name = name_of_fd(fd);
    return !is_claimable(fd) || (word_of(fd).load() & bit_of(fd)) != 0 ||
           !(name.starts_with("anon_inode:[event") || name.starts_with("pipe:"));
  });
  return made.size() == count ? std::vector<Claim>(made.begin(), made.end()) : std::vector<Claim>();
}

void each_open_fd(const std::function<void(int fd)>& visit) noexcept {
  const Fd folder(
      restarting([] { return ::open("/proc/thread-self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC); }));
  alignas(dirent64) std::array<char, 2048> entries{};
  for (long size = 0; (size = ::syscall(SYS_getdents64, folder.get(), entries.data(), entries.size())) > 0;) {
    for (const char* next = entries.data(); next < entries.data() + size;) {
      const std::string_view name(next + offsetof(dirent64, d_name));
      next += *reinterpret_cast<const std::uint16_t*>(next + offsetof(dirent64, d_reclen));
      int fd = -1;
      std::from_chars(name.data(), name.data() + name.size(), fd);
      if (fd >= 0 && fd != folder.get()) visit(fd);
    }
  }
}

std::string name_of_fd(int fd) {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/thread-self/fd/" + std::to_string(fd), ignored);
}

}  // namespace shmbroker::os
