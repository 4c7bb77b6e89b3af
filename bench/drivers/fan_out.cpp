// Regions and broadcasts.
#include <numeric>

#include "drivers/port.hpp"

namespace bench {
namespace {

using namespace shmbroker;

/// For latency, the way back is the block's return.
class RegionPort {
 public:
  RegionPort(const Setup& setup, const ChannelOptions& options) : size_(setup.size), first_(setup.first()) {
    if (!first_) {
      in_ = session_.receiver("forth", with_depth(options, setup));
      return;
    }
    free_.resize(setup.measure == Measure::rate ? setup.depth : 1);
    std::iota(free_.begin(), free_.end(), 0);
    const auto reuse = [this](std::span<const ReleasedBlock> blocks) {
      for (const ReleasedBlock& block : blocks) free_.push_back(block.offset / size_);
      returned_ = blocks.back().hint;
    };
    region_ = session_.create_region(free_.size() * size_, reuse, {.prefault = true});
    out_ = session_.sender("forth", with_depth(options, setup));
    out_.wait_for_receivers(1);
  }

  void send(std::uint64_t number) {
    if (!first_) return;
    if (free_.empty()) region_.poll(Timeout::never());
    Message message = region_.message(free_.back() * size_, size_, number);
    free_.pop_back();
    put_number(message.writable().data(), number);
    out_.send(std::move(message));
  }

  std::uint64_t receive() {
    if (!first_) return number_in(in_.receive().value());
    while (free_.empty()) region_.poll(Timeout::never());
    return returned_;
  }

 private:
  std::size_t size_;
  bool first_;
  std::vector<std::size_t> free_;
  std::uint64_t returned_ = 0;
  Session session_ = open_session();
  Region region_;
  Sender out_;
  Receiver in_;
};

/// Two cores allow one receiving process, so that one has all the receivers.
class BroadcastPort {
 public:
  BroadcastPort(const Setup& setup, const ChannelOptions& options, std::size_t receivers)
      : size_(setup.size), ins_(receivers) {
    if (!setup.first()) {
      for (Receiver& in : ins_) in = session_.receiver("forth", with_depth(options, setup));
      return;
    }
    out_ = session_.sender("forth", with_depth(options, setup));
    warm_up(out_, size_, setup.depth + 2);
    out_.wait_for_receivers(ins_.size());
  }

  void send(std::uint64_t number) { send_number(out_, size_, number); }

  std::uint64_t receive() {
    const std::uint64_t number = number_in(ins_[0].receive().value());
    for (Receiver& in : std::span(ins_).subspan(1)) check_number(number_in(in.receive().value()), number);
    return number;
  }

 private:
  std::size_t size_;
  Session session_ = open_session();
  Sender out_;
  std::vector<Receiver> ins_;
};

}  // namespace

Driver region_blocks(const ChannelOptions& options) { return drive<RegionPort>(options); }

Driver broadcast(ChannelOptions options, std::size_t receivers) {
  options.pattern = Pattern::broadcast;
  return drive<BroadcastPort>(options, receivers);
}

}  // namespace bench
