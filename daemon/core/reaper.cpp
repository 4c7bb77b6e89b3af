#include "core/reaper.hpp"

#include <algorithm>

namespace shmbroker::core {
namespace {

using proto::Phase;
using proto::relaxed;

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
  if (estates_.empty()) {
    if (context_.dead.empty()) return {};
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
  std::size_t seen = 0;
  auto next = leases.from(cursor_.value_or(0));
  for (; next != leases.end() && seen < tickets_per_step; ++next) {
    const LeaseRecord& lease = next->second;
    for (std::uint32_t slot = 0; slot < lease.slots; ++slot) examine(lease.first_ticket + slot);
    seen += lease.slots;
  }
  if (next == leases.end()) {
    cursor_.reset();
    count_losses();
  } else {
    cursor_ = next->first;
  }
}

void Reaper::examine(TicketId id) {
  const proto::Ticket& ticket = context_.control.ticket(id);
  const proto::TicketState state = proto::state_of(ticket);
  if (state.phase == Phase::free) return;
  if (state.phase == Phase::allocated || state.phase == Phase::taken) {
    Estate* estate = estate_of(state.owner);
    if (estate == nullptr) return;
    if (state.phase == Phase::taken) return note_taken(state.owner, id);
    ++estate->reclaimed;
    return free_ticket(state.owner, id);
  }
  const LinkRecord* link = context_.store.links.find(state.owner);
  if (state.phase != Phase::sent || link == nullptr) throw Corruption("a ticket has an impossible state");

  if (link->receiver != nobody) {
    if (Estate* estate = estate_of(context_.store.endpoints.at(link->receiver).client)) ++estate->requeued;
  }
  Estate* estate = estate_of(link->writer);
  if (estate == nullptr) return;
  if (channels_.links().journal(state.owner).is_published(ticket)) {
    ++estate->sent;
  } else if (ticket.state.load() != state.pack()) {
    return;  // it was published after all: a receiver has taken it and passed it on since we looked
  } else if (ticket.origin.load(relaxed) != 0) {
    note_taken(link->writer, id);
  } else {
    ++estate->reclaimed;
    free_ticket(link->writer, id);
  }
}

void Reaper::note_taken(ClientId client, TicketId id) {
  const proto::Ticket& ticket = context_.control.ticket(id);
  ChannelId origin = ticket.origin.load(relaxed);
  const ChannelRecord* channel = context_.store.channels.find(origin);
  if (channel == nullptr) origin = 0;
  const bool again = channel != nullptr && ticket.redeliveries.load(relaxed) < channel->redeliver.value_or(0);
  Taken& taken = taken_[{client, origin}];
  (again ? taken.again : taken.lost).push_back(id);
}

void Reaper::count_losses() {
  Store& store = context_.store;
  for (const auto& [key, taken] : taken_) {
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
  for (const TicketId id : tickets)
    in_order.emplace_back(context_.control.ticket(id).order.load(relaxed), id);
  std::ranges::sort(in_order);
  proto::JournalWriter writer(channels_.links().journal(*link));
  for (const auto& [order, id] : in_order) {
    const proto::Ticket& ticket = context_.control.ticket(id);
    const auto redeliveries = static_cast<std::uint16_t>(ticket.redeliveries.load(relaxed) + 1);
    writer.publish({id, proto::state_of(ticket).generation}, {ticket.size.load(relaxed), redeliveries},
                   order);
  }
}

void Reaper::free_ticket(ClientId client, TicketId id) {
  proto::Ticket& ticket = context_.control.ticket(id);
  estates_.at(client).bytes += ticket.size.load(relaxed);
  proto::make_free(ticket, proto::state_of(ticket).generation);
  proto::crash_point("reap.freed");
}

Estate* Reaper::estate_of(ClientId client) {
  const auto found = estates_.find(client);
  return found == estates_.end() ? nullptr : &found->second;
}

}  // namespace shmbroker::core
