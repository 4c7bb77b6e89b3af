#include "timeframe/wire.hpp"

namespace shmbroker::timeframe {

Frame::Frame(Message message) : message_(std::move(message)), starts_{1} {
  const std::optional<detail::Note> header = detail::decode_frame(message_.bytes());
  for (const std::span<const std::byte> piece : message_.parts()) pieces_.push_back(piece);
  if (header) {
    id_ = header->values.front();
    for (const std::uint64_t count : std::span(header->values).subspan(1))
      starts_.push_back(starts_.back() + std::min<std::uint64_t>(count, pieces_.size()));
  }
  if (!header || starts_.back() != pieces_.size())
    throw Error(Errc::invalid_argument, "the message is no time frame; receive from a builder's channel");
}

std::vector<std::size_t> Frame::missing() const {
  std::vector<std::size_t> all;
  for (std::size_t sender = 0; sender < senders(); ++sender) {
    if (part(sender).empty()) all.push_back(sender);
  }
  return all;
}

std::span<const std::span<const std::byte>> Frame::part(std::size_t sender) const {
  if (starts_.empty()) throw Error(Errc::closed, "the frame was moved or taken; read its parts before that");
  if (sender >= senders()) {
    throw Error(Errc::invalid_argument, "the frame has no sender " + std::to_string(sender) + ", but " +
                                            std::to_string(senders()) + "; count from 0");
  }
  return std::span(pieces_).subspan(starts_[sender], starts_[sender + 1] - starts_[sender]);
}

}  // namespace shmbroker::timeframe
