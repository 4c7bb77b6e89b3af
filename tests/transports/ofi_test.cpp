// What a connection of the ofi transport does when its provider fails as verbs can.
#include "client/network/ofi/connection.hpp"
#include "support/fake_fabric.hpp"
#include "support/wiring.hpp"

using namespace testing;

namespace {

struct CountingExchange final : transports::ofi::Exchange {
  bool has_room(std::uint64_t /*coming*/) override { return false; }
  Message allocate_part(std::size_t /*size*/) override { return {}; }
  std::weak_ptr<const os::Area> find_area(const std::byte* byte) override {
    return area && byte >= area->bytes.data() && byte < std::to_address(area->bytes.end()) ? area : nullptr;
  }
  void deliver(Message /*message*/) override {}
  void note_sent(std::size_t messages) override { read += messages; }

  std::size_t read = 0;
  std::shared_ptr<const os::Area> area;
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

TEST_CASE("ofi registers a segment or a region once, unless the provider would pin pages that may go") {
  const Wire wire("ofi/tcp");
  Session session = open_with({wire.end("push", "connect")});
  const Message whole = session.allocate(kib);
  const bool pins = GENERATE(false, true);
  const bool keeps_pages = GENERATE(false, true);
  FakeFabric peer;
  peer.domain_attributes.mr_mode |= pins ? FI_MR_ALLOCATED : 0;
  CountingExchange exchange;
  exchange.area = std::make_shared<os::Area>(os::Area{whole.bytes(), keeps_pages});
  transports::ofi::Connection connection(peer.fabric, peer.events, peer.info, exchange, mib);
  connection.is_up = true;
  const auto registrations_for_ten = [&] {
    const int before = peer.registrations;
    for (std::size_t index = 0; index < 10; ++index) connection.take(whole.slice(8 * index, 8));
    REQUIRE(connection.progress());
    return peer.registrations - before;
  };
  const bool is_whole = keeps_pages || !pins;
  CHECK(registrations_for_ten() == (is_whole ? 1 : 10));
  CHECK(registrations_for_ten() == (is_whole ? 0 : 10));
  exchange.area = std::make_shared<os::Area>(*exchange.area);  // another mapping at the same place
  CHECK(registrations_for_ten() == (is_whole ? 1 : 10));
}

TEST_CASE("ofi carries parts from anywhere in a segment, a region and private memory") {
  const Wire wire("ofi/tcp");
  const Daemon daemon;
  Session session =
      open_with({wire.end("pull", "bind", "", "in"), wire.end("push", "connect", "", "out"), "name=local"});
  Receiver in = session.receiver("in");
  Sender out = session.sender("out");
  for (std::uint64_t number = 0; number < 6; ++number) {
    Region region = session.create_region(mib, nullptr);
    std::array parts{numbered(session.allocate(100 * kib), number),
                     numbered(region.message(number * kib, 4 * kib), number + 10),
                     numbered(out.allocate(64), number + 20)};
    out.send(Message::join(parts));
    Numbers got;
    for (const Message& part : in.try_receive(patience).value().split()) got.push_back(number_of(part));
    CHECK(got == Numbers{number, number + 10, number + 20});
    out.drain();
  }
}

TEST_CASE("an ofi listener keeps no descriptor of a connection that never greets") {
  const Wire wire("ofi/tcp");
  Session session = open_with({wire.end("pull", "bind", "", "in"), wire.end("push", "connect", "", "out")});
  const auto count_fds = [] {  // but for the files of /proc that the listener's thread reads now and then
    return std::ranges::count_if(std::filesystem::directory_iterator("/proc/self/fd"), [](const auto& entry) {
      std::error_code closed;
      return !std::filesystem::read_symlink(entry, closed).string().starts_with("/proc/") && !closed;
    });
  };
  session.receiver("in").close();
  const auto when_closed = count_fds();
  Receiver in = session.receiver("in");
  const auto when_open = count_fds();
  for (int round = 0; round < 5; ++round) {
    os::Fd visitor = wire.port.connect();
    REQUIRE(eventually([&] { return count_fds() == when_open + 2; }));
    visitor.reset();
    REQUIRE(eventually([&] { return count_fds() == when_open; }));
  }
  const os::Fd silent = wire.port.connect();
  {
    Sender out = session.sender("out");
    send_numbers(out, 0, 1);
    CHECK(receive_numbers(in, 1) == Numbers{0});
  }
  in.close();
  CHECK(count_fds() == when_closed + 1);
}
