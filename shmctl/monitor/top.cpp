#include <unistd.h>

#include <algorithm>
#include <future>
#include <iostream>
#include <thread>

#include "commands.hpp"
#include "monitor/terminal.hpp"
#include "monitor/top_view.hpp"
#include "os/epoll.hpp"

namespace shmctl {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Key = Terminal::Key;

constexpr auto first_interval = 250ms;  // so that rates appear soon
constexpr auto slow_answer = 2s;

/// Takes looks on another thread, so that keys work while the daemon does not answer.
class Sampler {
 public:
  explicit Sampler(const WatchArguments& arguments) : shared_(std::make_shared<Shared>(arguments)) {}
  Sampler(const Sampler&) = delete;
  Sampler& operator=(const Sampler&) = delete;
  ~Sampler() {
    if (thread_.joinable()) thread_.detach();  // it may wait for a daemon that hangs
  }

  void start() {
    std::promise<Sample> promise;
    next_ = promise.get_future();
    thread_ = std::thread([shared = shared_, promise = std::move(promise)]() mutable {
      try {
        shmbroker::Node node = connect_now();
        promise.set_value(take_sample(node, shared->arguments));
      } catch (...) {
        promise.set_exception(std::current_exception());
      }
      shared->done.ring();
    });
  }

  [[nodiscard]] bool is_busy() const { return next_.valid(); }
  /// Readable when take() has a look to give.
  [[nodiscard]] int fd() const { return shared_->done.fd(); }
  /// Throws what the look threw.
  std::optional<Sample> take() {
    if (!shared_->done.clear()) return std::nullopt;
    thread_.join();
    return next_.get();
  }

 private:
  struct Shared {
    explicit Shared(WatchArguments given) : arguments(std::move(given)) {}

    WatchArguments arguments;
    shmbroker::os::Flag done;
  };

  std::shared_ptr<Shared> shared_;
  std::future<Sample> next_;
  std::thread thread_;
};

class LiveView {
 public:
  LiveView(Sampler& sampler, Sample first, Seconds interval)
      : sampler_(sampler),
        interval_(std::chrono::duration_cast<Clock::duration>(interval)),
        sample_(std::move(first)),
        due_(Clock::now() + std::min<Clock::duration>(interval_, first_interval)) {}

  void run() {
    for (;;) {
      if (!paused_) refresh();
      draw();
      const bool idle = paused_ || sampler_.is_busy();
      for (const Key key : terminal_.wait(paused_ ? -1 : sampler_.fd(), idle ? Clock::now() + 1s : due_)) {
        if (key == Key::quit) return;
        obey(key);
      }
    }
  }

 private:
  void refresh() {
    try {
      if (std::optional<Sample> next = sampler_.take()) {
        earlier_ = std::exchange(sample_, std::move(next));
        trouble_.clear();
      }
    } catch (const std::exception& error) {
      earlier_ = sample_ = std::nullopt;
      trouble_ = error.what();
    }
    if (sampler_.is_busy() || Clock::now() < due_) return;
    asked_ = Clock::now();
    due_ = asked_ + interval_;
    sampler_.start();
  }

  void obey(Key key) {
    if (key == Key::pause) paused_ = !paused_;
    if (key == Key::up) top_ -= std::min<std::size_t>(top_, 1);
    if (key == Key::down) ++top_;
    if (key == Key::page_up) top_ -= std::min(top_, page());
    if (key == Key::page_down) top_ += page();
    if (key == Key::home) top_ = 0;
    if (key == Key::end) top_ = SIZE_MAX / 2;
  }

  static std::size_t page() { return Terminal::size().rows - 1; }

  void draw() {
    const std::size_t width = Terminal::size().columns;
    std::vector<Line> lines = sample_ ? view_of(earlier_ ? &*earlier_ : nullptr, *sample_, width)
                                      : wrapped(trouble_, Line::Style::alarm, width);
    const std::size_t hidden = lines.size() - std::min(lines.size(), page());
    top_ = std::min(top_, hidden);
    std::string footer = "q quit  space " + std::string(paused_ ? "go on" : "pause");
    if (hidden != 0) {
      footer = std::to_string(top_ + 1) + "-" + std::to_string(top_ + page()) + " of " +
               std::to_string(lines.size()) + "  " + footer + "  arrows scroll";
    }
    if (paused_) {
      footer = "PAUSED  " + footer;
    } else if (sampler_.is_busy() && Clock::now() >= asked_ + slow_answer) {
      footer = "WAITING FOR THE DAEMON  " + footer;
    }
    lines.erase(lines.begin(), lines.begin() + static_cast<std::ptrdiff_t>(top_));
    terminal_.draw(lines, footer);
  }

  Terminal terminal_;
  Sampler& sampler_;
  Clock::duration interval_;
  std::optional<Sample> earlier_;
  std::optional<Sample> sample_;
  std::string trouble_;  // why there is no sample
  Clock::time_point asked_{};
  Clock::time_point due_;
  std::size_t top_ = 0;
  bool paused_ = false;
};

void print_looks(shmbroker::Node& node, Sample earlier, const WatchArguments& arguments) {
  const std::size_t width = ::isatty(STDOUT_FILENO) == 1 ? Terminal::size().columns : SIZE_MAX;
  for (unsigned look = 0; look < arguments.count.value_or(1) && std::cout; ++look) {
    std::this_thread::sleep_until(earlier.time + arguments.interval);
    Sample sample = take_sample(node, arguments);
    if (look != 0) std::cout << '\n';
    for (const Line& line : view_of(&earlier, sample, width)) std::cout << line.text << '\n';
    std::cout.flush();
    earlier = std::move(sample);
  }
}

}  // namespace

int top(const WatchArguments& arguments) {
  shmbroker::Node node = connect_now();
  Sample first = take_sample(node, arguments);
  if (arguments.count || !Terminal::is_present()) {
    print_looks(node, std::move(first), arguments);
    return 0;
  }
  node = {};
  Sampler sampler(arguments);
  LiveView(sampler, std::move(first), arguments.interval).run();
  if (sampler.is_busy()) std::_Exit(0);  // its thread cannot be stopped, and must not see statics destroyed
  return 0;
}

}  // namespace shmctl
