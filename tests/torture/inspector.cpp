#include "inspector.hpp"

#include <poll.h>

#include <algorithm>
#include <bit>
#include <stdexcept>

#include "os/memfd.hpp"
#include "os/socket.hpp"
#include "proto/debts.hpp"
#include "support/process.hpp"

namespace torture {
namespace {

namespace os = shmbroker::os;
using proto::Kind;
using proto::Phase;
using proto::TicketId;
using proto::TicketState;

/// The descriptors that come with the reply go to `fds`.
template <class Request>
typename Request::Reply ask_daemon(const os::Fd& socket, std::uint64_t id, const Request& request,
                                   std::vector<os::Fd>& fds) {
  if (os::send_packet(socket, proto::encode(proto::Envelope<proto::Request>{id, request})) != 0 ||
      os::poll_until(socket.get(), POLLIN, os::Clock::now() + testing::patience) == 0)
    throw std::runtime_error("the daemon does not answer");
  os::Packet packet = os::receive_packet(socket, proto::max_packet_size);
  if (packet.kind != os::Packet::Kind::whole) throw std::runtime_error("the daemon has hung up");
  fds = std::move(packet.fds);
  proto::Reply reply = proto::decode_reply(packet.text).body;
  if (std::holds_alternative<proto::Spilled>(reply))
    reply = proto::decode_reply(os::read_whole(fds.back())).body;
  if (const auto* failure = std::get_if<proto::Failure>(&reply)) throw std::runtime_error(failure->text);
  return std::get<typename Request::Reply>(std::move(reply));
}

/// Finds the received messages of one stopped client. Everyone else is still running.
class TicketSearch {
 public:
  TicketSearch(proto::Control control, const proto::Description& session, proto::ClientId client,
               Ledger& ledger)
      : control_(control), session_(session), client_(client), ledger_(ledger) {}

  std::set<Delivery> run() {
    for (TicketId id = 0; id < session_.ticket_limit; ++id) examine(id);
    while (!bundled_heads_.empty()) {
      const TicketId head = bundled_heads_.back();
      bundled_heads_.pop_back();
      examine_parts(head);
    }
    return found_;
  }

 private:
  [[nodiscard]] TicketState state_at(TicketId id) const {
    return TicketState::unpack(control_.ticket(id).state.load());
  }
  [[nodiscard]] Kind kind_at(TicketId id) const { return static_cast<Kind>(control_.ticket(id).kind.load()); }

  void examine(TicketId id) {
    const TicketState state = state_at(id);
    const bool is_held =
        (state.phase == Phase::taken || state.phase == Phase::allocated) && state.owner == client_;
    const bool is_half_sent = (state.phase == Phase::sent && lacks_stamp(id, state.owner)) ||
                              (state.phase == Phase::mailed && state.owner == client_ && !is_answer(id));
    if (state.phase == Phase::owed && state.owner == client_) return examine_debt(id);
    if (state.phase == Phase::claimed && control_.endpoint(state.owner).client == client_)
      return record(std::ranges::find(session_.endpoints, state.owner, &proto::EndpointFacts::id)->channel,
                    id);
    if (!is_held && !is_half_sent) return;
    const proto::Ticket& ticket = control_.ticket(id);
    const std::uint32_t origin = ticket.origin;
    // A head remembers its first generation, and marking it as sent adds one.
    const bool is_new_join =
        kind_at(id) == Kind::head && state.phase != Phase::taken &&
        state.generation == proto::Handle::unpack(ticket.address).generation + (is_half_sent ? 1 : 0);
    if (ticket.state.load() != state.pack())
      return;  // it was fully sent, and a receiver has taken it meanwhile
    if (is_new_join) return examine_parts(id);
    if (state.phase != Phase::allocated && origin != 0) add(id);
  }

  /// Whether the client is that link's sender, and has not stamped the ticket's entry in the journal.
  [[nodiscard]] bool lacks_stamp(TicketId id, proto::LinkId link) const {
    const proto::EndpointId sender = proto::LinkEnd::unpack(control_.link_ends(link).sender).endpoint;
    if (sender == proto::nobody || control_.endpoint(sender).client != client_) return false;
    const proto::LinkSlot& slot = control_.link(link);
    const std::uint32_t sequence = control_.ticket(id).sequence;
    const std::uint32_t place = sequence % std::bit_ceil(slot.capacity.load());
    return control_.entries(slot.journal)[place].stamp != std::uint64_t{sequence} + 1;
  }

  [[nodiscard]] bool is_answer(TicketId id) const {
    const proto::Ticket& reply = control_.ticket(id);
    const auto call = proto::Call::unpack(control_.endpoint(reply.sequence).call);
    return call.stage == proto::Stage::answered && call.subject == id && call.number == reply.order;
  }

  /// A head that is being split is owed before any part says so.
  void examine_debt(TicketId id) {
    const proto::Ticket& debt = control_.ticket(id);
    if (debt.since != static_cast<std::uint32_t>(proto::Terms::always)) return;
    const auto list = proto::PartList::unpack(debt.kin);
    const TicketId part = list.moving != proto::no_ticket ? list.moving : list.first;
    if (part != proto::no_ticket) record(debt.origin, part);
  }

  void examine_parts(TicketId head) {
    const auto list = proto::PartList::unpack(control_.ticket(head).kin);
    const auto add_if_received = [&](TicketId part) {
      if (control_.ticket(part).origin != 0) add(part);
    };
    if (list.moving != proto::no_ticket) add_if_received(list.moving);
    for (TicketId part = list.first; part != proto::no_ticket; part = control_.ticket(part).sequence)
      add_if_received(part);
  }

  /// In the middle of a share or a join a message is found twice, and the set keeps it once.
  void add(TicketId id) {
    const std::uint32_t origin = control_.ticket(id).origin;
    if (origin < proto::Mark::of_original) return record(origin, id);
    const proto::Ticket& debt = control_.ticket(origin % proto::max_tickets);
    const bool needs_original = debt.since == static_cast<std::uint32_t>(proto::Terms::original);
    if (debt.origin == 0 || (needs_original && origin >= proto::Mark::of_other)) return;
    if (debt.origin != proto::bundle) return record(debt.origin, id);
    bundled_heads_.push_back(proto::Handle::unpack(debt.kin).ticket);
  }

  /// All pieces of a message have its name.
  void record(std::uint32_t origin, TicketId id) {
    const auto channel = std::ranges::find(session_.channels, origin, &proto::ChannelFacts::id);
    if (channel == session_.channels.end()) throw std::runtime_error("a ticket comes from no channel");
    const auto* const known = std::ranges::find_if(
        channel_names, [&](const char* prefix) { return channel->name.starts_with(prefix); });
    found_.insert({static_cast<Channel>(known - channel_names.begin()), name_at(id)});
  }

  /// Follows references and lists of parts to a buffer.
  [[nodiscard]] Name name_at(TicketId id) const {
    for (;;) {
      const proto::Ticket& ticket = control_.ticket(id);
      switch (kind_at(id)) {
        case Kind::slot:
          return ledger_.name_at(id);
        case Kind::block:
          return static_cast<Name>(control_.note(id).hint);
        case Kind::reference:
          id = proto::Handle::unpack(ticket.kin).ticket;
          break;
        case Kind::head:
          id = proto::PartList::unpack(ticket.kin).first;
          break;
        default:
          throw std::runtime_error("a received ticket leads to no buffer");
      }
    }
  }

  proto::Control control_;
  const proto::Description& session_;
  proto::ClientId client_;
  Ledger& ledger_;
  std::vector<TicketId> bundled_heads_;
  std::set<Delivery> found_;
};

}  // namespace

proto::Description Inspector::describe() {
  // A connection for each look, since the daemon may have been killed, and workers must not inherit it.
  const os::Fd socket = os::connect_to(socket_);
  std::vector<os::Fd> fds;
  ask_daemon(socket, 1, proto::Hello{{proto::protocol_version}, {proto::layout_version}}, fds);
  proto::Description session = ask_daemon(socket, 2, proto::Describe{"s"}, fds);
  if (control_.bytes().empty()) control_ = os::Mapping(fds.at(0), os::Access::read_only);
  return session;
}

std::set<Delivery> Inspector::held_by(const std::string& client_name, const proto::Description& session,
                                      Ledger& ledger) const {
  const auto client = std::ranges::find(session.clients, client_name, &proto::ClientFacts::name);
  if (client == session.clients.end()) return {};  // it has not joined yet, or has left
  return TicketSearch(proto::Control(control_.bytes().data()), session, client->id, ledger).run();
}

}  // namespace torture
