// A message of consecutive events of one input.
//
//   | BlockHeader | event 0 | event 1 | ...   free   ... | Extent 1 | Extent 0 |
#pragma once

#include <cstring>

#include <shmbroker/shmbroker.hpp>

#include "workers/plan.hpp"

namespace shmbroker::workers::detail {

constexpr std::string_view blocks_channel = "blocks";    // reader to parent
constexpr std::string_view shares_channel = "shares";    // a worker asks the parent for a shelf's block
constexpr std::string_view results_channel = "results";  // workers to parent

/// The environment's configuration is for the user's own channels.
inline Session open_pool_session(const std::string& name, SessionOptions options) {
  options.mq_config = "";
  options.channel_config.emplace();
  options.transport = Transport::shmem;
  return Session::open(name, options);
}

struct alignas(64) BlockHeader {
  std::uint64_t first_number;  // in the run
  std::uint64_t count;
  std::uint64_t input;
  std::uint64_t first_index;
};

struct Extent {
  std::uint64_t offset;
  std::uint64_t size;
};

template <class Plain>
Plain load(std::span<const std::byte> bytes) {
  Plain value{};
  std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

template <class Plain>
void store(std::span<std::byte> bytes, const Plain& value) {
  std::memcpy(bytes.data(), &value, sizeof value);
}

inline Event event_in(const Message& block, std::uint64_t number) {
  const auto header = load<BlockHeader>(block.bytes());
  const std::uint64_t place = number - header.first_number;
  const auto extent = load<Extent>(block.bytes().last((place + 1) * sizeof(Extent)));
  return {block.bytes().subspan(extent.offset, extent.size), header.input, header.first_index + place};
}

/// Holds a read function to the rules of Events.
class Room {
 public:
  void offer(std::size_t size) { size_ = size; }
  void withdraw() { size_.reset(); }
  void fill(std::size_t size) {
    if (!size_ || size > *size_)
      throw Error(Errc::invalid_argument,
                  "cannot emit " + std::to_string(size) + " bytes; allocate them first");
    withdraw();
  }

 private:
  std::optional<std::size_t> size_;
};

/// For a process that reads and processes by itself: `take` is given each event as it comes.
class DirectEvents final : public Events {
 public:
  DirectEvents(std::size_t input, std::function<void(const Event&)> take)
      : input_(input), take_(std::move(take)) {}

  std::span<std::byte> allocate(std::size_t size) override {
    if (size > memory_.size()) memory_ = std::vector<std::byte>(size + size / 8);
    room_.offer(size);
    return std::span(memory_).first(size);
  }
  void emit(std::size_t size) override {
    room_.fill(size);
    take_({std::span(memory_).first(size), input_, count_++});
  }
  void flush() override { room_.withdraw(); }
  [[nodiscard]] std::uint64_t count() const { return count_; }

 private:
  std::size_t input_;
  std::function<void(const Event&)> take_;
  std::vector<std::byte> memory_;
  Room room_;
  std::uint64_t count_ = 0;
};

inline std::string input_subject(const Plan& plan, std::size_t input) {
  return "the input " + quote(plan.inputs.at(input));
}

}  // namespace shmbroker::workers::detail
