#include "core/reaper.hpp"

#include <algorithm>

#include "proto/calls.hpp"
#include "proto/sharing.hpp"

namespace shmbroker::core {
namespace {

using proto::Phase;

constexpr std::size_t tickets_per_step = 16384;

/// Removes and returns up to one step's worth.
std::vector<TicketId> take_some(std::vector<TicketId>& tickets) {
  const auto count = static_cast<std::ptrdiff_t>(std::min(tickets.size(), tickets_per_step));
  std::vector<TicketId> some(tickets.end() - count, tickets.end());
  tickets.erase(tickets.end() - count, tickets.end());
  return some;
}

}  // namespace

std::map<ClientId, Estate> Reaper::step() {
  if (estates_.empty() && !cursor_) {
    owes_scan_ = false;
    for (const ClientId client : context_.dead) estates_[client];
    cursor_ = 0;
  }
  if (cursor_) scan();
  if (!cursor_) dispose();
  if (cursor_ || !taken_.empty()) return {};
  return std::exchange(estates_, {});
}

void Reaper::scan() {
  const auto& leases = context_.store.leases;
  examined_ = 0;
  auto next = leases.from(cursor_.value_or(0));
  for (; next != leases.end() && examined_ < tickets_per_step; ++next) {
    const LeaseRecord& lease = next->second;
    for (std::uint32_t slot = 0; slot < lease.slots; ++slot) examine(lease.first_ticket + slot);
    examined_ += lease.slots;
  }
  if (next == leases.end()) {
    cursor_.reset();
    count_losses();
  } else {
    cursor_ = next->first;
  }
}

void Reaper::examine(TicketId id) {
  proto::Ticket& ticket = context_.control.ticket(id);
  const proto::TicketState state = proto::state_of(ticket);
  switch (state.phase) {
    case Phase::free:
    case Phase::part:
      return;
    case Phase::shared:
      if ((ticket.shares.load() & proto::Shares::suspect) != 0) sweeper_.note_suspect({id, state.generation});
      return;
    case Phase::returned:
      return proto::flag_return(context_.control, id);  // its last user may have died before that
    case Phase::sent:
      return examine_sent(id, state);
    case Phase::mailed:
      // The swap fails if the requester took it between the two looks.
      if (estate_of(state.owner) != nullptr && !proto::is_delivered(context_.control, id) &&
          proto::Transition::recall_for_dead(ticket, state))
        settle(state.owner, id, false);
      return;
    case Phase::allocated:
    case Phase::taken:
    case Phase::pending:
      if (state.owner == nobody || (state.phase == Phase::pending && estate_of(state.owner) != nullptr)) {
        sweeper_.discard(id);
      } else if (estate_of(state.owner) != nullptr) {
        settle(state.owner, id, state.phase == Phase::taken);
      }
      return;
    default:
      throw Corruption("a ticket has an impossible state");
  }
}

void Reaper::examine_sent(TicketId id, proto::TicketState state) {
  const proto::Ticket& ticket = context_.control.ticket(id);
  const LinkRecord* link = context_.store.links.find(state.owner);
  if (link == nullptr) throw Corruption("a ticket has an impossible state");

  if (link->receiver != nobody && context_.store.channels.at(link->channel).pattern != Pattern::broadcast) {
    if (Estate* estate = estate_of(context_.store.endpoints.at(link->receiver).client)) ++estate->requeued;
  }
  Estate* estate = estate_of(link->writer);
  if (estate == nullptr) return;
  if (channels_.links().journal(state.owner).is_published(ticket)) {
    ++estate->sent;
  } else if (ticket.state.load() == state.pack()) {  // or else a receiver has taken it since we looked
    settle(link->writer, id, proto::origin_of(ticket) != 0);
  }
}

/// For a message that the dead `client` had.
void Reaper::settle(ClientId client, TicketId id, bool received) {
  const proto::Control control = context_.control;
  const proto::Ticket& ticket = control.ticket(id);
  const proto::Kind kind = proto::kind_of(ticket);
  if (kind == proto::Kind::reference && !proto::is_shared(control, proto::root_of(ticket)))
    return sweeper_.discard(id);
  if (received) return note_taken(client, id);
  if (kind == proto::Kind::head && proto::is_unsent(ticket, proto::state_of(ticket))) {
    // Parts that it had received are owed to their channels.
    for (std::uint32_t left = proto::max_parts; left > 0; --left, ++examined_) {
      const auto part = proto::detach_part(control, id, client, true);
      if (!part) break;
      const bool was_received = proto::state_of(control.ticket(part->ticket)).phase == Phase::taken;
      was_received ? note_taken(client, part->ticket) : free_ticket(client, part->ticket);
    }
  }
  ++estates_.at(client).reclaimed;
  free_ticket(client, id);
}

void Reaper::note_taken(ClientId client, TicketId id) {
  const proto::Ticket& ticket = context_.control.ticket(id);
  ChannelId origin = proto::origin_of(ticket);
  const ChannelRecord* channel = context_.store.channels.find(origin);
  if (channel == nullptr) origin = 0;
  const bool again =
      channel != nullptr && proto::extras_of(ticket).redeliveries < channel->redeliver.value_or(0);
  Taken& taken = taken_[{client, origin}];
  (again ? taken.again : taken.lost).push_back(id);
}

void Reaper::count_losses() {
  Store& store = context_.store;
  for (auto& [key, taken] : taken_) {
    // A part is seen twice if the scan came to its head first.
    for (std::vector<TicketId>* ids : {&taken.lost, &taken.again}) {
      std::ranges::sort(*ids);
      ids->erase(std::unique(ids->begin(), ids->end()), ids->end());
    }
    const auto [client, channel] = key;
    estates_.at(client).lost += taken.lost.size();
    estates_.at(client).redelivered += taken.again.size();
    if (store.clients.at(client).losses_counted) continue;
    store.edit_session().lost += taken.lost.size();
    if (store.channels.find(channel) == nullptr) continue;
    store.channels.edit(channel).lost += taken.lost.size();
    store.channels.edit(channel).redelivered += taken.again.size();
  }
  for (const auto& [key, taken] : taken_) store.clients.edit(key.first).losses_counted = true;
  store.commit();
}

void Reaper::dispose() {
  if (taken_.empty()) return;
  auto& [key, taken] = *taken_.begin();
  for (const TicketId id : take_some(taken.lost)) free_ticket(key.first, id);
  if (!taken.again.empty()) redeliver(key.first, key.second, take_some(taken.again));
  if (taken.lost.empty() && taken.again.empty()) taken_.erase(taken_.begin());
}

void Reaper::redeliver(ClientId client, ChannelId channel, const std::vector<TicketId>& tickets) {
  const auto link = channels_.open_redelivery(channel, client, static_cast<std::uint32_t>(tickets.size()));
  if (!link) {
    Store& store = context_.store;
    estates_.at(client).redelivered -= tickets.size();
    estates_.at(client).lost += tickets.size();
    store.edit_session().lost += tickets.size();
    if (store.channels.find(channel) != nullptr) {
      store.channels.edit(channel).redelivered -= tickets.size();
      store.channels.edit(channel).lost += tickets.size();
    }
    store.commit();
    for (const TicketId id : tickets) free_ticket(client, id);
    return;
  }

  std::vector<std::pair<std::uint32_t, TicketId>> in_order;
  in_order.reserve(tickets.size());
  for (const TicketId id : tickets) in_order.emplace_back(proto::send_order(context_.control.ticket(id)), id);
  std::ranges::sort(in_order);
  proto::JournalWriter writer(channels_.links().journal(*link));
  for (const auto& [order, id] : in_order) {
    const proto::Ticket& ticket = context_.control.ticket(id);
    proto::Extras extras = proto::extras_of(ticket);
    ++extras.redeliveries;
    writer.publish({id, proto::state_of(ticket).generation}, extras, order);
  }
}

void Reaper::free_ticket(ClientId client, TicketId id) {
  const proto::Ticket& ticket = context_.control.ticket(id);
  const bool is_taken_apart =
      proto::kind_of(ticket) == proto::Kind::head && proto::first_part(ticket) == proto::no_ticket;
  if (!is_taken_apart) estates_.at(client).bytes += proto::extras_of(ticket).size;
  sweeper_.discard(id);
}

Estate* Reaper::estate_of(ClientId client) {
  const auto found = estates_.find(client);
  return found == estates_.end() ? nullptr : &found->second;
}

}  // namespace shmbroker::core
