// A worker's process. For each event it processes, hands the result on, commits its progress, and marks the
// event done, in that order: after a death the event is done if the commit says so, and else is tried again.
#include "workers/block.hpp"
#include "workers/children.hpp"
#include "workers/collector.hpp"

namespace shmbroker::workers::detail {
namespace {

constexpr auto relaxed = std::memory_order_relaxed;
constexpr auto release = std::memory_order_release;  // pairs with the parent's loads

constexpr std::uint64_t largest_piece = 1U << 20U;

class Worker {
 public:
  Worker(const Heritage& heritage, std::size_t index)
      : plan_(heritage.plan),
        board_(heritage.board),
        index_(index),
        session_(open_pool_session(
            heritage.session, {.client_name = "worker " + std::to_string(index),
                               .cap = std::max(most_waiting_bytes / plan_.workers, 2 * largest_piece)})) {
    if (plan_.has_shared_writer()) results_ = session_.sender(results_channel);
    if (plan_.output_per_worker) files_.emplace(plan_, index_, progress_.file).resume();
  }

  void run() {
    if (plan_.job.start) plan_.job.start(index_);
    enter(Phase::idle);
    if (plan_.has_shared_reader())
      take_events();
    else
      take_inputs();
    if (files_) {
      enter(Phase::writing);
      files_->finish();
      progress_.file = files_->position();
      seat_.commit(progress_);
    }
    enter(Phase::closed);
    board_.await([&] { return seat_.may_finalise.load(); });
    enter(Phase::finalising);
    if (plan_.job.finalise) plan_.job.finalise(index_);
  }

 private:
  void enter(Phase phase) { seat_.phase.store(phase, release); }

  void take_events() {
    Sender shares = session_.sender(shares_channel);
    Claimer claimer(plan_, board_, index_);
    Message block;
    for (std::optional<Claim> claim;;) {
      board_.await([&] {
        claim = claimer.next();
        if (claim) return true;
        if (block && is_spent(block)) block.reset();  // the reader may be waiting for this very memory
        return board_.notices->is_over.load();
      });
      if (!claim) return;
      if (!block || !has(block, claim->number)) {
        block.reset();
        Message request = shares.allocate(sizeof shelf_);
        store(request.writable(), shelf_ = claim->shelf);
        block = shares.request(std::move(request)).value();
      }
      Event event = event_in(block, claim->number);
      event.failures = claim->failures;
      handle(event, {0, claim->number});
      board_.shelves[claim->shelf]
          .word(claim->number)
          .store(EventState{claim->number, 0, EventState::done}.pack(), release);
      enter(Phase::idle);
    }
  }

  static bool has(const Message& block, std::uint64_t number) {
    const auto header = load<BlockHeader>(block.bytes());
    return number - header.first_number < header.count;
  }

  /// Whether all its events have been given out.
  [[nodiscard]] bool is_spent(const Message& block) const {
    const auto header = load<BlockHeader>(block.bytes());
    return board_.shelves[shelf_].cursor.load() >= header.first_number + header.count;
  }

  void take_inputs() {
    for (;;) {
      board_.await([&] { return seat_.given_input != seat_.read_input || board_.notices->is_over; });
      const std::uint64_t given = seat_.given_input;
      if (given == seat_.read_input) return;
      if (progress_.input != given) seat_.commit(progress_ = {given, 0, 0, progress_.events, progress_.file});
      enter(Phase::reading);
      DirectEvents events(given - 1, [&](const Event& event) { take_own(event); });
      plan_.job.read(plan_.inputs[given - 1], events);
      if (events.count() < progress_.next)
        throw Error(
            Errc::conflict,
            "it had fewer events when it was read again after a crash; give a file that stays as it is");
      enter(Phase::idle);
      seat_.read_input = given;
    }
  }

  void take_own(Event event) {
    if (event.index < progress_.next) return;  // a predecessor has done it
    if (plan_.ordered) {
      Notices& notices = *board_.notices;
      // The input that is being written needs no place in the window, but its results also move the limit.
      const std::uint64_t turn = notices.begun++;
      board_.await([&] { return notices.head_lane == event.input || turn < notices.limit; });
    }
    event.failures = progress_.failures;
    handle(event, {event.input, event.index});
    enter(Phase::reading);
  }

  /// It does not throw, since the job's read function may be on the stack, and catch.
  void handle(const Event& event, Position position) noexcept {
    try {
      result_.clear();
      enter(Phase::processing);
      plan_.job.process(event, result_);
      const std::uint64_t key = plan_.job.key ? plan_.job.key(event) : 0;
      enter(Phase::writing);
      if (results_) send({position, event.input, event.index, key, event.failures});
      if (files_) {
        files_->write(result_, key);
        files_->flush();
        progress_.file = files_->position();
      }
    } catch (...) {
      die(seat_, current_cause());
    }
    seat_.commit(progress_ = {progress_.input, position.number + 1, 0, progress_.events + 1, progress_.file});
    seat_.events.store(progress_.events, relaxed);
    seat_.bytes.store(seat_.bytes.load(relaxed) + event.bytes.size(), relaxed);
  }

  /// In pieces, so that a result of any size finds room beside the events.
  void send(ResultHeader header) {
    header.author = static_cast<std::uint64_t>(pid_);
    header.size = result_.size();
    std::span<const std::byte> rest = std::as_bytes(std::span(result_));
    do {
      const std::size_t size = std::min(rest.size(), largest_message_ - sizeof header);
      Message message = results_->allocate(sizeof header + size);
      store(message.writable(), header);
      std::ranges::copy(rest.first(size), message.writable().subspan(sizeof header).begin());
      results_->send(std::move(message));
      rest = rest.subspan(size);
    } while (!rest.empty());
  }

  const Plan& plan_;
  Board& board_;
  std::size_t index_;
  Seat& seat_ = board_.seats[index_];
  Progress progress_ = seat_.progress();
  Session session_;
  pid_t pid_ = ::getpid();
  std::size_t largest_message_ = std::clamp<std::uint64_t>(session_.size() / 32, 4096, largest_piece);
  std::optional<Sender> results_;
  std::optional<OutputFiles> files_;
  std::size_t shelf_ = 0;  // of the block that it holds
  std::string result_;
};

}  // namespace

void work(const Heritage& heritage, std::size_t worker) { Worker(heritage, worker).run(); }

}  // namespace shmbroker::workers::detail
