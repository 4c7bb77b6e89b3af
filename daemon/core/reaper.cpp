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

/// A sender's library may keep only 32 bits of its send order. Those are then compared to one of them.
std::vector<std::int64_t> keys_of(proto::Control control, const std::vector<TicketId>& tickets) {
  const auto long_order = [&](TicketId id) { return proto::long_send_order(control.ticket(id)); };
  const auto order = [&](TicketId id) { return proto::send_order(control.ticket(id)); };
  const bool are_long = std::ranges::all_of(tickets, [&](TicketId id) { return long_order(id).has_value(); });
  std::vector<std::int64_t> keys;
  keys.reserve(tickets.size());
  for (const TicketId id : tickets) {
    keys.push_back(are_long ? static_cast<std::int64_t>(long_order(id).value_or(0))
                            : static_cast<std::int32_t>(order(id) - order(tickets.front())));
  }
  return keys;
}

void sort_newest_first(proto::Control control, std::vector<TicketId>& tickets) {
  // The keys are copies, since a stray write during the sort could break it.
  const std::vector<std::int64_t> keys = keys_of(control, tickets);
  std::vector<std::pair<std::int64_t, TicketId>> keyed;
  keyed.reserve(tickets.size());
  for (std::size_t index = 0; index < tickets.size(); ++index)
    keyed.emplace_back(keys[index], tickets[index]);
  std::ranges::sort(keyed);
  std::ranges::transform(keyed, tickets.rbegin(), [](const auto& entry) { return entry.second; });
}

}  // namespace

std::map<ClientId, Estate> Reaper::step() {
  if (estates_.empty() && !cursor_) {
    for (const ClientId client : context_.dead) estates_[client];
    const bool all_left =
        std::ranges::all_of(context_.dead, [&](ClientId id) { return context_.has_left(id); });
    if (std::exchange(owes_scan_, false) || !all_left) cursor_ = 0;
  }
  if (cursor_) scan();
  if (!cursor_) dispose();
  if (cursor_ || !taken_.empty() || !spent_.empty()) return {};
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
    call_in_debts();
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
    case Phase::claimed:
      return examine_claimed(id, state);
    case Phase::mailed:
      // The second look is for a reply that the requester took in between.
      if (estate_of(state.owner) != nullptr && !proto::is_delivered(context_.control, id) &&
          ticket.state.load() == state.pack())
        settle(state.owner, id, proto::origin_of(ticket) != 0);
      return;
    case Phase::owed:
      if (estate_of(state.owner) != nullptr && !is_abandoned_reference(id)) debts_.note_debt(id);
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

/// Finishes the claim of a receiver that has died in the middle of it.
void Reaper::examine_claimed(TicketId id, proto::TicketState state) {
  const EndpointRecord* receiver = context_.store.endpoints.find(state.owner);
  if (receiver == nullptr) throw Corruption("a ticket has an impossible state");
  if (estate_of(receiver->client) == nullptr) return;
  const std::uint64_t extras = context_.control.endpoint(state.owner).claimed_extras.load(proto::relaxed);
  proto::make_taken(context_.control.ticket(id), state.generation, extras,
                    {receiver->client, receiver->channel});
  settle(receiver->client, id, true);
}

/// For a message that the dead `client` had.
void Reaper::settle(ClientId client, TicketId id, bool received) {
  const proto::Control control = context_.control;
  const proto::Ticket& ticket = control.ticket(id);
  if (is_abandoned_reference(id)) return;
  if (received) return note_received(client, id);
  if (proto::kind_of(ticket) == proto::Kind::head && proto::is_unsent(ticket, proto::state_of(ticket))) {
    // Parts that it had received are owed to their channels.
    for (std::uint32_t left = proto::max_parts; left > 0; --left, ++examined_) {
      const auto part = proto::detach_part(control, id, client, std::nullopt);
      if (!part) break;
      const bool was_received = proto::state_of(control.ticket(part->ticket)).phase == Phase::taken;
      was_received ? note_received(client, part->ticket) : free_ticket(client, part->ticket);
    }
  }
  ++estates_.at(client).reclaimed;
  free_ticket(client, id);
}

/// Frees a reference whose holder died before its buffer became a root. The buffer is still the message.
bool Reaper::is_abandoned_reference(TicketId id) {
  const proto::Ticket& ticket = context_.control.ticket(id);
  const proto::Handle root = proto::root_of(ticket);
  if (proto::kind_of(ticket) != proto::Kind::reference || proto::is_shared(context_.control, root))
    return false;
  proto::Ticket& buffer = context_.control.ticket(root.ticket);
  const proto::TicketState taken{root.generation, Phase::taken, proto::state_of(ticket).owner};
  if (buffer.state.load() == taken.pack()) proto::copy_send_order(ticket, buffer);
  sweeper_.discard(id);
  return true;
}

void Reaper::note_received(ClientId client, TicketId id) {
  const proto::Ticket& ticket = context_.control.ticket(id);
  ChannelId origin = proto::origin_of(ticket);
  if (!proto::is_channel(origin)) return debts_.note_piece(id);
  const ChannelRecord* channel = context_.store.channels.find(origin);
  if (channel == nullptr) origin = 0;
  Taken& taken = taken_[{client, origin}];
  (channel != nullptr && may_redeliver(*channel, ticket) ? taken.again : taken.lost).push_back(id);
}

void Reaper::call_in_debts() {
  Debts::Verdict verdict = debts_.decide();
  for (const TicketId id : verdict.open) {
    proto::Ticket& ticket = context_.control.ticket(id);
    const proto::TicketState state = proto::state_of(ticket);
    if (estate_of(state.owner) == nullptr) throw Corruption("a dead client's ticket has changed");
    proto::Transition::call_in(ticket, state);
    proto::crash_point("debt.called");
    note_received(state.owner, id);
  }
  for (const auto& [key, count] : verdict.bundled) {
    if (estate_of(key.first) != nullptr) taken_[key].bundled = count;
  }
  spent_ = std::move(verdict.spent);
}

void Reaper::count_losses() {
  Store& store = context_.store;
  for (auto& [key, taken] : taken_) {
    // A part is seen twice if the scan came to its head first.
    for (std::vector<TicketId>* ids : {&taken.lost, &taken.again}) {
      std::ranges::sort(*ids);
      ids->erase(std::unique(ids->begin(), ids->end()), ids->end());
    }
    sort_newest_first(context_.control, taken.again);
    const auto [client, channel] = key;
    const std::uint64_t lost = taken.lost.size() + taken.bundled;
    estates_.at(client).lost += lost;
    estates_.at(client).redelivered += taken.again.size();
    if (store.clients.at(client).losses_counted) continue;
    store.edit_session().lost += lost;
    if (store.channels.find(channel) == nullptr) continue;
    store.channels.edit(channel).lost += lost;
    store.channels.edit(channel).redelivered += taken.again.size();
  }
  for (const auto& [key, taken] : taken_) store.clients.edit(key.first).losses_counted = true;
  store.commit();
}

void Reaper::dispose() {
  if (taken_.empty()) {
    for (const TicketId id : take_some(spent_)) sweeper_.discard(id);
    return;
  }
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

  proto::JournalWriter writer(channels_.links().journal(*link));
  for (std::size_t left = tickets.size(); left > 0; --left) {
    const TicketId id = tickets[left - 1];
    const proto::Ticket& ticket = context_.control.ticket(id);
    proto::Extras extras = proto::extras_of(ticket);
    ++extras.redeliveries;
    writer.publish({id, proto::state_of(ticket).generation}, extras,
                   proto::long_send_order(ticket).value_or(proto::short_order | proto::send_order(ticket)),
                   {context_.control.header().clock.load(proto::relaxed)});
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
