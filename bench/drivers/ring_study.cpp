// The ring buffer study from ITER's data acquisition. A producer copies a camera frame into each slot, takes
// the time and publishes, as fast as it can. A frame's latency is the longer of the two consumers'.
#include <pthread.h>

#include <atomic>
#include <mutex>

#include "drivers/port.hpp"
#include "harness/cores.hpp"
#include "harness/plots.hpp"

namespace bench {
namespace {

using namespace shmbroker;

constexpr std::size_t frame_size = std::size_t{200} * 200;
constexpr std::size_t consumers = 2;
constexpr std::size_t largest_batch = 64;

struct Stamp {
  std::uint64_t number = 0;
  Clock::time_point sent;
};

struct Plan {
  std::optional<Wait> wait;
  bool batches;
  std::size_t frames;
  std::size_t consumers_per_side;
};

/// What the sides share, besides the ring under test. The latencies follow, and then the bare ring's slots.
struct alignas(4096) Board {
  std::atomic<std::size_t> finished;
  std::array<std::atomic<double>, consumers> cpu_percent;
  pthread_mutex_t mutex;
  pthread_cond_t filled;
  pthread_cond_t emptied;
  std::uint64_t head;
  std::array<std::uint64_t, consumers> tails;

  std::span<std::uint32_t> latencies(const Plan& plan, std::size_t consumer) {
    return {reinterpret_cast<std::uint32_t*>(this + 1) + consumer * plan.frames, plan.frames};
  }
  std::byte* slot(const Plan& plan, std::size_t index) {
    return reinterpret_cast<std::byte*>(this + 2 + consumers * plan.frames * 4 / sizeof(Board)) +
           index * frame_size;
  }
  void lock() { ::pthread_mutex_lock(&mutex); }
  void unlock() { ::pthread_mutex_unlock(&mutex); }
};

Board& board_of(const Setup& setup) { return *reinterpret_cast<Board*>(setup.shared.data()); }

class BrokeredRing {
 public:
  BrokeredRing(const Setup& setup, const Plan& plan) : batch_(plan.batches ? largest_batch : 1) {
    const ChannelOptions options{Pattern::broadcast, Link::ring, setup.depth, plan.wait};
    if (setup.first()) {
      out_ = session_.sender("frames", options);
      warm_up(out_, frame_size, setup.depth + 2);
      out_.wait_for_receivers(consumers);
    }
    while (!setup.first() && ins_.size() < plan.consumers_per_side)
      ins_.push_back(session_.receiver("frames", options));
  }

  template <class Fill>
  void produce(Fill fill) {
    Message frame = out_.allocate(frame_size);
    fill(frame.writable().data());
    out_.send(std::move(frame));
  }

  template <class Take>
  void consume(std::size_t consumer, Take take) {
    for (Message& frame :
         std::span(batch_).first(ins_[consumer % ins_.size()].receive_batch(batch_).value())) {
      take(frame.bytes().data());
      frame.reset();
    }
  }

 private:
  Session session_ = open_session();
  Sender out_;
  std::vector<Receiver> ins_;
  std::vector<Message> batch_;
};

/// The paper's baseline. A process that is killed in here can wedge the others, so the product has nothing
/// like it.
class ConditionRing {
 public:
  ConditionRing(const Setup& setup, const Plan& plan)
      : board_(board_of(setup)), plan_(plan), slots_(setup.depth) {
    if (!setup.first()) return;
    pthread_mutexattr_t mutex;
    ::pthread_mutexattr_init(&mutex);
    ::pthread_mutexattr_setpshared(&mutex, PTHREAD_PROCESS_SHARED);
    ::pthread_mutex_init(&board_.mutex, &mutex);
    pthread_condattr_t condition;
    ::pthread_condattr_init(&condition);
    ::pthread_condattr_setpshared(&condition, PTHREAD_PROCESS_SHARED);
    for (pthread_cond_t* one : {&board_.filled, &board_.emptied}) ::pthread_cond_init(one, &condition);
    std::memset(board_.slot(plan, 0), 0, slots_ * frame_size);
  }

  template <class Fill>
  void produce(Fill fill) {
    fill(board_.slot(plan_, board_.head % slots_));
    const std::lock_guard lock(board_);
    ++board_.head;
    ::pthread_cond_broadcast(&board_.filled);
    while (board_.head - std::ranges::min(board_.tails) == slots_)
      ::pthread_cond_wait(&board_.emptied, &board_.mutex);
  }

  template <class Take>
  void consume(std::size_t consumer, Take take) {
    std::unique_lock lock(board_);
    std::uint64_t& tail = board_.tails.at(consumer);
    tail = next_;
    ::pthread_cond_signal(&board_.emptied);
    while (board_.head == next_) ::pthread_cond_wait(&board_.filled, &board_.mutex);
    const std::uint64_t end = std::min(board_.head, next_ + (plan_.batches ? largest_batch : 1));
    lock.unlock();
    while (next_ < end) take(board_.slot(plan_, next_++ % slots_));
  }

 private:
  Board& board_;
  Plan plan_;
  std::size_t slots_;
  std::uint64_t next_ = 0;
};

Figures summarise(Board& board, const Plan& plan) {
  const std::span<std::uint32_t> latencies = board.latencies(plan, 0);
  std::ranges::transform(latencies, board.latencies(plan, 1), latencies.begin(),
                         [](auto a, auto b) { return std::max(a, b); });
  const auto percent_within = [&](std::int64_t bound) {
    const auto count =
        std::ranges::count_if(latencies, [&](std::uint32_t latency) { return latency <= bound; });
    return 100 * static_cast<double>(count) / static_cast<double>(plan.frames);
  };
  Figures figures{{"p50_ns", quantile(latencies, 0.5)},
                  {"p99_ns", quantile(latencies, 0.99)},
                  {"within_200_ns_percent", percent_within(200)},
                  {"consumer_processes", plan.consumers_per_side == 1 ? 2 : 1},
                  {"consumers_cpu_percent", board.cpu_percent[0] + board.cpu_percent[1]}};
  double below = 0;
  for (const int bound : histogram_bounds_ns)
    below += figures[histogram_figure(bound)] = percent_within(bound) - below;
  return figures;
}

template <class Ring>
Figures run_producer(Ring& ring, Board& board, const Plan& plan) {
  const std::vector<std::byte> picture(frame_size, std::byte{1});
  const CpuMeter cpu;
  const auto start = Clock::now();
  for (std::uint64_t number = 0; number < plan.frames; ++number) {
    ring.produce([&](std::byte* slot) {
      std::memcpy(slot, picture.data(), frame_size);
      std::atomic_thread_fence(std::memory_order_seq_cst);  // the copy is not part of the latency
      const Stamp stamp{number, Clock::now()};
      std::memcpy(slot, &stamp, sizeof stamp);
    });
  }
  Figures figures{{"producer_cpu_percent", cpu.percent()},
                  {"thousand_per_s", static_cast<double>(plan.frames) / 1e3 / seconds_since(start)}};
  while (board.finished < consumers) std::this_thread::yield();
  figures.merge(summarise(board, plan));
  return figures;
}

template <class Ring>
Figures run_consumers(Ring& ring, Board& board, const Plan& plan, std::size_t first) {
  std::array<std::uint64_t, consumers> next{};
  const std::span<std::uint64_t> own = std::span(next).subspan(first, plan.consumers_per_side);
  const CpuMeter cpu;
  for (auto behind = own.begin(); *behind < plan.frames; behind = std::ranges::min_element(own)) {
    const std::size_t consumer = first + static_cast<std::size_t>(behind - own.begin());
    ring.consume(consumer, [&](const std::byte* slot) {
      Stamp stamp{};
      std::memcpy(&stamp, slot, sizeof stamp);
      check_number(stamp.number, (*behind)++);
      board.latencies(plan, consumer)[stamp.number] =
          static_cast<std::uint32_t>(std::min<Clock::rep>((Clock::now() - stamp.sent).count(), INT32_MAX));
    });
  }
  board.cpu_percent.at(first) = cpu.percent();
  board.finished += own.size();
  return {};
}

template <class Ring>
Driver study(const Plan& plan) {
  return [plan](const Setup& setup) {
    Board& board = board_of(setup);
    Ring ring(setup, plan);
    const auto first = static_cast<std::size_t>(setup.side - 1);
    for (std::size_t consumer = 0; !setup.first() && consumer < plan.consumers_per_side; ++consumer)
      std::ranges::fill(board.latencies(plan, first + consumer), 0);  // no page faults later
    serve([&] {
      return setup.first() ? run_producer(ring, board, plan) : run_consumers(ring, board, plan, first);
    });
  };
}

}  // namespace

Case ring_study(std::optional<Wait> wait, bool batches, std::size_t slots, std::size_t frames) {
  // Two processes that spin on one core would each wait for the other's time slice.
  const bool together = wait && wait != Wait::block && core_count() <= static_cast<int>(consumers);
  const Plan plan{wait, batches, frames, together ? consumers : 1};
  const std::string mode = !wait
                               ? "condition variable"
                               : std::array{"spin", "futex", "adaptive"}.at(static_cast<std::size_t>(*wait));
  return {.name = mode + (batches ? ", batch, " : ", per slot, ") + std::to_string(slots) + " slots",
          .driver = wait ? study<BrokeredRing>(plan) : study<ConditionRing>(plan),
          .setup = {.size = frame_size, .depth = slots},
          .sides = together ? 2 : 3,
          .warm_ups = 0};
}

}  // namespace bench
