// The parent of a pool: one loop that supplies events, writes results, replaces the dead and lets workers
// finalise. It uses ring links alone, which start no thread, so it can fork at any time.
#include <poll.h>

#include <random>

#include "workers/block.hpp"
#include "workers/children.hpp"
#include "workers/meters.hpp"
#include "workers/runs.hpp"
#include "workers/supply.hpp"

namespace shmbroker::workers::detail {
namespace {

/// Deaths of one worker in a row, outside `process` and with no event done between.
constexpr unsigned most_fruitless_deaths = 8;
enum Tag : std::uint8_t { message_tag, bell_tag, signal_tag };

/// The pid alone is not unique where containers share a daemon.
std::string new_session_name() {
  return "workers-" + std::to_string(::getpid()) + "-" + std::to_string(std::random_device()() % 1000000);
}

class Pool {
 public:
  Pool(const Plan& plan, Report& report) : plan_(plan), report_(report) {
    if (plan_.has_shared_writer())
      results_ = session_.receiver(results_channel, {.link = Link::ring, .capacity = 1024});
    if (results_) poller_.add(*results_, message_tag);
    poller_.add(board_.bell(), POLLIN, bell_tag);
    poller_.add(children_.fd(), POLLIN, signal_tag);
    publish_window();
  }

  void run() {
    try {
      for (std::size_t seat = 0; seat < plan_.workers + (plan_.has_shared_reader() ? 1 : 0); ++seat)
        children_.start(seat);
      while (finished_ < plan_.workers) turn();
    } catch (...) {
      report_.failure = current_cause();
    }
    children_.kill_all();
    if (!plan_.output.empty() && !plan_.output_per_worker) account_for(collector_.files());
    for (std::size_t worker = 0; worker < plan_.workers; ++worker) {
      const Progress& progress = board_.seats[worker].progress();
      report_.workers[worker].events = progress.events;
      if (plan_.output_per_worker) account_for(OutputFiles(plan_, worker, progress.file));
    }
  }

 private:
  struct Streak {
    std::uint64_t events = 0;
    unsigned deaths = 0;
  };

  void account_for(const OutputFiles& files) {
    files
        .abandon();  // also after success: a worker may have begun a file, and died before it could note that
    std::ranges::copy(files.whole_files(), std::back_inserter(report_.files));
  }

  void turn() {
    take_results();
    bool has_news = supply_->turn();
    has_news = publish_window() || has_news;
    has_news = conclude() || has_news;
    if (has_news) board_.announce();
    const bool is_finalising = finalising_ != finished_;
    pace_.take(is_finalising, [&] { sample(); });
    if (Clock::now() >= bar_.next()) draw();

    std::array<std::uint64_t, 8> tags{};
    const std::size_t count =
        *poller_.try_wait(tags, std::min(pace_.next(is_finalising), bar_.next()) - Clock::now());
    for (const std::uint64_t tag : std::span(tags).first(count)) {
      if (tag == bell_tag) board_.clear_bell();
      if (tag == signal_tag) hear_signals();
    }
  }

  void take_results() {
    if (!results_) return;
    const std::size_t count = *results_->try_receive_batch(batch_, 0s);
    for (Message& message : std::span(batch_).first(count)) {
      const std::span<const std::byte> result = message.bytes().subspan(sizeof(ResultHeader));
      collector_.take(load<ResultHeader>(message.bytes()),
                      {reinterpret_cast<const char*>(result.data()), result.size()});
      // Before the release, which lets a worker make the next.
      if (collector_.is_full() && publish_window()) board_.announce();
      message.reset();
    }
  }

  /// Whether it has moved.
  bool publish_window() {
    Notices& notices = *board_.notices;
    const std::uint64_t window =
        collector_.is_full() ? 1 : std::min<std::uint64_t>(plan_.window, 1ULL << 60U);
    const std::uint64_t limit = plan_.ordered ? collector_.settled() + window : ~0ULL;
    const std::uint64_t lane = plan_.ordered ? collector_.head().lane : 0;
    if (limit == notices.limit && lane == notices.head_lane) return false;
    notices.limit = limit;
    notices.head_lane = lane;
    return true;
  }

  /// Once every event is done, closes the output and lets workers finalise. Returns whether they have news.
  bool conclude() {
    if (!board_.notices->is_over) {
      if (!supply_->is_exhausted() || (results_ && collector_.settled() != supply_->total())) return false;
      // A short run has only this sample, and the reader's exit during it would hide its share of the pages.
      if (children_.pids()[plan_.workers] != 0) return false;
      sample();
      if (results_ && !plan_.output.empty()) collector_.files().finish();
      board_.notices->is_over = true;
      return true;
    }
    const std::size_t before = finalising_;
    for (Seat& seat : board_.seats.first(plan_.workers)) {
      if (seat.phase != Phase::closed || seat.may_finalise ||
          finalising_ - finished_ >= plan_.finalise_at_once)
        continue;
      seat.may_finalise = true;
      ++finalising_;
    }
    return finalising_ != before;
  }

  void hear_signals() {
    const Children::News news = children_.collect();
    if (news.signal != 0) {
      report_.exit_status = 128 + news.signal;
      throw Error(Errc::interrupted, news.signal == SIGINT ? "interrupted by SIGINT" : "ended by SIGTERM");
    }
    for (const Children::Exit& exit : news.exits) {
      if (board_.seats[exit.seat].phase == Phase::finished)
        finished_ += exit.seat < plan_.workers ? 1 : 0;
      else
        replace(exit.seat, exit.how);
    }
  }

  /// Throws if the run cannot go on.
  void replace(std::size_t index, const std::string& how) {
    Seat& seat = board_.seats[index];
    const Phase phase = seat.phase;
    const std::string error(seat.error.data(), ::strnlen(seat.error.data(), seat.error.size()));
    const std::string cause = error.empty() ? how : "threw " + quote(error);
    const std::string name = children_.name_of(index);
    const auto fail = [&](const std::string& text) {
      children_.note(index, cause);
      throw Error(Errc::system,
                  phase == Phase::reading ? input_subject(plan_, seat.given_input - 1) + ": " + text : text);
    };
    if (index < plan_.workers) ++report_.workers[index].crashes;
    if (!error.empty() && phase != Phase::processing)
      fail(phase == Phase::reading ? error : name + ": " + error);
    if (index == plan_.workers) fail(name + " " + cause);
    if (phase == Phase::finalising) fail(name + " " + cause + " while it finalised");

    const std::optional<Culprit> culprit = supply_->recover(index);
    Streak& streak = streaks_[index];
    streak = {seat.progress().events,
              culprit || seat.progress().events != streak.events ? 0 : streak.deaths + 1};
    if (streak.deaths >= most_fruitless_deaths)
      fail(name + " died " + std::to_string(streak.deaths) +
           " times in a row outside any event; the last time it " + cause);
    children_.note(index, !culprit ? cause
                                   : cause + " in event " + std::to_string(culprit->index) + " of " +
                                         input_subject(plan_, culprit->input));
    if (culprit && culprit->is_set_aside) {
      report_.set_aside.push_back({culprit->input, culprit->index, cause});
      if (results_) collector_.skip(culprit->position);
    }
    children_.start(index);
    board_.announce();
  }

  void sample() {
    MemoryUse sum = memory_use_of(::getpid()).value_or(MemoryUse());
    const std::vector<pid_t>& pids = children_.pids();
    std::vector<std::optional<MemoryUse>> uses(pids.size());
    for (std::size_t seat = 0; seat < pids.size(); ++seat) {
      if (pids[seat] != 0) uses[seat] = memory_use_of(pids[seat]);
    }
    // While a process ends, its share of the pages moves to the others, and could be counted twice.
    for (std::size_t seat = 0; seat < pids.size(); ++seat) {
      if (pids[seat] == 0) continue;
      if (!uses[seat] || board_.seats[seat].phase == Phase::finished) {
        if (report_.peak_pss_bytes != 0) return;
        continue;
      }
      sum.pss += uses[seat]->pss;
      sum.pss_shmem += uses[seat]->pss_shmem;
      if (seat < plan_.workers) note_peaks(report_.workers[seat], *uses[seat]);
    }
    const std::uint64_t committed = node_.session(session_.name()).committed_bytes;
    report_.peak_pss_bytes =
        std::max(report_.peak_pss_bytes, sum.pss + committed - std::min(committed, sum.pss_shmem));
  }

  void draw() {
    std::uint64_t events = 0;
    std::uint64_t bytes = 0;
    for (const Seat& seat : board_.seats.first(plan_.workers)) {
      events += seat.events;
      bytes += seat.bytes;
    }
    bar_.draw(events, bytes, supply_->total(), report_.peak_pss_bytes);
  }

  const Plan& plan_;
  Report& report_;
  Node node_ = Node::connect();
  Session session_ =
      open_pool_session(new_session_name(), {.size = plan_.session_size, .client_name = "parent"});
  Board board_{plan_.workers};
  Poller poller_;
  Collector collector_{plan_};
  std::optional<Receiver> results_;
  std::array<Message, 256> batch_;
  std::unique_ptr<Supply> supply_ = plan_.has_shared_reader()
                                        ? supply_blocks(plan_, board_, session_, poller_)
                                        : supply_inputs(plan_, board_, collector_);
  Children children_{{plan_, board_, session_.name(), session_.size()}};
  std::vector<Streak> streaks_ = std::vector<Streak>(plan_.workers);
  std::size_t finalising_ = 0;  // workers that have been let, and those of them that have exited
  std::size_t finished_ = 0;
  SamplePace pace_;
  ProgressBar bar_{plan_};
};

}  // namespace

void run_in_pool(const Plan& plan, Report& report) {
  require_no_threads();
  Pool(plan, report).run();
}

}  // namespace shmbroker::workers::detail
