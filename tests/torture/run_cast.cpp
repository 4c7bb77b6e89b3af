#include "run_cast.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <set>
#include <thread>

#include <shmbroker/block_allocator.hpp>

namespace torture::runs {
namespace {

using namespace testing;

/// An event's number is its run and its name.
constexpr std::uint64_t run_of(std::uint64_t number) { return number >> 32U; }
constexpr std::uint64_t name_in(std::uint64_t number) { return number & UINT32_MAX; }

class Player {
 public:
  Player(Books& books, Link link, std::uint32_t seed) : books_(books), link_(link), random_(seed) {}

  [[noreturn]] void read_out(std::size_t place) {
    std::optional<BlockAllocator> blocks;
    // The creator before this one counts until the daemon has cleaned up after it.
    eventually([&] {
      try {
        blocks.emplace(session_, region_size, RegionOptions{.name = "card " + std::to_string(place)});
      } catch (const Error& error) {
        if (error.errc() != Errc::in_use) throw;
      }
      return blocks.has_value();
    });
    Sender out = session_.sender("events", queue());
    const int fd = out.fd();
    for (;; out.mark(out.last_mark() + 1)) {
      for (auto left = random_() % 60; left > 0; --left) {
        const std::uint64_t name = books_.events++;
        const std::size_t size = 8 + random_() % 2000;
        Message event = numbered(blocks && random_() % 2 == 0 ? blocks->allocate(size) : out.allocate(size),
                                 (out.last_mark() + (plants(Plant::reorder) ? 2 : 1)) << 32U | name);
        if (random_() % 4 == 0) event = event.share();
        while (out.try_send(event, 0s) == Status::timeout) await(fd);
        books_.is_sent.at(name) = true;
      }
    }
  }

  [[noreturn]] void calibrate() {
    Sender out = session_.sender("calibration", calibration());
    for (;; std::this_thread::sleep_for(
             std::chrono::microseconds(random_() % 300))) {  // to leave the cores to others
      const std::uint64_t number = books_.calibrations++;
      if (number < 100 || !plants(Plant::broadcast_gap)) out.send(numbered(out.allocate(256), number));
      books_.is_broadcast.at(number) = true;
      books_.calibrated = number + 1;
    }
  }

  [[noreturn]] void work() {
    const std::uint64_t known = books_.calibrated;
    Receiver settings = session_.receiver("calibration", calibration());
    std::optional<std::uint64_t> last;
    if (known != 0) check_calibration(settings.try_receive(patience).value(), last);
    if (last && *last + retained_calibrations < known &&
        is_any_broadcast(*last + 1, known, retained_calibrations))
      throw std::runtime_error("a retained calibration is too old");
    Receiver in = session_.receiver("events", queue());
    Sender out = session_.sender("results", queue());
    Poller poller;
    poller.add(settings, 0);
    poller.add(in, 1);
    for (std::array<std::uint64_t, 1> tag{};;) {
      while (!poller.try_wait(tag, 0s)) await(poller.fd());
      if (tag[0] == 0) {
        check_calibration(settings.try_receive(0s), last);
      } else if (Result<Message> event = receive(in, 0s)) {
        if (plants(Plant::drop)) continue;
        out.send(random_() % 2 == 0 ? std::move(*event) : numbered(out.allocate(64), number_of(*event)));
      } else if (event.status() == Status::mark) {
        out.mark(in.last_mark());
      }
    }
  }

  [[noreturn]] void write() {
    for (Receiver in = session_.receiver("results", queue());;) {
      if (const Result<Message> result = receive(in, Timeout::never())) {
        books_.has_arrived.at(name_in(number_of(*result))) = true;
        ++books_.written;
      }
      if (in.last_mark() < books_.closed_run - (books_.closed_run != 0 ? 1 : 0))
        throw std::runtime_error("a mark came again");
      books_.closed_run = std::max(books_.closed_run.load(), in.last_mark());
    }
  }

  [[noreturn]] void sample() {
    for (Receiver in = session_.receiver("events", {.tap = true, .await_channel = true, .every = 3});;) {
      if (const Result<Message> event = in.receive()) number_of(*event);
    }
  }

  /// A lossless tap.
  [[noreturn]] void look_on() {
    for (Receiver in =
             session_.receiver("events", {.lossy = false, .tap = true, .marks = true, .await_channel = true});
         ;) {
      static_cast<void>(receive(in, Timeout::never()));
      if (in.missed() != 0) throw std::runtime_error("a lossless tap has missed a message");
    }
  }

 private:
  ChannelOptions queue() {
    return {.link = link_, .capacity = 16, .redeliver = 1000, .balance = random_() % 4 != 0, .marks = true};
  }
  [[nodiscard]] ChannelOptions calibration() const {
    return {.pattern = Pattern::broadcast, .link = link_, .capacity = 16, .retain = retained_calibrations};
  }

  bool plants(Plant plant) {
    return books_.plant == plant && books_.plant.compare_exchange_strong(plant, Plant::none);
  }

  /// A message that waits for a rival may ring nobody, so this has a time-out.
  static void await(int fd) { os::poll_until(fd, POLLIN, os::Clock::now() + 500ms); }

  static Result<Message> receive(Receiver& in, Timeout timeout) {
    const std::uint64_t before = in.last_mark();
    Result<Message> next = in.try_receive(timeout);
    if (next && run_of(number_of(*next)) != before + 1) {
      throw std::runtime_error("an event of run " + std::to_string(run_of(number_of(*next))) +
                               " is on the wrong side of a mark: it came after " + std::to_string(before));
    }
    if (next.status() == Status::mark && in.last_mark() != before + 1)
      throw std::runtime_error("mark " + std::to_string(in.last_mark()) + " came after " +
                               std::to_string(before));
    return next;
  }

  /// Whether `least` or more of those were sent by a call that returned.
  [[nodiscard]] bool is_any_broadcast(std::uint64_t first, std::uint64_t end, std::size_t least = 1) const {
    std::size_t count = 0;
    for (std::uint64_t number = first; number < end; ++number)
      count += books_.is_broadcast.at(number) ? 1U : 0U;
    return count >= least;
  }

  /// Calibrators follow each other, but a receiver may read the link of the new one first.
  void check_calibration(const Result<Message>& message, std::optional<std::uint64_t>& first) {
    if (!message) return;
    const std::uint64_t number = number_of(*message);
    if (!first) first = expected_ = number;
    if (number < *first) return;
    if (number < expected_ || !early_.insert(number).second)
      throw std::runtime_error("a calibration came twice");
    while (!early_.empty() && early_.contains(expected_)) early_.erase(expected_++);
    if (early_.size() < most_early) return;
    if (books_.is_broadcast.at(expected_)) {
      throw std::runtime_error("there is a gap in the calibrations: they began with " +
                               std::to_string(*first) + ", and went from " + std::to_string(expected_ - 1) +
                               " to " + std::to_string(*early_.begin()));
    }
    ++expected_;
  }

  static constexpr std::size_t most_early = 200;

  Books& books_;
  Link link_;
  std::mt19937 random_;
  Session session_ = Session::open("s", {.connect_timeout = patience});
  std::uint64_t expected_ = 0;
  std::set<std::uint64_t> early_;
};

}  // namespace

void play(Books& books, std::size_t place, Link link, std::uint32_t seed) {
  if (crew.at(place) == Part::recorder) {
    ::dup2(::open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO);
    ::execl(program("shmctl").c_str(), "shmctl", "record", "s", "results", "calibration", "--keep-going",
            "--out", "/dev/null", seed % 2 == 0 ? "--lossless" : nullptr, nullptr);
    os::throw_errno("start shmctl");
  }
  Player player(books, link, seed);
  if (crew.at(place) == Part::readout) player.read_out(place);
  if (crew.at(place) == Part::calibrator) player.calibrate();
  if (crew.at(place) == Part::worker) player.work();
  if (crew.at(place) == Part::writer) player.write();
  if (crew.at(place) == Part::sampler) player.sample();
  player.look_on();
}

}  // namespace torture::runs
