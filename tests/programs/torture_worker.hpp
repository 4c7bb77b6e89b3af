// What the tortured processes do. Producers send plain messages, shares, multipart messages and blocks of
// their regions through relays to consumers. Relays also broadcast to watchers, which make requests of
// servers. Everyone checks every byte that it sees, and again after holding it.
#pragma once

#include <unistd.h>

#include <array>
#include <atomic>
#include <deque>
#include <random>

#include "support/daemon.hpp"

namespace testing {

struct Ledger {
  struct Line {
    std::atomic<std::uint8_t> sent;
    std::atomic<std::uint8_t> received;
  };
  std::atomic<std::uint64_t> next;
  std::atomic<std::uint64_t> receipts;
  std::atomic<bool> winding_down;
  std::array<Line, std::uint64_t{1} << 30U> lines;
};

enum class Role : std::uint8_t { producer, relay, consumer, watcher, server };
constexpr std::size_t roles = 5;

class Worker {
 public:
  Worker(Ledger& ledger, Link link, std::uint32_t seed) : ledger_(ledger), random_(seed), link_(link) {}

  /// Now and then it ends by itself, to mix in clean departures.
  void work(Role role) {
    open(role);
    std::vector<Message> batch;  // what stays in it is released by the next call
    while (!chance(3000)) {
      batch.resize(chance(4) ? 1 + random_() % 6 : 1);
      if (role == Role::producer) {
        produce(batch);
      } else if (const Result<std::size_t> count =
                     in_.try_receive_batch(batch, held_.empty() ? Timeout::never() : 1ms)) {
        batch.resize(*count);
        if (role == Role::relay) relay(batch);
        if (role == Role::consumer) consume(batch);
        if (role == Role::watcher) watch(batch);
        if (role == Role::server) in_.reply(std::move(batch.front()));
      } else {
        let_go(0);
      }
    }
  }

 private:
  static constexpr std::size_t block_size = 256;
  static constexpr std::size_t blocks = 24;

  static void require(bool holds, const std::string& fault) {
    if (!holds) throw std::runtime_error(fault);
  }

  bool chance(unsigned one_in) { return random_() % one_in == 0; }

  void open(Role role) {
    const ChannelOptions plain{
        .link = link_, .capacity = 16, .wait = chance(2) ? Wait::block : Wait::adaptive};
    ChannelOptions raw = plain;
    raw.redeliver = 1;
    ChannelOptions watched = plain;
    watched.pattern = Pattern::broadcast;
    watched.lossy = role == Role::watcher && chance(2);
    ChannelOptions calls = plain;
    calls.pattern = Pattern::request;
    switch (role) {
      case Role::producer:
        out_ = session_.sender("raw", raw);
        region_ =
            session_.create_region(blocks * block_size, [this](auto returned) { note_returns(returned); });
        break;
      case Role::relay:
        in_ = session_.receiver("raw", raw);
        out_ = session_.sender("relayed", plain);
        side_ = session_.sender("watched", watched);
        break;
      case Role::consumer:
        in_ = session_.receiver("relayed", plain);
        break;
      case Role::watcher:
        in_ = session_.receiver("watched", watched);
        side_ = session_.sender("calls", calls);
        break;
      case Role::server:
        in_ = session_.receiver("calls", calls);
    }
  }

  void note_returns(std::span<const ReleasedBlock> returned) {
    for (const ReleasedBlock& block : returned) {
      require(std::exchange(blocks_out_.at(block.offset / block_size), std::nullopt) == block.hint,
              "a block came back twice");
      std::ranges::fill(region_.bytes().subspan(block.offset, block.size), std::byte{0xff});
    }
  }

  /// Empty if all are out.
  Message take_block(std::uint64_t number) {
    region_.poll();
    auto* const vacant = std::ranges::find_if(blocks_out_, [](const auto& hint) { return !hint; });
    if (vacant == blocks_out_.end()) return {};
    *vacant = number;
    return numbered(region_.message(static_cast<std::size_t>(vacant - blocks_out_.begin()) * block_size,
                                    block_size, number),
                    number);
  }

  void produce(std::vector<Message>& batch) {
    if (ledger_.winding_down) ::pause();
    const std::size_t size = 8 + random_() % (std::size_t{64} << random_() % (chance(8) ? 13 : 6));
    if (size <= 64 && chance(50)) batch.resize(300);  // a deep pool has a way of its own
    if (out_.try_allocate_batch(size, batch, 20ms) != Status::ok) return let_go(0);
    const std::uint64_t first = ledger_.next.fetch_add(batch.size());
    for (std::uint64_t number = first; Message & message : batch) {
      message = numbered(std::move(message), number);
      if (chance(16)) hold(message.share());
      if (Message block = chance(3) ? take_block(number) : Message()) {
        std::array parts{std::move(block), std::move(message)};
        message = chance(2) ? Message::join(parts) : std::move(parts[0]);
      }
      ++number;
    }
    out_.send_batch(batch);
    for (std::size_t i = 0; i < batch.size(); ++i) ledger_.lines.at(first + i).sent = 1;
  }

  void relay(std::vector<Message>& batch) {
    for (Message& message : batch) {
      if (chance(3)) side_.send(message.share());
      if (message.part_count() == 1 && chance(8)) {
        // Until the send, the received part is still owed to its channel.
        Message copy = message.share();
        std::array parts{std::move(message), std::move(copy)};
        message = Message::join(parts);
      }
    }
    out_.send_batch(batch);
  }

  void consume(std::vector<Message>& batch) {
    for (Message& message : batch) {
      const std::uint64_t number = number_of(message);
      require(ledger_.lines.at(number).received++ == 0, "message " + std::to_string(number) + " came twice");
      ++ledger_.receipts;
      if (chance(32)) hold(chance(2) ? std::move(message) : std::move(message.split().back()));
    }
  }

  void watch(std::vector<Message>& batch) {
    for (Message& message : batch) {
      const std::uint64_t number = number_of(message);
      if (chance(32)) hold(std::move(message.share().split().back()));
      const Result<Message> reply =
          chance(4) ? side_.try_request(message, chance(2) ? 50us : 2ms) : Status::timeout;
      require(!reply || number_of(*reply) == number, "a reply went to the wrong request");
    }
  }

  void hold(Message message) {
    const std::uint64_t number = number_of(message);
    held_.emplace_back(number, std::move(message));
    let_go(2);
  }

  void let_go(std::size_t kept) {
    for (; held_.size() > kept; held_.pop_front())
      require(number_of(held_.front().second) == held_.front().first, "a held message was overwritten");
  }

  Ledger& ledger_;
  std::mt19937 random_;
  Link link_;
  Session session_ = Session::open("s", {.connect_timeout = patience});
  Receiver in_;
  Sender out_;
  Sender side_;
  Region region_;
  std::array<std::optional<std::uint64_t>, blocks> blocks_out_{};
  std::deque<std::pair<std::uint64_t, Message>> held_;
};

}  // namespace testing
