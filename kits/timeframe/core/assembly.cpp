#include "timeframe/core/assembly.hpp"

namespace shmbroker::timeframe::detail {
namespace {

constexpr std::size_t ids_remembered = 65536;

}  // namespace

Assembler::Assembler(const Settings& settings, std::uint64_t memory, Counters& counters)
    : settings_(settings), memory_(memory), counters_(counters), last_arrivals_(settings.senders.size()) {}

bool Assembler::admit(std::size_t sender, std::uint64_t id) {
  const auto frame = by_id_.find(id);
  const bool is_open = frame != by_id_.end();
  if (is_open ? frame->second->parts[sender].empty() : id >= floor_ && !recent_.contains(id)) return true;
  ++counters_[is_open ? Counter::parts_duplicate : Counter::parts_late];
  return false;
}

void Assembler::add(std::size_t sender, std::uint64_t id, std::vector<Message> pieces, Time now) {
  if (!by_id_.contains(id)) {
    if (open_.size() >= settings_.frames_in_progress) end(open_.begin(), Ending::too_many);
    const std::size_t senders = settings_.senders.size();
    by_id_[id] = open_.insert(open_.end(), {.id = id,
                                            .parts = std::vector<std::vector<Message>>(senders),
                                            .missing = senders,
                                            .deadline = now + settings_.frame_timeout});
  }
  const auto frame = by_id_.at(id);
  for (const Message& piece : pieces) {
    frame->bytes += piece.size();
    bytes_ += piece.size();
  }
  frame->parts[sender] = std::move(pieces);
  if (const std::optional<Time> last = std::exchange(last_arrivals_[sender], now))
    frame->intervals_us.push_back(static_cast<std::uint64_t>((now - *last) / 1us));
  ++counters_[Counter::parts_received];
  counters_.note_bytes(bytes_);
  if (--frame->missing == 0) end(frame, Ending::whole);
  while (bytes_ > memory_) end(open_.begin(), Ending::too_large);
}

void Assembler::end(std::list<Assembled>::iterator frame, Ending ending) {
  recent_.insert(frame->id);
  if (recent_.size() > ids_remembered)
    floor_ = std::max(floor_, recent_.extract(recent_.begin()).value() + 1);
  bytes_ -= frame->bytes;
  frame->ending = ending;
  by_id_.erase(frame->id);
  ended_.push_back(std::move(*frame));
  open_.erase(frame);
}

void Assembler::expire(Time now) {
  while (next_expiry() <= now) end(open_.begin(), Ending::timeout);
}

void Assembler::excuse(Duration pause) {
  for (Assembled& frame : open_) frame.deadline += pause;
}

void Assembler::end_all() {
  while (!open_.empty()) end(open_.begin(), Ending::end_of_run);
}

}  // namespace shmbroker::timeframe::detail
