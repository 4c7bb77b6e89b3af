#include "core/state_log.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "proto/crash_point.hpp"
#include "proto/layout.hpp"
#include "proto/text.hpp"

namespace shmbroker::core {
namespace {

constexpr std::uint64_t format_version = 1;
constexpr std::uint64_t magic = 0x6574617473ULL << 16U;  // above the version
constexpr std::uint64_t second_half = std::uint64_t{1} << 63U;
constexpr std::size_t prefix_size = sizeof(std::uint64_t) + sizeof(std::uint32_t);
constexpr std::uint64_t compaction_slack = 32768;

struct LogHeader {
  proto::Word64 format;
  proto::Word64 commit;
};

LogHeader& header_of(std::span<std::byte> memory) { return *reinterpret_cast<LogHeader*>(memory.data()); }

}  // namespace

StateLog::StateLog(std::span<std::byte> memory, std::function<void(Extent)> discard)
    : memory_(memory), discard_(std::move(discard)) {
  LogHeader& header = header_of(memory_);
  if (header.format == 0) header.format = magic | format_version;
  if (header.format != (magic | format_version)) {
    throw UnknownState(proto::text("a session's state has format ", header.format & 0xffffU,
                                   " and this release reads format ", format_version));
  }
  second_ = (header.commit & second_half) != 0;
  used_ = header.commit & ~second_half;
  if (used_ > half(second_).size()) throw UnknownState("a session's state is damaged");
  for (Bytes rest = half(second_).first(used_); !rest.empty();) {
    std::uint64_t key = 0;
    std::uint32_t size = 0;
    if (rest.size() >= prefix_size) {
      std::memcpy(&key, rest.data(), sizeof key);
      std::memcpy(&size, &rest[sizeof key], sizeof size);
    }
    if (rest.size() < prefix_size + size) throw UnknownState("a session's state is damaged");
    index(key, rest.subspan(prefix_size, size));
    rest = rest.subspan(prefix_size + size);
  }
}

void StateLog::commit(std::span<const Change> changes) {
  if (changes.empty()) return;
  for (const Change& change : changes) append(change.key, change.value);
  proto::crash_point("state.appended");
  publish();
  proto::crash_point("state.committed");
  if (used_ > 2 * live_ + compaction_slack) compact();
}

std::span<std::uint8_t> StateLog::half(bool second) const {
  const std::size_t size = (memory_.size() / proto::page_size - 1) / 2 * proto::page_size;
  return {reinterpret_cast<std::uint8_t*>(&memory_[proto::page_size + (second ? size : 0)]), size};
}

void StateLog::append(std::uint64_t key, Bytes value) {
  const std::span<std::uint8_t> rest = half(second_).subspan(used_);
  if (rest.size() < prefix_size + value.size()) throw std::length_error("the session's state is full");
  const auto size = static_cast<std::uint32_t>(value.size());
  std::memcpy(rest.data(), &key, sizeof key);
  std::memcpy(&rest[sizeof key], &size, sizeof size);
  const std::span<std::uint8_t> place = rest.subspan(prefix_size, size);
  std::ranges::copy(value, place.begin());
  used_ += prefix_size + size;
  index(key, place);
}

void StateLog::index(std::uint64_t key, Bytes value) {
  if (const auto old = values_.extract(key)) live_ -= prefix_size + old.mapped().size();
  if (value.empty()) return;
  values_.emplace(key, value);
  live_ += prefix_size + value.size();
}

void StateLog::publish() {
  header_of(memory_).commit.store(used_ | (second_ ? second_half : 0), proto::release);
}

void StateLog::compact() {
  const auto* stale = reinterpret_cast<const std::byte*>(half(second_).data());
  const Extent stale_extent{static_cast<std::uint64_t>(stale - memory_.data()),
                            proto::round_up(used_, proto::page_size)};
  second_ = !second_;
  used_ = live_ = 0;
  for (const auto& [key, value] : std::exchange(values_, {})) append(key, value);
  proto::crash_point("state.copied");
  publish();
  proto::crash_point("state.compacted");
  discard_(stale_extent);
}

}  // namespace shmbroker::core
