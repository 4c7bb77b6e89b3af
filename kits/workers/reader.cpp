// The shared reader's process. The job's read function writes events straight into blocks.
#include "workers/block.hpp"
#include "workers/children.hpp"

namespace shmbroker::workers::detail {
namespace {

constexpr std::size_t usual_block_size = 256U << 10U;
/// How long events may collect in a block while a worker has none.
constexpr auto longest_delay = 1ms;

constexpr std::size_t aligned(std::size_t size) { return (size + 15) / 16 * 16; }

class BlockEvents final : public Events {
 public:
  BlockEvents(Sender& out, const Board& board, std::uint64_t largest_event)
      : out_(out), board_(board), largest_event_(largest_event) {}

  void begin_input(std::size_t input) {
    header_.input = input;
    header_.first_index = 0;
  }

  std::span<std::byte> allocate(std::size_t size) override {
    if (size > largest_event_) {
      throw Error(Errc::too_large, "an event of " + std::to_string(size) +
                                       " bytes is too large: this session allows " +
                                       std::to_string(largest_event_) + "; raise `session_size`");
    }
    if (block_ && used_ + aligned(size) + (header_.count + 1) * sizeof(Extent) > block_.size()) flush();
    if (!block_) {
      used_ = sizeof(BlockHeader);
      block_ = out_.allocate(std::max(usual_block_size, used_ + aligned(size) + sizeof(Extent)));
      begun_ = Clock::now();
    }
    room_.offer(size);
    return block_.writable().subspan(used_, size);
  }

  void emit(std::size_t size) override {
    room_.fill(size);
    store(block_.writable().last(++header_.count * sizeof(Extent)), Extent{used_, size});
    used_ += aligned(size);
    if (header_.count == events_per_block || (board_.has_sleepers() && Clock::now() - begun_ > longest_delay))
      flush();
  }

  void flush() override {
    room_.withdraw();
    if (header_.count == 0) return block_.reset();
    store(block_.writable(), header_);
    out_.send(std::move(block_));
    header_ = {header_.first_number + header_.count, 0, header_.input, header_.first_index + header_.count};
  }

  [[nodiscard]] std::uint64_t total() const { return header_.first_number; }

 private:
  Sender& out_;
  const Board& board_;
  std::uint64_t largest_event_;
  Message block_;
  BlockHeader header_{};
  std::size_t used_ = 0;
  Room room_;
  Clock::time_point begun_{};
};

}  // namespace

void read_all(const Heritage& heritage) {
  const Plan& plan = heritage.plan;
  Seat& seat = heritage.board.seats[plan.workers];
  // The cap keeps room for results, without which no event would ever be done.
  Session session =
      open_pool_session(heritage.session, {.client_name = "reader", .cap = heritage.session_size / 2});
  Sender out = session.sender(blocks_channel);
  BlockEvents events(out, heritage.board, heritage.session_size / 5 * 2);
  for (std::size_t input = 0; input < plan.inputs.size(); ++input) {
    seat.given_input = input + 1;
    seat.phase = Phase::reading;
    events.begin_input(input);
    plan.job.read(plan.inputs[input], events);
    events.flush();
  }
  seat.events = events.total();
}

}  // namespace shmbroker::workers::detail
