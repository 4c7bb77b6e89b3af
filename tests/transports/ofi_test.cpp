// What a connection of the ofi transport does when its provider fails as verbs can.
#include "client/network/ofi/connection.hpp"
#include "support/fake_fabric.hpp"
#include "support/wiring.hpp"

using namespace testing;

namespace {

struct CountingExchange final : transports::ofi::Exchange {
  bool has_room(std::uint64_t /*coming*/) override { return false; }
  Message allocate_part(std::size_t /*size*/) override { return {}; }
  void deliver(Message /*message*/) override {}
  void note_sent(std::size_t messages) override { read += messages; }

  std::size_t read = 0;
};

/// A connection that has been given three messages.
struct Offering {
  Offering() {
    connection.is_up = true;
    for (int count = 0; count < 3; ++count) connection.take(session.allocate(8));
  }

  void acknowledge(std::uint64_t count) {
    const std::array<std::uint64_t, 6> note{0x73686d6f66690301, 0, 0, count};
    peer.hear(std::as_bytes(std::span(note)));
  }

  const Wire wire{"ofi/tcp"};
  Session session = open_with({wire.end("push", "connect")});
  FakeFabric peer;
  CountingExchange exchange;
  transports::ofi::Connection connection{peer.fabric, peer.events, peer.info, exchange, mib};
};

}  // namespace

TEST_CASE("ofi keeps its queue while no memory can be registered, and says why") {
  Offering out;
  out.peer.has_memory = false;
  REQUIRE(eventually([&] { return out.connection.progress() && out.connection.obstacle(); }));
  const Error error = ERROR_OF(std::rethrow_exception(out.connection.obstacle()));
  CHECK(error.errc() == Errc::out_of_memory);
  CHECK_HAS(error.what(), "ulimit -l");

  out.peer.has_memory = true;
  CHECK(out.connection.progress());
  CHECK(!out.connection.obstacle());
  out.acknowledge(3);
  CHECK(out.connection.progress());
  CHECK(out.exchange.read == 3);
}

TEST_CASE("a broken ofi connection has libfabric's words, and does not count unread messages as sent") {
  Offering out;
  REQUIRE(out.connection.progress());
  out.acknowledge(1);
  out.peer.failure = FI_ECONNRESET;
  CHECK(!out.connection.progress());
  CHECK(out.exchange.read == 1);
  CHECK(out.connection.count_unread() == 2);
  CHECK(out.connection.detail() == "Connection reset by peer: the provider's words");
}
