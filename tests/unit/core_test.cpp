// The daemon's core, with no process or socket.
#include "proto/journal.hpp"
#include "support/catch.hpp"
#include "support/fake_host.hpp"

using namespace testing;
using shmbroker::Errc;

namespace {

Errc errc_of(const proto::Reply& reply) { return proto::errc_of(std::get<proto::Failure>(reply)); }

proto::Join join(std::optional<std::uint32_t> owner = {}) {
  return {.session = "s", .owner = owner, .client_name = "test"};
}

}  // namespace

TEST_CASE("a session is open to its owner and those it names and may be purged by its owner and the admins") {
  FakeNode node;
  core::Caller owner{{.uid = 1}};
  node.ask(owner, proto::Create{"s", {.users = {{2}}, .group = 50}});
  const auto joins = [&](const core::Peer& peer) {
    core::Caller caller{peer};
    return std::holds_alternative<proto::Joined>(node.ask(caller, join(1)));
  };
  CHECK((joins({.uid = 1}) && joins({.uid = 2}) && joins({.uid = 3, .groups = {7, 50}})));
  CHECK((!joins({.uid = 3, .groups = {7}}) && !joins({.uid = 0})));

  core::Caller stranger{{.uid = 3}};
  CHECK(std::get<proto::Listing>(node.ask(stranger, proto::List{})).sessions.empty());
  CHECK(errc_of(node.ask(stranger, proto::Describe{"s", 1})) == Errc::not_found);
  CHECK(errc_of(node.ask(stranger, proto::Purge{"s", 1, true})) == Errc::not_found);
  CHECK(errc_of(node.ask(stranger, proto::Rejoin{1, 0, 1})) == Errc::daemon_lost);
  CHECK(errc_of(node.ask(stranger, proto::Listen{0})) == Errc::protocol_error);
  core::Caller guest{{.uid = 2}};
  CHECK(errc_of(node.ask(guest, proto::Purge{"s", 1, true})) == Errc::permission_denied);
  core::Caller admin{{.uid = GENERATE(0U, 999U)}};
  CHECK(std::get<proto::Description>(node.ask(admin, proto::Describe{"s"})).clients.size() == 3);
  CHECK(errc_of(node.ask(admin, proto::Purge{"s", {}, true})) == Errc::not_found);
  CHECK(std::holds_alternative<proto::Done>(node.ask(admin, proto::Purge{"s", 1, true})));
  CHECK(node.broker->accounts().node_used() == core::Amounts{});
}

TEST_CASE("a restart keeps every record and account and a repeated open gives the same endpoint") {
  FakeNode node;
  core::Caller client{{.uid = 1}};
  proto::Join request = join();
  request.reserve = 1U << 20U;
  node.ask(client, request);
  const proto::Envelope<proto::Request> open{
      77, proto::Open{.role = proto::Role::sender, .channel = "c", .capacity = 5}};
  const auto opened = std::get<proto::Opened>(*node.broker->handle(client, open));
  for (const std::uint64_t size : {100U, 100U, 5'000'000U}) node.lease(client, opened.endpoint, size);
  const auto describe = [&] {
    return proto::encode(proto::Envelope<proto::Reply>{0, node.ask(client, proto::Describe{"s"})});
  };
  const std::string before = describe();
  const core::Amounts used = node.broker->accounts().node_used();
  CHECK(used[core::Resource::bytes] > 6'000'000);

  node.restart();
  CHECK(std::get<proto::Opened>(*node.broker->handle(client, open)).endpoint_serial ==
        opened.endpoint_serial);
  CHECK(describe() == before);
  CHECK(node.broker->accounts().node_used() == used);
  node.kill(client);
  CHECK(node.broker->accounts().node_used() == core::Amounts{});
  node.settle();
  CHECK(!node.broker->registry().next_due());
}

TEST_CASE("state of an unknown format is refused and left as it is") {
  FakeNode node;
  core::Caller owner{{.uid = 1}};
  node.ask(owner, proto::Create{"s"});
  const std::span<std::byte> state = node.sessions.at(1).state.bytes().first(8192);
  state[0] = std::byte{2};
  const std::vector before(state.begin(), state.end());
  CHECK_THROWS_AS(node.restart(), core::UnknownState);
  CHECK(std::ranges::equal(state, before));
  CHECK(!node.sessions.at(1).ended);
}

TEST_CASE("a million tickets are cleaned up in many short turns") {
  FakeNode node;
  core::Caller survivor{{.uid = 1}};
  core::Caller victim{{.uid = 1}};
  node.ask(survivor, join());
  node.ask(victim, join());
  const auto endpoint = std::get<proto::Opened>(node.ask(victim, proto::Open{})).endpoint;
  const proto::Control control = node.control(victim);
  std::uint32_t held = 0;
  while (held < 1'000'000) {
    const proto::TicketId first = node.lease(victim, endpoint, 64);
    const proto::Answer& answer = control.endpoint(endpoint).answer;
    for (std::uint32_t slot = 0; slot < answer.slots; ++slot) {
      held += proto::Transition::allocate(control.ticket(first + slot), answer.lease, victim.member->client)
                  ? 1U
                  : 0U;
    }
  }
  node.kill(victim);
  CHECK(node.settle() > 30);
  CHECK_HAS(node.lines.back(), std::to_string(held) + " unsent");
  const auto description = std::get<proto::Description>(node.ask(survivor, proto::Describe{"s"}));
  CHECK(description.largest_free == description.size);
}

TEST_CASE("only overwritten control memory ends a session as corrupt") {
  FakeNode node;
  core::Caller client{{.uid = 1}};
  node.ask(client, join());
  const auto opened =
      std::get<proto::Opened>(node.ask(client, proto::Open{.role = proto::Role::sender, .channel = "c"}));
  const proto::Control control = node.control(client);
  FakeKernelObjects& objects = node.sessions.at(1);

  SECTION("an impossible value does") {
    control.endpoint(opened.endpoint).parting = 77;
    node.broker->doorbell(1);
    CHECK(static_cast<proto::Fate>(control.header().fate.load()) == proto::Fate::corrupt);
    CHECK(objects.ended);
  }
  SECTION("a fault of the daemon's own ends the daemon and the next one goes on") {
    const bool is_system_call = GENERATE(false, true);
    objects.on_discard = [&] {
      if (is_system_call) throw std::system_error(EIO, std::generic_category(), "planted");
      throw std::out_of_range("planted");
    };
    // The next turn removes this sender's link, whether a doorbell or a request brings it about.
    control.endpoint(opened.endpoint).parting = static_cast<std::uint32_t>(proto::Parting::closed);
    if (GENERATE(false, true)) {
      CHECK_THROWS_AS(node.broker->doorbell(1), core::Fault);
    } else {
      CHECK_THROWS_AS(node.ask(client, proto::Describe{"s"}), core::Fault);
    }
    CHECK(static_cast<proto::Fate>(control.header().fate.load()) == proto::Fate::running);
    objects.on_discard = [] {};
    node.restart();
    const auto description = std::get<proto::Description>(node.ask(client, proto::Describe{"s"}));
    CHECK((description.clients.size() == 1 && description.endpoints.empty()));
  }
}

TEST_CASE("where the kernel's pages are larger than ours, each is freed with its last part and no sooner") {
  constexpr std::uint64_t large_page = 64U << 10U;
  FakeNode node;
  core::Caller stays{{.uid = 1}};
  node.ask(stays, join());
  FakeKernelObjects& objects = node.sessions.at(1);
  objects.page_size = large_page;
  const proto::Control control = node.control(stays);
  std::vector<core::Caller> leavers(80, {{.uid = 1}});
  std::uint64_t end = 0;
  const auto hold = [&](core::Caller& client, std::uint64_t size) {
    const auto endpoint = std::get<proto::Opened>(node.ask(client, proto::Open{})).endpoint;
    const proto::TicketId ticket = node.lease(client, endpoint, size);
    const proto::Answer& answer = control.endpoint(endpoint).answer;
    REQUIRE(proto::Transition::allocate(control.ticket(ticket), answer.lease, client.member->client));
    end = std::max(end, answer.offset + answer.slots * answer.slot_size);
    return answer.offset.load();
  };
  const std::uint64_t kept = hold(stays, 100);
  for (core::Caller& client : leavers) {
    node.ask(client, join());
    hold(client, 3'000'000 + 4096 * (end % 7));
  }
  for (const std::size_t first : {0U, 1U}) {
    for (std::size_t index = first; index < leavers.size(); index += 2) node.kill(leavers[index]);
    for (int second = 0; second < 20; ++second) node.settle();
  }
  CHECK(objects.freed.overlap({kept, 1}) == 0);
  for (std::uint64_t at = 0; at < end; at += large_page) {
    if (objects.discarded.overlap({at, large_page}) == large_page)
      REQUIRE(objects.freed.overlap({at, 1}) == 1);
  }
  CHECK(objects.freed.total() > end / 4 * 3);
}
