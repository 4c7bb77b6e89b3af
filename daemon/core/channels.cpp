#include "core/channels.hpp"

#include <algorithm>

#include "core/channel_options.hpp"
#include "proto/calls.hpp"

namespace shmbroker::core {

using proto::relaxed;
using proto::Role;

Channels::Channels(Context& context, Sweeper& sweeper)
    : context_(context),
      store_(context.store),
      sweeper_(sweeper),
      links_(context, sweeper),
      holdings_(context, links_),
      charge_(context.accounts, context.uid(), Resource::channels, store_.channels.size()),
      endpoint_charge_(context.accounts, context.uid(), Resource::endpoints, store_.endpoints.size()) {
  for (const auto& [id, channel] : store_.channels) {
    by_name_[channel.name] = id;
    unsettled_channels_.insert(id);
  }
  for (const auto& [id, endpoint] : store_.endpoints) unpublished_endpoints_.insert(id);
  for (const auto& [id, link] : store_.links) note_changed(id);
}

EndpointId Channels::make_room_for(Role role) {
  if (store_.endpoints.size() >= proto::max_endpoints) {
    proto::refuse(Errc::limit_exceeded, "the session has ", proto::max_endpoints,
                  " senders, receivers and allocators, which is the most; close some");
  }
  if (store_.endpoints.size() >= endpoint_charge_.amount())
    context_.accounts.require(context_.uid(), Resource::endpoints, 1);
  const EndpointId id = store_.endpoints.vacancy();
  if (role != Role::allocator) context_.host.create_bell(id);
  return id;
}

EndpointId Channels::add(const EndpointRecord& endpoint) {
  const EndpointId id = add_endpoint(endpoint);
  flush();
  return id;
}

std::optional<EndpointId> Channels::open(EndpointRecord endpoint, const proto::Open& request,
                                         const std::function<bool(std::uint64_t)>& afford) {
  proto::check_name(proto::NameOf::channel, request.channel);
  const auto found = by_name_.find(request.channel);
  const bool exists = found != by_name_.end();
  const ChannelRecord channel = apply_options(exists ? &store_.channels.at(found->second) : nullptr, request);
  endpoint.backlog = backlog_of(channel, request);
  endpoint.tap = request.tap;
  endpoint.balances =
      request.balance.value_or(false) && request.role == Role::receiver && channel.pattern == Pattern::queue;
  if (!exists || dormant_.contains(found->second))
    context_.accounts.require(context_.uid(), Resource::channels, 1);
  const auto peers =
      exists ? members(found->second, request.role == Role::sender ? Role::receiver : Role::sender)
             : std::vector<EndpointId>();
  std::size_t new_links = std::max<std::size_t>(peers.size(), 1);
  if (request.role == Role::receiver)
    new_links = exists && has_members(found->second, Role::receiver) ? peers.size() : 0;
  std::uint32_t capacity = endpoint.backlog != 0 ? endpoint.backlog : channel.capacity;
  if (channel.pattern == Pattern::broadcast) new_links = peers.size();
  for (const EndpointId peer : peers) capacity = std::max(capacity, store_.endpoints.at(peer).backlog);
  if (!links_.has_room(new_links, capacity)) {
    proto::refuse(Errc::limit_exceeded, "the session has no room for more links: it has ",
                  store_.links.size(), " of ", proto::max_links, ", with journals of ",
                  proto::format_size(links_.charged_bytes()), " of ",
                  proto::format_size(proto::journals_size), "; use fewer endpoints or a lower capacity");
  }

  if (!afford(new_links * proto::journal_bytes(capacity))) return std::nullopt;

  endpoint.channel = exists ? found->second : store_.take_serial();
  by_name_[channel.name] = endpoint.channel;
  dormant_.erase(endpoint.channel);
  store_.channels.edit(endpoint.channel) = channel;
  note_reported_ends(endpoint.channel);
  const EndpointId id = add_endpoint(endpoint);
  context_.control.endpoint(id).reported.store(store_.channels.at(endpoint.channel).reported, relaxed);
  connect(id, peers);
  unpublished_endpoints_.insert(id);
  note_change_for(endpoint.channel, request.role);
  flush();
  return id;
}

void Channels::part(EndpointId id, proto::Parting parting) {
  const EndpointRecord endpoint = store_.endpoints.at(id);
  const bool counts = parting != proto::Parting::removed;
  const bool failed = parting == proto::Parting::aborted;
  if (endpoint.role == Role::receiver) note_reported_ends(endpoint.channel);
  if (endpoint.channel != 0) store_.channels.edit(endpoint.channel).tally += tally_of(id);
  store_.endpoints.erase(id);
  at_end_.erase(id);
  if (endpoint.channel == 0) return;

  note_change_for(endpoint.channel, endpoint.role);
  ChannelRecord& channel = store_.channels.edit(endpoint.channel);
  if (channel.pattern == Pattern::request) end_calls(id, endpoint);
  if (endpoint.role == Role::receiver) {
    channel.received += context_.traffic_of(id);
    if (counts) channel.owes_end = failed;
    channel.lost_receivers += failed && endpoint.backlog == 0 ? 1 : 0;
    hand_over(id, endpoint);
    if (endpoint.balances) end_visit(id, endpoint.channel);
    return;
  }
  channel.sent += context_.traffic_of(id);
  channel.ended_senders += counts ? 1 : 0;
  channel.lost_senders += failed ? 1 : 0;
  // Whoever joins a broadcast after its end waits for the next.
  if (channel.pattern == Pattern::broadcast && !has_members(endpoint.channel, Role::sender) &&
      channel.ended_senders - proto::Stream::unpack(channel.reported).ended >= channel.senders.value_or(1)) {
    channel.reported = proto::Stream{channel.ended_senders, channel.lost_senders}.pack();
  }
  for (const LinkId link : store_.links.with(By::sender, id)) {
    LinkRecord& ended = edit_link(link);
    ended.sender = ended.writer = nobody;
  }
}

std::optional<LinkId> Channels::open_redelivery(ChannelId channel, ClientId writer, std::uint32_t capacity) {
  if (store_.channels.find(channel) == nullptr || !links_.has_room(1, capacity)) return std::nullopt;
  const std::vector<EndpointId> heirs = heirs_in(channel, false);
  const LinkId id = links_.create({.channel = channel,
                                   .receiver = heirs.empty() ? nobody : heirs[next_heir_++ % heirs.size()],
                                   .writer = writer,
                                   .capacity = capacity,
                                   .redelivers = true});
  note_changed(id);
  dormant_.erase(channel);
  reopen_stream(channel);
  note_change_for(channel, Role::sender);
  flush();
  return id;
}

void Channels::forget(ClientId client) {
  for (const LinkId id : store_.links.with(By::writer, client)) edit_link(id).writer = nobody;
}

bool Channels::settle() {
  flush();
  std::erase_if(unsettled_links_, [&](LinkId id) { return store_.links.find(id) == nullptr; });
  for (const LinkId id : unsettled_links_) {
    const LinkRecord& link = store_.links.at(id);
    if (!link.retired || link.sender == nobody || !Links::withdraw(context_.control.link_ends(id).sender))
      continue;
    LinkRecord& ended = edit_link(id);
    ended.sender = ended.writer = nobody;
  }
  flush();
  proto::fence();  // pairs with a receiver's after it takes: it sees that the link is closing, or we see its
                   // tail
  Allowance allowance;
  for (const LinkId id : std::exchange(unsettled_links_, {})) settle_link(id, allowance);
  holdings_.step();
  for (const ChannelId id : std::exchange(unsettled_channels_, {})) settle_stream(id);
  flush();
  return allowance.removals != 0 && allowance.discards != 0;
}

std::vector<EndpointId> Channels::members(ChannelId channel, Role role) const {
  return store_.endpoints.with(role == Role::sender ? By::sends_on : By::receives_on, channel);
}

bool Channels::has_members(ChannelId channel, Role role) const {
  return store_.endpoints.count(role == Role::sender ? By::sends_on : By::receives_on, channel) != 0;
}

LinkRecord& Channels::edit_link(LinkId id) {
  note_changed(id);
  return store_.links.edit(id);
}

void Channels::note_changed(LinkId id) {
  unpublished_links_.insert(id);
  unsettled_links_.insert(id);
}

/// After an endpoint of that role has come or gone. One sender is nothing to the others.
void Channels::note_change_for(ChannelId channel, Role role) {
  unsettled_channels_.insert(channel);
  unpublished_roles_.emplace(channel, Role::receiver);
  if (role == Role::receiver) unpublished_roles_.emplace(channel, Role::sender);
}

/// The receivers that live and have yet to report the end of the stream. Failing those, the others that live.
/// Failing those, the dead one that parts last, so that a link is passed on just twice.
/// `was_open`: those that balance may be in the middle of a claim on the link. So it goes to one of them,
/// since any other would claim without a compare-and-swap.
std::vector<EndpointId> Channels::heirs_in(ChannelId channel, bool was_open) const {
  std::vector<EndpointId> heirs = members(channel, Role::receiver);
  if (heirs.empty()) return heirs;
  const EndpointId last = heirs.back();
  std::erase_if(heirs, [&](EndpointId id) { return context_.dead.contains(store_.endpoints.at(id).client); });
  if (heirs.empty()) return {last};
  const auto balances = [&](EndpointId id) { return store_.endpoints.at(id).balances; };
  if (was_open && std::ranges::any_of(heirs, balances)) std::erase_if(heirs, std::not_fn(balances));
  const auto has_ended = [&](EndpointId id) {
    return proto::Stream::unpack(context_.control.endpoint(id).reported.load(relaxed)).ended ==
           store_.channels.at(channel).ended_senders;
  };
  if (has_members(channel, Role::sender)) return heirs;
  std::vector<EndpointId> waiting = heirs;
  std::erase_if(waiting, has_ended);
  return waiting.empty() ? heirs : waiting;
}

proto::Opened Channels::describe(EndpointId id) const {
  const EndpointRecord& endpoint = store_.endpoints.at(id);
  proto::Opened opened{.endpoint = id,
                       .endpoint_serial = endpoint.serial,
                       .channel = endpoint.channel,
                       .lossy = endpoint.backlog != 0,
                       .memory = endpoint.memory,
                       .resumed = endpoint.resumed,
                       .balances = endpoint.balances};
  if (const ChannelRecord* channel = store_.channels.find(endpoint.channel)) {
    opened.link = channel->link;
    opened.capacity = channel->capacity;
    opened.pattern = channel->pattern;
    opened.lost_receivers = channel->lost_receivers;
    opened.cut_off = channel->lost_senders != proto::Stream::unpack(channel->reported).lost;
  }
  return opened;
}

EndpointId Channels::add_endpoint(EndpointRecord endpoint) {
  const EndpointId id = store_.endpoints.vacancy();
  endpoint.serial = store_.take_serial();
  store_.endpoints.edit(id) = endpoint;
  proto::EndpointSlot& slot = context_.control.endpoint(id);
  slot.client.store(endpoint.client, relaxed);
  for (proto::Word32* word :
       {&slot.parting, &slot.activity, &slot.serving, &slot.starved, &slot.visiting, &slot.answer.count})
    word->store(0, relaxed);
  for (proto::Word64* word : {&slot.link_sleeper, &slot.memory_sleeper, &slot.want, &slot.shortage.want,
                              &slot.messages, &slot.bytes, &slot.discarded, &slot.missed, &slot.returned}) {
    word->store(0, relaxed);
  }
  return id;
}

void Channels::connect(EndpointId id, const std::vector<EndpointId>& peers) {
  const EndpointRecord& endpoint = store_.endpoints.at(id);
  const bool broadcast = store_.channels.at(endpoint.channel).pattern == Pattern::broadcast;
  const auto link = [&](EndpointId sender, EndpointId receiver) {
    const std::uint32_t backlog = receiver == nobody ? 0 : store_.endpoints.at(receiver).backlog;
    note_changed(
        links_.create({.channel = endpoint.channel,
                       .sender = sender,
                       .receiver = receiver,
                       .writer = store_.endpoints.at(sender).client,
                       .capacity = backlog != 0 ? backlog : store_.channels.at(endpoint.channel).capacity,
                       .lossy = backlog != 0}));
  };
  if (endpoint.role == Role::sender) {
    ChannelRecord& channel = store_.channels.edit(endpoint.channel);
    holdings_.forget(endpoint.channel);
    if (drained_.erase(endpoint.channel) != 0) channel.lost_before_stream = channel.lost_receivers;
    for (const EndpointId receiver : peers) {
      link(id, receiver);
      at_end_.erase(receiver);
    }
    if (peers.empty() && !broadcast) link(id, nobody);
  } else if (broadcast || store_.endpoints.count(By::receives_on, endpoint.channel) > 1) {
    for (const EndpointId sender : peers) link(sender, id);
  } else {
    for (const LinkId waiting : store_.links.with(By::channel, endpoint.channel)) {
      if (!store_.links.at(waiting).deserted) edit_link(waiting).receiver = id;
    }
  }
}

void Channels::hand_over(EndpointId receiver, const EndpointRecord& record) {
  const bool broadcast = store_.channels.at(record.channel).pattern == Pattern::broadcast;
  const std::vector<EndpointId> heirs =
      broadcast ? std::vector<EndpointId>() : heirs_in(record.channel, record.balances);
  for (const LinkId id : store_.links.with(By::receiver, receiver)) {
    LinkRecord& inherited = edit_link(id);
    if (!inherited.lossy) links_.skip_claimed(id);
    inherited.receiver = heirs.empty() ? nobody : heirs[next_heir_++ % heirs.size()];
    inherited.retired = inherited.retired || !heirs.empty() || broadcast;
  }
}

/// It may have died between a claim on another receiver's link and the acknowledgement.
void Channels::end_visit(EndpointId receiver, ChannelId channel) {
  const LinkId id = context_.control.endpoint(receiver).visiting.load(relaxed) - 1;
  const LinkRecord* link = store_.links.find(id);
  if (link == nullptr || link->channel != channel) return;
  links_.skip_claimed(id);
  unsettled_links_.insert(id);
}

/// Ends the calls that a receiver was serving, or a sender's own. It may be repeated after a restart.
void Channels::end_calls(EndpointId leaver, const EndpointRecord& endpoint) {
  using proto::Stage;
  const proto::Control control = context_.control;
  if (endpoint.role == Role::receiver) {
    for (const EndpointId requester : members(endpoint.channel, Role::sender)) {
      const proto::Call call = proto::call_of(control, requester);
      if (call.stage == Stage::served && call.subject == leaver)
        proto::change_call(control, requester, call, {call.number, Stage::abandoned});
    }
    return;
  }
  // Its server changes the word twice at most: to serve, and to answer or abandon.
  for (int attempt = 0; attempt < 3; ++attempt) {
    const proto::Call call = proto::call_of(control, leaver);
    if (call.stage == Stage::answered &&
        proto::state_of(control.ticket(call.subject)).phase == proto::Phase::mailed &&
        proto::requester_of(control.ticket(call.subject)) == leaver) {
      sweeper_.discard(call.subject);
    }
    if (proto::change_call(control, leaver, call, {call.number})) return;
  }
  throw Corruption("a request keeps changing");
}

/// What only the endpoint knows, as a correction to the tallies of its links.
proto::Tally Channels::tally_of(EndpointId id) const {
  const EndpointRecord& endpoint = store_.endpoints.at(id);
  const std::uint64_t discarded = context_.control.endpoint(id).discarded.load(relaxed);
  if (endpoint.role == Role::sender) return {.addressed = discarded, .discarded = discarded};
  if (endpoint.backlog == 0) return {.received = -discarded, .discarded = discarded};
  const std::uint64_t received = context_.traffic_of(id).messages;
  return {.received = received, .discarded = -received};
}

std::map<ChannelId, proto::Tally> Channels::tallies() const {
  std::map<ChannelId, proto::Tally> tallies;
  for (const auto& [id, channel] : store_.channels) tallies[id] = channel.tally;
  for (const auto& [id, endpoint] : store_.endpoints) {
    if (endpoint.channel != 0) tallies[endpoint.channel] += tally_of(id);
  }
  for (const auto& [id, link] : store_.links) tallies[link.channel] += links_.tally(id);
  for (auto& [id, tally] : tallies) tally = at_least_zero(tally);
  return tallies;
}

void Channels::flush() {
  store_.commit();
  charge_.set(store_.channels.size() - dormant_.size());
  endpoint_charge_.set(std::max<std::uint64_t>(endpoint_charge_.amount(), store_.endpoints.size()));
  links_.publish_removals();
  for (const auto& [channel, role] : std::exchange(unpublished_roles_, {})) {
    for (const EndpointId id : members(channel, role)) unpublished_endpoints_.insert(id);
  }
  for (const LinkId id : std::exchange(unpublished_links_, {})) {
    const LinkRecord* link = store_.links.find(id);
    if (link == nullptr) continue;
    links_.publish(id);
    unpublished_endpoints_.insert({link->sender, link->receiver});
  }
  if (unpublished_endpoints_.empty()) return;
  proto::crash_point("channel.publishing");
  publish_endpoints(std::exchange(unpublished_endpoints_, {}));
}

}  // namespace shmbroker::core
