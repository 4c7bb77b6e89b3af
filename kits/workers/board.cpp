#include "workers/board.hpp"

#include <sys/mman.h>

#include "os/futex.hpp"

namespace shmbroker::workers::detail {

namespace {

os::Flag make_bell() try { return {}; } catch (const std::system_error& error) {
  errno = error.code().value();
  fail_system("cannot make an eventfd", "raise this process's limit (ulimit -n)");
}

}  // namespace

Board::Board(std::size_t workers) : bell_(make_bell()) {
  // Each worker may be stuck in a block of its own, and the others still need some.
  const std::size_t shelf_count = workers + 32;
  size_ = sizeof(Notices) + (workers + 1) * sizeof(Seat) + shelf_count * sizeof(Shelf);
  void* memory = ::mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) fail_system("cannot map the pool's state");
  notices = static_cast<Notices*>(memory);
  seats = {reinterpret_cast<Seat*>(notices + 1), workers + 1};
  shelves = {reinterpret_cast<Shelf*>(seats.data() + seats.size()), shelf_count};
}

Board::~Board() { ::munmap(notices, size_); }

// std::atomic's wait counts its waiters per process, so it cannot serve here.
void Board::sleep(std::uint32_t seen) const {
  os::futex_wait(notices->news, seen, os::every_bit, os::Clock::time_point::max());
}

void Board::announce() const {
  if ((notices->news.exchange((notices->news.load() | 1U) + 1) & 1U) != 0)
    os::futex_wake(notices->news, os::every_bit);
}

std::optional<Claim> Claimer::try_claim(std::size_t shelf, std::uint64_t number) {
  std::atomic<std::uint64_t>& word = board_.shelves[shelf].word(number);
  for (std::uint64_t found = word.load();;) {
    const unsigned failures = EventState::unpack(found).failures;
    if (found != EventState{number, failures, EventState::free}.pack()) return std::nullopt;
    if (word.compare_exchange_strong(
            found, EventState{number, failures, static_cast<std::uint16_t>(worker_)}.pack()))
      return Claim{shelf, number, failures};
  }
}

std::uint64_t Claimer::end_of(const Shelf& shelf) const {
  return std::min(shelf.end.load(), board_.notices->limit.load());
}

bool Claimer::take_chunk() {
  Shelf& shelf = board_.shelves[shelf_];
  for (std::uint64_t first = shelf.cursor.load(), end = 0; first < (end = end_of(shelf));) {
    const std::uint64_t size =
        std::clamp<std::uint64_t>(plan_.chunk_size(end - first, plan_.workers), 1, end - first);
    if (!shelf.cursor.compare_exchange_strong(first, first + size)) continue;
    next_ = first;
    until_ = first + size;
    return true;
  }
  return false;
}

/// Single events. All workers look through the same stretch for the first that is free, and whoever comes to
/// its end moves the cursor. A cursor that moved for each event would be a second cache line to fight over.
bool Claimer::take_stretch() {
  constexpr std::uint64_t length = 64;
  Shelf& shelf = board_.shelves[shelf_];
  if (std::uint64_t first = stretch_; std::exchange(stretch_, until_) < until_)
    shelf.cursor.compare_exchange_strong(first, until_);
  const std::uint64_t first = shelf.cursor.load();
  const std::uint64_t end = end_of(shelf);
  if (first >= end) return false;
  next_ = stretch_ = first;
  until_ = std::min(first + length, end);
  return true;
}

bool Claimer::choose_shelf() {
  std::optional<std::uint64_t> lowest;
  for (std::size_t shelf = 0; shelf < board_.shelves.size(); ++shelf) {
    const std::uint64_t cursor = board_.shelves[shelf].cursor.load();
    if (cursor >= end_of(board_.shelves[shelf]) || (lowest && cursor >= *lowest)) continue;
    lowest = cursor;
    shelf_ = shelf;
  }
  return lowest.has_value();
}

std::optional<Claim> Claimer::take_over() {
  for (std::size_t index = 0; index < board_.shelves.size(); ++index) {
    Shelf& shelf = board_.shelves[index];
    const std::uint64_t end = end_of(shelf);
    for (std::uint64_t number = shelf.floor.load(); number < end; ++number) {
      if (EventState::unpack(shelf.word(number).load()).owner != EventState::free) continue;
      if (const std::optional<Claim> claim = try_claim(index, number)) return claim;
    }
  }
  return std::nullopt;
}

std::optional<Claim> Claimer::next() {
  for (;;) {
    while (next_ < until_) {
      // The limit falls while too many results wait. The rest of the chunk is kept for when it has risen.
      if (next_ >= board_.notices->limit.load()) return take_over();
      if (const std::optional<Claim> claim = try_claim(shelf_, next_++)) return claim;
    }
    if (!(plan_.chunk_size ? take_chunk() : take_stretch()) && !choose_shelf()) return take_over();
  }
}

}  // namespace shmbroker::workers::detail
