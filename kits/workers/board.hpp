// What the parent and its children share, in memory that is mapped before the first fork. It holds no lock:
// a child may die at any instruction, and the parent then reads from its seat how far it came.
//
// Events lie in blocks, which are messages that the parent holds. Each block has a shelf here, with a word
// for each event. A worker owns an event by one CAS on its word, just before it begins, so nothing ever waits
// in line behind a slow one. The cursor only says where to look.
#pragma once

#include <array>
#include <atomic>

#include "os/epoll.hpp"
#include "workers/output_files.hpp"

namespace shmbroker::workers::detail {

constexpr std::size_t events_per_block = 4096;

struct EventState {
  static constexpr std::uint16_t free = 0xffff;
  static constexpr std::uint16_t done = 0xfffe;

  std::uint64_t number;  // its low 40 bits are kept
  unsigned failures;
  std::uint16_t owner;

  [[nodiscard]] std::uint64_t pack() const { return number << 24U | std::uint64_t{failures} << 16U | owner; }
  static EventState unpack(std::uint64_t word) {
    return {word >> 24U, static_cast<unsigned>(word >> 16U & 0xffU), static_cast<std::uint16_t>(word)};
  }
};

/// Its numbers count the events of the whole run, so a look at a shelf that has been used again finds
/// nothing.
struct Shelf {
  alignas(64) std::atomic<std::uint64_t> cursor;  // workers move it on, the parent back
  alignas(64) std::atomic<std::uint64_t> floor;   // parent only: all below are done
  std::atomic<std::uint64_t> end;                 // parent only, and last
  alignas(64) std::array<std::atomic<std::uint64_t>, events_per_block> words;

  std::atomic<std::uint64_t>& word(std::uint64_t number) { return words[number % events_per_block]; }
};

enum class Phase : std::uint8_t {
  starting,
  idle,
  reading,
  processing,
  writing,
  closed,
  finalising,
  finished
};

/// What a worker has done for good.
struct Progress {
  std::uint64_t input = 0;  // that it reads itself, plus one
  std::uint64_t next = 0;   // the index in that input; with a shared reader, its last event's number plus one
  unsigned failures = 0;    // of that index
  std::uint64_t events = 0;
  FilePosition file{};
};

/// A child's, and its replacements'. The parent reads the plain fields only while the child is dead or waits.
struct alignas(64) Seat {
  std::atomic<Phase> phase;                // child only
  std::atomic<std::uint64_t> events;       // child only, for the progress bar
  std::atomic<std::uint64_t> bytes;        // the same
  std::atomic<std::uint64_t> given_input;  // parent only: plus one
  std::atomic<std::uint64_t> read_input;   // child only: the last that it has finished, plus one
  std::atomic<bool> may_finalise;          // parent only
  std::array<char, 1024> error;            // child only

  [[nodiscard]] const Progress& progress() const {
    return copies_.at(current_.load(std::memory_order_acquire));
  }
  void commit(const Progress& progress) {
    const unsigned other = current_.load(std::memory_order_relaxed) ^ 1U;
    copies_.at(other) = progress;
    current_.store(other, std::memory_order_release);  // pairs with the acquire in progress()
  }

 private:
  std::array<Progress, 2> copies_;
  std::atomic<unsigned> current_;
};

struct Notices {
  std::atomic<std::uint32_t> news;       // a futex; the parent counts in twos, and a sleeper sets bit 0
  std::atomic<std::uint64_t> limit;      // parent only: no event at or past it may begin, but in `head_lane`
  std::atomic<std::uint64_t> head_lane;  // parent only
  std::atomic<bool> is_over;             // parent only: every event is done
  alignas(64) std::atomic<std::uint64_t> begun;  // by workers that read their own inputs in order
};

class Board {
 public:
  explicit Board(std::size_t workers);
  Board(const Board&) = delete;
  Board& operator=(const Board&) = delete;
  ~Board();

  Notices* notices = nullptr;
  std::span<Seat> seats;  // the workers', then the reader's
  std::span<Shelf> shelves;

  /// For a child: sleeps until `holds`, which the parent's news brings about, and has the parent look first.
  template <class Condition>
  void await(Condition holds) {
    while (!holds()) {
      const std::uint32_t seen = notices->news.fetch_or(1) | 1U;
      if (holds()) return;
      ring();
      sleep(seen);
    }
  }
  [[nodiscard]] bool has_sleepers() const {
    return (notices->news.load(std::memory_order_relaxed) & 1U) != 0;
  }
  void ring() const { bell_.ring(); }

  // For the parent.
  void announce() const;
  [[nodiscard]] int bell() const { return bell_.fd(); }
  void clear_bell() const { bell_.clear(); }

 private:
  void sleep(std::uint32_t seen) const;

  std::size_t size_ = 0;
  os::Flag bell_;
};

struct Claim {
  std::size_t shelf;
  std::uint64_t number;
  unsigned failures;
};

/// A worker's search for its next event.
class Claimer {
 public:
  Claimer(const Plan& plan, Board& board, std::size_t worker) : plan_(plan), board_(board), worker_(worker) {}

  /// Empty if none may begin now.
  std::optional<Claim> next();

 private:
  std::optional<Claim> try_claim(std::size_t shelf, std::uint64_t number);
  [[nodiscard]] std::uint64_t end_of(const Shelf& shelf) const;
  bool take_chunk();
  bool take_stretch();
  bool choose_shelf();
  std::optional<Claim> take_over();

  const Plan& plan_;
  Board& board_;
  std::size_t worker_;
  std::size_t shelf_ = 0;
  std::uint64_t next_ = 0;  // of its chunk
  std::uint64_t until_ = 0;
  std::uint64_t stretch_ = 0;  // where it began, until the cursor is past it
};

}  // namespace shmbroker::workers::detail
