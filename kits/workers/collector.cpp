#include "workers/collector.hpp"

namespace shmbroker::workers::detail {

bool Collector::is_new(Position position) {
  const auto after = seen_.upper_bound(position);
  auto run = after == seen_.begin() ? seen_.end() : std::prev(after);
  if (run == seen_.end() || run->first.lane != position.lane || run->second < position.number)
    run = seen_.emplace_hint(after, position, position.number);
  if (run->second > position.number) return false;
  ++run->second;
  if (after != seen_.end() && after->first == Position{position.lane, run->second}) {
    run->second = after->second;
    seen_.erase(after);
  }
  return true;
}

void Collector::write(const ResultHeader& header, std::string_view result) {
  if (!plan_.output.empty()) files_.write(result, header.key);
  if (plan_.job.collect)
    plan_.job.collect({std::as_bytes(std::span(result)), header.input, header.index,
                       static_cast<unsigned>(header.failures)});
}

void Collector::take(const ResultHeader& header, std::string_view piece) {
  if (piece.size() == header.size) return take_whole(header, piece);
  std::string& result = beginnings_[header.position][header.author];
  result.reserve(header.size);
  result += piece;
  if (result.size() < header.size) return;
  take_whole(header, result);
  beginnings_.erase(header.position);
}

void Collector::take_whole(const ResultHeader& header, std::string_view result) {
  if (!is_new(header.position)) return;
  if (plan_.ordered && header.position != head_) {
    held_[header.position] = {header, std::string(result)};
    held_bytes_ += result.size();
    return;
  }
  write(header, result);
  settle_head();
  advance();
}

void Collector::skip(Position position) {
  if (!is_new(position)) return;
  if (!plan_.ordered) return settle_head();
  held_[position] = std::nullopt;
  advance();
}

void Collector::end_lane(std::uint64_t lane, std::uint64_t count) {
  if (!plan_.ordered) return;
  lane_ends_[lane] = count;
  advance();
}

void Collector::settle_head() {
  ++settled_;
  ++head_.number;
}

void Collector::advance() {
  for (;;) {
    if (!held_.empty() && held_.begin()->first == head_) {
      if (const std::optional<Held>& held = held_.begin()->second) {
        write(held->header, held->result);
        held_bytes_ -= held->result.size();
      }
      held_.erase(held_.begin());
      settle_head();
    } else if (const auto end = lane_ends_.find(head_.lane);
               end != lane_ends_.end() && end->second == head_.number) {
      lane_ends_.erase(end);
      head_ = {head_.lane + 1, 0};
    } else {
      return;
    }
  }
}

}  // namespace shmbroker::workers::detail
