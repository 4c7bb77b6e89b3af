// Gives out whole inputs. A worker's replacement reads the same input again, and skips what is done.
#include <numeric>

#include <shmbroker/text.hpp>

#include "workers/supply.hpp"

namespace shmbroker::workers::detail {
namespace {

/// The rest of a pipe would pass for its start.
void require_file(const std::string& input) {
  std::error_code no_file;
  const std::filesystem::file_status status = std::filesystem::status(input, no_file);
  if (is_fifo(status) || is_socket(status) || is_character_file(status)) {
    throw Error(Errc::conflict, "a worker died while it read " + quote(input) +
                                    ", which cannot be read again; give a file, or use a shared reader");
  }
}

class InputSupply final : public Supply {
 public:
  InputSupply(const Plan& plan, Board& board, Collector& collector)
      : plan_(plan),
        board_(board),
        collector_(collector),
        waiting_(plan.inputs.size()),
        is_busy_(plan.workers) {
    std::iota(waiting_.begin(), waiting_.end(), 0);
  }

  bool turn() override {
    bool has_news = false;
    for (std::size_t worker = 0; worker < plan_.workers; ++worker) {
      Seat& seat = board_.seats[worker];
      if (is_busy_[worker] && seat.read_input == seat.given_input) {
        is_busy_[worker] = false;
        ++finished_;
        events_ += seat.progress().next;
        collector_.end_lane(seat.given_input - 1, seat.progress().next);
      }
      if (is_busy_[worker] || waiting_.empty()) continue;
      const auto input = pick(worker);
      seat.given_input = *input + 1;
      waiting_.erase(input);
      is_busy_[worker] = has_news = true;
    }
    return has_news;
  }

  std::optional<Culprit> recover(std::size_t worker) override {
    Seat& seat = board_.seats[worker];
    if (seat.progress().input != seat.read_input) require_file(plan_.inputs.at(seat.progress().input - 1));
    if (seat.phase != Phase::processing) return std::nullopt;
    Progress progress = seat.progress();
    const Culprit culprit{{progress.input - 1, progress.next},
                          progress.input - 1,
                          progress.next,
                          ++progress.failures >= plan_.attempts};
    if (culprit.is_set_aside) {
      ++progress.next;
      progress.failures = 0;
    } else if (plan_.ordered) {
      --board_.notices->begun;  // it will take a place in the window again
    }
    seat.commit(progress);
    return culprit;
  }

  [[nodiscard]] std::optional<std::uint64_t> total() const override {
    return is_exhausted() ? std::optional(events_) : std::nullopt;
  }

  [[nodiscard]] bool is_exhausted() const override { return finished_ == plan_.inputs.size(); }

 private:
  std::vector<std::size_t>::iterator pick(std::size_t worker) {
    // In order, all could end up waiting for an input that nobody has.
    if (plan_.ordered) return waiting_.begin();
    const std::size_t picked = plan_.pick_input(waiting_, worker);
    const auto input = std::ranges::find(waiting_, picked);
    if (input == waiting_.end()) {
      throw Error(Errc::invalid_argument, "the strategy has picked input " + std::to_string(picked) +
                                              "; return one of those that wait");
    }
    return input;
  }

  const Plan& plan_;
  Board& board_;
  Collector& collector_;
  std::vector<std::size_t> waiting_;
  std::vector<bool> is_busy_;
  std::size_t finished_ = 0;
  std::uint64_t events_ = 0;
};

}  // namespace

std::unique_ptr<Supply> supply_inputs(const Plan& plan, Board& board, Collector& collector) {
  return std::make_unique<InputSupply>(plan, board, collector);
}

}  // namespace shmbroker::workers::detail
