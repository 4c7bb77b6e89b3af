// A session with messages in every state, whose control memory the input overwrites between deaths, doorbells
// and restarts. The core must come to rest, and refund everything once the clients are dead.
#include <array>

#include "proto/debts.hpp"
#include "proto/journal.hpp"
#include "support/fake_host.hpp"

using namespace testing;

namespace {

void populate(FakeNode& node, std::array<core::Caller, 3>& clients) {
  std::vector<proto::Opened> ends;
  for (core::Caller& client : clients) {
    node.ask(client, proto::Join{.session = "s", .settings = {.size = 65536}, .client_name = "fuzz"});
    const auto role = ends.empty() ? proto::Role::sender : proto::Role::receiver;
    ends.push_back(std::get<proto::Opened>(
        node.ask(client, proto::Open{.role = role, .channel = "c", .capacity = 8, .redeliver = 1})));
  }
  const proto::Control control = node.control(clients[0]);
  const proto::TicketId first = node.lease(clients[0], ends[0].endpoint, 256);
  const proto::Journal journal = *proto::Journal::find(control, 0);
  proto::JournalWriter writer(journal);
  proto::JournalReader reader(journal);
  for (std::uint32_t slot = 0; slot < 8; ++slot) {
    const auto generation =
        proto::Transition::allocate(control.ticket(first + slot), control.ticket(first).lease, 0);
    if (slot < 6) writer.publish({first + slot, *generation}, {256, 0}, slot);
    if (slot < 3) reader.claim(reader.peek(), {1, ends[1].channel});
  }

  // The last two slots become a multipart message, which owes a part, is shared, and is broadcast to a lossy
  // receiver.
  node.ask(
      clients[0],
      proto::Open{.role = proto::Role::sender, .channel = "b", .pattern = shmbroker::Pattern::broadcast});
  node.ask(clients[2], proto::Open{.role = proto::Role::receiver, .channel = "b", .lossy = true});
  node.ask(clients[1], proto::Open{.role = proto::Role::creator, .region = {{.size = 4096}}});
  const proto::TicketId bare = node.lease(clients[0], ends[0].endpoint, proto::Want::bare);
  std::array<proto::Handle, 4> blanks;
  for (proto::TicketId id = bare; proto::Handle & blank : blanks) {
    blank = {id, *proto::Transition::take_blank(control.ticket(id), control.ticket(id).lease, 0)};
    ++id;
  }
  proto::make_head(control, blanks[0], 2, {}, 0);
  for (const proto::TicketId id : {first + 6, first + 7})
    proto::attach_part(control, bare, {id, proto::state_of(control.ticket(id)).generation});
  control.ticket(first + 6).origin = ends[1].channel;
  proto::open_bundle(control, blanks[0], blanks[1], blanks[3], 0);
  proto::add_reference(control, blanks[0], blanks[2], {}, 0);
  proto::JournalWriter(*proto::Journal::find(control, 2)).publish(blanks[2], {}, 0);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  constexpr std::array<std::uint64_t, 8> areas{0,
                                               proto::clients_at,
                                               proto::endpoints_at,
                                               proto::link_ends_at,
                                               proto::links_at,
                                               proto::journals_at,
                                               proto::tickets_at,
                                               proto::tickets_at + 16 * sizeof(proto::Ticket)};
  FakeNode node;
  std::array<core::Caller, 3> clients{};
  populate(node, clients);
  const std::span<std::byte> memory = node.sessions.at(1).control.bytes();
  // A step is an action, a word's index, and eight bytes.
  for (std::span input(data, size); input.size() >= 10; input = input.subspan(10)) {
    const std::size_t action = input[0] % 13;
    core::Caller& client = clients.at(input[1] % clients.size());
    if (action < areas.size()) std::memcpy(&memory[areas.at(action) + input[1] * 8UL], &input[2], 8);
    if (action == 8) node.kill(client);
    if (action == 9) node.broker->doorbell(1);
    if (action == 10) node.restart();
    if (action == 11) node.settle();
    if (action == 12)
      node.ask(client, proto::Open{.role = static_cast<proto::Role>(input[2] % 4), .channel = "c"});
  }
  for (const core::Caller& client : clients) node.kill(client);
  node.settle();
  if (node.broker->accounts().node_used() != core::Amounts{}) std::abort();
  return 0;
}
