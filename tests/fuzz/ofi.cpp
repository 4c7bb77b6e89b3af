// The notes that a peer may send on a connection of the ofi transport. The connection drops that peer with an
// error, or delivers only messages within the limit whose every byte was read.
#include <algorithm>
#include <cstdlib>

#include "client/memory/local.hpp"
#include "client/network/ofi/connection.hpp"
#include "support/fake_fabric.hpp"

using namespace shmbroker;
using testing::FakeFabric;

namespace {

constexpr std::uint64_t max_size = 256;

void require(bool holds) {
  if (!holds) std::abort();
}

struct CheckingExchange final : transports::ofi::Exchange {
  bool has_room(std::uint64_t /*coming*/) override { return is_open; }
  Message allocate_part(std::size_t size) override {
    Message part = detail::Local::allocate(size, 1);
    std::ranges::fill(part.writable(), std::byte{0});
    return part;
  }
  std::weak_ptr<const os::Area> find_area(const std::byte* /*byte*/) override { return {}; }
  void deliver(Message message) override {
    require(message.total_size() <= max_size + 64);
    for (const std::span<const std::byte> part : message.parts())
      require(std::ranges::count(part, std::byte{FakeFabric::filling}) == std::ssize(part));
  }
  void note_sent(std::size_t messages) override { settled += messages; }

  bool is_open = true;
  std::size_t settled = 0;
};

/// A step is an action and three small numbers, or an action and a whole note.
void act(std::span<const std::uint8_t>& input, FakeFabric& peer, CheckingExchange& exchange,
         transports::ofi::Connection& connection, std::size_t& taken) {
  constexpr std::uint64_t first_kind = 0x73686d6f66690101;
  const std::uint64_t action = input[0] % 8U;
  const std::size_t size = action == 3 ? std::min<std::size_t>(input.size() - 1, 48) : 3;
  const std::span<const std::uint8_t> values = input.subspan(1, size);
  input = input.subspan(1 + size);
  if (action < 3) {
    const std::array<std::uint64_t, 6> note{first_kind + 0x100 * action, values[0], values[1], values[2]};
    peer.hear(std::as_bytes(std::span(note)));
  } else if (action == 3) {
    peer.hear(std::as_bytes(values));
  } else if (action == 4 && connection.can_take()) {
    connection.take(detail::Local::allocate(values[0]));
    ++taken;
  } else if (action == 5) {
    exchange.is_open = !exchange.is_open;
  } else {
    connection.progress();
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  FakeFabric peer;
  CheckingExchange exchange;
  std::size_t taken = 0;
  transports::ofi::Connection connection(peer.fabric, peer.events, peer.info, exchange, max_size);
  connection.is_up = true;
  try {
    for (std::span input(data, size); input.size() >= 4;) act(input, peer, exchange, connection, taken);
    connection.progress();
  } catch (const Error& error) {
    require(error.errc() == Errc::protocol_error || error.errc() == Errc::limit_exceeded);
  }
  // Each message that it was given is accounted for once.
  require(exchange.settled + connection.count_unread() == taken);
  return 0;
}
