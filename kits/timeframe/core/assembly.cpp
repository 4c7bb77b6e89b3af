#include "timeframe/core/assembly.hpp"

#include <algorithm>

namespace shmbroker::timeframe::detail {
namespace {

constexpr std::size_t ids_remembered = 65536;

}  // namespace

Assembler::Assembler(const Settings& settings, std::uint64_t memory, Counters& counters)
    : settings_(settings), memory_(memory), counters_(counters), sources_(settings.senders.size()) {}

bool Assembler::admit(std::size_t sender, std::uint64_t id) {
  sources_[sender].next_id = std::max(sources_[sender].next_id, id + 1);
  const auto frame = by_id_.find(id);
  const bool is_open = frame != by_id_.end();
  if (is_open ? frame->second->parts[sender].empty() : id >= floor_ && !recent_.contains(id)) return true;
  ++counters_[is_open ? Count::parts_duplicate : Count::parts_late];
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
  std::uint64_t size = 0;
  for (const Message& piece : pieces) size += piece.size();
  frame->bytes += size;
  bytes_ += size;
  Source& source = sources_[sender];
  source.size = std::max(size, source.size.value_or(0) / 16 * 15);
  source.is_absent = false;
  frame->parts[sender] = std::move(pieces);
  if (const std::optional<Time> last = std::exchange(source.last_arrival, now))
    frame->intervals_us.push_back(static_cast<std::uint64_t>((now - *last) / 1us));
  ++counters_[Count::parts_received];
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
  for (std::size_t sender = 0; ending == Ending::timeout && sender < sources_.size(); ++sender) {
    if (sources_[sender].next_id <= frame->id) note_absent(sender);
  }
  by_id_.erase(frame->id);
  ended_.push_back(std::move(*frame));
  open_.erase(frame);
}

void Assembler::expire(Time now) {
  for (auto next = open_.begin(); next != open_.end();) {
    if (const auto frame = next++; frame->deadline <= now) end(frame, Ending::timeout);
  }
}

Time Assembler::next_expiry() const {
  Time next = Time::max();
  for (const Assembled& frame : open_) next = std::min(next, frame.deadline);
  return next;
}

void Assembler::note_held_back(std::size_t sender, Time now) {
  for (Assembled& frame : open_) {
    if (frame.parts[sender].empty() && frame.id >= sources_[sender].next_id)
      frame.deadline = std::max(frame.deadline, now + settings_.frame_timeout);
  }
}

std::optional<std::uint64_t> Assembler::awaited_size() const {
  const std::optional<std::uint64_t> size = std::ranges::max(sources_, {}, &Source::size).size;
  return size && bytes_ + *size <= memory_ ? size : std::nullopt;
}

void Assembler::renew_all(Time now) {
  for (Assembled& frame : open_) frame.deadline = std::max(frame.deadline, now + settings_.frame_timeout);
}

void Assembler::excuse(Duration pause) {
  for (Assembled& frame : open_) frame.deadline += pause;
}

std::uint64_t Assembler::frames_that_fit() const {
  const std::optional<std::uint64_t> largest = std::ranges::max(sources_, {}, &Source::size).size;
  if (!largest) return 1;
  std::uint64_t frame_size = 0;
  for (const Source& source : sources_) frame_size += source.size.value_or(*largest);
  return std::clamp<std::uint64_t>(memory_ / std::max<std::uint64_t>(frame_size, 1), 1,
                                   settings_.frames_in_progress);
}

/// It lacks the part of a sender that is absent, or has gone on to later frames.
bool Assembler::is_hopeless(const Assembled& frame) const {
  for (std::size_t sender = 0; sender < sources_.size(); ++sender) {
    if (frame.parts[sender].empty() &&
        (sources_[sender].is_absent || sources_[sender].next_id > frame.id + 1))
      return true;
  }
  return false;
}

std::vector<Window> Assembler::windows() const {
  std::uint64_t oldest = ~std::uint64_t{0};
  for (const Assembled& frame : open_) {
    if (frame.id < oldest && !is_hopeless(frame)) oldest = frame.id;
  }
  const std::uint64_t frames = frames_that_fit();
  std::vector<Window> all;
  all.reserve(sources_.size());
  for (const Source& source : sources_) all.push_back({frames, std::min(oldest, source.next_id)});
  return all;
}

void Assembler::end_all() {
  while (!open_.empty()) end(open_.begin(), Ending::end_of_run);
}

}  // namespace shmbroker::timeframe::detail
