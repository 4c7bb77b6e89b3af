// The parent holds each block until its events are done, so that no death loses one, and gives a share of it
// to each worker that asks.
#include "workers/block.hpp"
#include "workers/supply.hpp"

namespace shmbroker::workers::detail {
namespace {

/// Past this it reads ahead only as far as it takes to give each worker a block, and the next.
constexpr std::uint64_t most_bytes_ahead = 64U << 20U;

class BlockSupply final : public Supply {
 public:
  BlockSupply(const Plan& plan, Board& board, Session& session, Poller& poller)
      : plan_(plan),
        board_(board),
        poller_(poller),
        in_(session.receiver(blocks_channel, {.link = Link::ring, .capacity = 2})),
        requests_(session.receiver(shares_channel,
                                   {.pattern = Pattern::request, .link = Link::ring, .capacity = 4})),
        blocks_(board.shelves.size()) {
    poller_.add(requests_, 0);
  }

  bool turn() override {
    while (const Result<Message> request = requests_.try_receive(0s)) {
      // Its worker may have died, and another have finished the block.
      if (const Message& block = blocks_.at(load<std::size_t>(request->bytes())))
        requests_.reply(block.share());
    }
    for (std::size_t shelf = 0; shelf < blocks_.size(); ++shelf) clear_if_done(shelf);
    bool has_news = false;
    for (Result<Message> block = Status::timeout; has_room() && (block = in_.try_receive(0s));
         has_news = true)
      shelve(std::move(*block));
    if (has_room() != is_listening_) {
      is_listening_ = has_room();
      is_listening_ ? poller_.add(in_, 0) : poller_.remove(in_);
    }
    return has_news;
  }

  std::optional<Culprit> recover(std::size_t worker) override {
    const Seat& seat = board_.seats[worker];
    std::optional<Culprit> culprit;
    for (std::size_t index = 0; index < blocks_.size(); ++index) {
      Shelf& shelf = board_.shelves[index];
      for (std::uint64_t number = shelf.floor; number < shelf.end; ++number) {
        EventState state = EventState::unpack(shelf.word(number));
        if (state.owner != worker) continue;
        state.owner = seat.progress().next == number + 1 ? EventState::done : EventState::free;
        if (seat.phase == Phase::processing) {
          const Event event = event_in(blocks_[index], number);
          culprit = {{0, number}, event.input, event.index, ++state.failures >= plan_.attempts};
          if (culprit->is_set_aside) state.owner = EventState::done;
        }
        shelf.word(number) = state.pack();
      }
      shelf.cursor = shelf.floor.load();  // for that event, and for the rest of its chunk
    }
    return culprit;
  }

  [[nodiscard]] std::optional<std::uint64_t> total() const override {
    const Seat& reader = board_.seats[plan_.workers];
    return reader.phase == Phase::finished ? std::optional(reader.events.load()) : std::nullopt;
  }

  [[nodiscard]] bool is_exhausted() const override { return total() == shelved_ && held_ == 0; }

 private:
  [[nodiscard]] bool has_room() const {
    return held_ < blocks_.size() && (held_ <= plan_.workers || held_bytes_ < most_bytes_ahead);
  }

  void shelve(Message block) {
    const auto place = std::ranges::find_if(blocks_, std::logical_not());
    Shelf& shelf = board_.shelves[static_cast<std::size_t>(place - blocks_.begin())];
    const std::uint64_t end = shelved_ + load<BlockHeader>(block.bytes()).count;
    for (std::uint64_t number = shelved_; number < end; ++number)
      shelf.word(number).store(EventState{number, 0, EventState::free}.pack(), std::memory_order_relaxed);
    shelf.floor = shelved_;
    shelf.cursor = shelved_;
    shelf.end = shelved_ = end;
    ++held_;
    held_bytes_ += block.size();
    *place = std::move(block);
  }

  void clear_if_done(std::size_t index) {
    if (!blocks_[index]) return;
    Shelf& shelf = board_.shelves[index];
    const std::uint64_t end = shelf.end;
    std::uint64_t floor = shelf.floor;
    while (floor < end && EventState::unpack(shelf.word(floor)).owner == EventState::done) ++floor;
    if (floor != shelf.floor) shelf.floor = floor;
    if (floor < end) return;
    shelf.cursor = end;
    --held_;
    held_bytes_ -= blocks_[index].size();
    blocks_[index].reset();
  }

  const Plan& plan_;
  Board& board_;
  Poller& poller_;
  Receiver in_;
  Receiver requests_;
  std::vector<Message> blocks_;  // by shelf
  std::size_t held_ = 0;
  std::uint64_t held_bytes_ = 0;
  std::uint64_t shelved_ = 0;  // events
  bool is_listening_ = false;
};

}  // namespace

std::unique_ptr<Supply> supply_blocks(const Plan& plan, Board& board, Session& session, Poller& poller) {
  return std::make_unique<BlockSupply>(plan, board, session, poller);
}

}  // namespace shmbroker::workers::detail
