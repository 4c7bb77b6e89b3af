// The allocator, and the memory that it gives.
#include <cmath>
#include <random>

#include "drivers/port.hpp"

namespace bench {
namespace {

using namespace shmbroker;

class RandomSizesPort {
 public:
  RandomSizesPort(const Setup& setup, const ChannelOptions& options) : depth_(setup.depth) {
    std::mt19937_64 random(1);
    std::uniform_real_distribution<double> exponent(std::log(64), std::log(setup.size));
    // Drawn ahead, so that the generator is not measured.
    for (std::uint32_t& draw : draws_)
      draw = static_cast<std::uint32_t>(setup.first() ? std::exp(exponent(random))
                                                      : static_cast<double>(random() % kept_.size()));
    if (!setup.first()) {
      in_ = session_.receiver("forth", with_depth(options, setup));
      return;
    }
    out_ = session_.sender("forth", with_depth(options, setup));
    out_->wait_for_receivers(1);
  }

  void send(std::uint64_t number) { send_number(*out_, draws_[number % draws_.size()], number); }

  std::uint64_t receive() {
    Message& place = kept_[draws_[received_++ % draws_.size()]];
    place = in_.receive().value();
    return number_in(place);
  }

  /// The most that can be in use is taken as the largest run of sizes that fills the queue and the receiver.
  Figures report() {
    if (!out_) return {};
    const std::size_t run = depth_ + kept_.size() + 1;
    double bytes = 0;
    double most = 0;
    for (std::size_t i = 0; i < draws_.size(); ++i) {
      bytes += static_cast<double>(draws_[i]) - (i < run ? 0 : draws_[i - run]);
      most = std::max(most, bytes);
    }
    const auto leased = static_cast<double>(Node::connect().session("shmbench").committed_bytes);
    return {{"committed_mb", leased / 1e6}, {"full_queue_mb", most / 1e6}};
  }

 private:
  std::size_t depth_;
  std::vector<std::uint32_t> draws_ = std::vector<std::uint32_t>(std::size_t{1} << 16U);
  std::size_t received_ = 0;
  Session session_ = open_session();
  std::optional<Sender> out_;
  Receiver in_;
  std::array<Message, 64> kept_;
};

[[gnu::noinline]] void fill(std::span<std::byte> bytes, std::uint64_t number) {
  std::fill_n(reinterpret_cast<std::uint64_t*>(bytes.data()), bytes.size() / 8, number);
}

[[gnu::noinline]] std::uint64_t read_all(std::span<const std::byte> bytes) {
  const std::span words(reinterpret_cast<const std::uint64_t*>(bytes.data()), bytes.size() / 8);
  std::uint64_t differences = 0;
  for (const std::uint64_t word : words) differences |= word ^ words.front();
  if (differences != 0) throw std::runtime_error("a message is damaged");
  return words.front();
}

class EveryBytePort {
 public:
  explicit EveryBytePort(const Setup& setup) : size_(setup.size) {
    const ChannelOptions options{.link = Link::ring, .capacity = setup.depth};
    if (!setup.first()) {
      in_ = session_.receiver("forth", options);
      return;
    }
    out_ = session_.sender("forth", options);
    warm_up(out_, size_, setup.depth + 2);
    out_.wait_for_receivers(1);
  }

  /// The end of a slice is no work, which the count would lack.
  void send(std::uint64_t number) {
    Message message = out_.allocate(number == last_number ? sizeof number : size_);
    fill(message.writable(), number);
    out_.send(std::move(message));
  }
  std::uint64_t receive() { return read_all(in_.receive().value().bytes()); }

 private:
  std::size_t size_;
  Session session_ = open_session();
  Sender out_;
  Receiver in_;
};

/// Both sides run at once and the slower one counts, as in a stream.
void every_private_byte(const Setup& setup) {
  std::vector<std::vector<std::byte>> buffers(setup.depth + 2, std::vector<std::byte>(setup.size));
  std::uint64_t number = 0;
  serve([&] {
    const auto start = Clock::now();
    const std::uint64_t first = number;
    for (; Clock::now() < start + setup.duration; ++number) {
      std::vector<std::byte>& buffer = buffers[number % buffers.size()];
      setup.first() ? fill(buffer, number) : check_number(read_all(buffer), 0);
    }
    return Figures{
        {"gb_per_s", static_cast<double>((number - first) * setup.size) / 1e9 / seconds_since(start)}};
  });
}

Figures attach_and_touch(std::size_t size) {
  const auto start = Clock::now();
  Session session = open_session();
  Message all = session.allocate(size);
  const std::span<std::byte> bytes = all.writable();
  for (std::size_t offset = 0; offset < size; offset += 4 * kib) bytes[offset] = std::byte{1};
  return {{"ms", seconds_since(start) * 1e3}};
}

}  // namespace

Driver random_sizes(const ChannelOptions& options) { return drive<RandomSizesPort>(options); }

Driver every_byte(bool is_private) { return is_private ? every_private_byte : drive<EveryBytePort>(); }

Driver attach(HugePages pages) {
  return [pages](const Setup& setup) {
    if (!setup.first()) return serve([&] { return attach_and_touch(setup.size); });
    const auto start = Clock::now();
    const Session session = open_session({.size = setup.size, .prefault = true, .huge_pages = pages});
    const double prepared = seconds_since(start) * 1e3;
    serve([&] { return Figures{{"preparation_ms", prepared}}; });
  };
}

}  // namespace bench
