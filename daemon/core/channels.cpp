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
    if (channel.gauge != 0) gauges_.add({channel.gauge, 1});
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
  ChannelRecord channel = apply_options(exists ? &store_.channels.at(found->second) : nullptr, request);
  const bool sends = request.role == Role::sender;
  if (exists) endpoint.channel = found->second;
  apply_options(endpoint, channel, request,
                (sends && context_.is_old(endpoint)) || (exists && count_old_senders(endpoint.channel) != 0));
  if (!exists || dormant_.contains(endpoint.channel))
    context_.accounts.require(context_.uid(), Resource::channels, 1);
  const Wiring wiring = wiring_of(endpoint, channel);
  if (!links_.has_room(wiring.links, wiring.capacity)) {
    proto::refuse(Errc::limit_exceeded, "the session has no room for more links: it has ",
                  store_.links.size(), " of ", proto::max_links, ", with journals of ",
                  proto::format_size(links_.charged_bytes()), " of ",
                  proto::format_size(proto::journals_size), "; use fewer endpoints or a lower capacity");
  }

  if (!afford(wiring.links * proto::journal_bytes(wiring.capacity))) return std::nullopt;

  if (!exists) endpoint.channel = store_.take_serial();
  if (!sends && endpoint.backlog == 0) give_gauge(channel);
  by_name_[channel.name] = endpoint.channel;
  dormant_.erase(endpoint.channel);
  store_.channels.edit(endpoint.channel) = channel;
  note_reported_ends(endpoint.channel);
  note_progress(endpoint.channel);
  endpoint.due_era = endpoint.era = first_era_for(endpoint);
  const EndpointId id = add_endpoint(endpoint);
  context_.control.endpoint(id).reported.store(
      endpoint.is_side_tap() ? channel.stream_start : store_.channels.at(endpoint.channel).reported, relaxed);
  if (sends) holdings_.forget(endpoint.channel);
  sends ? connect_sender(id) : connect_receiver(id);
  add_keepers(endpoint.channel);
  if (channel.retain.value_or(0) != 0 && context_.is_old(endpoint)) {
    context_.log(
        Severity::warning,
        proto::text("a receiver of channel ", proto::quote(channel.name),
                    " has the library of 1.0.0, and so gets no retained message; upgrade that library"),
        store_.clients.at(endpoint.client).pid);
  }
  unpublished_endpoints_.insert(id);
  note_change_for(endpoint.channel, sends && !context_.is_old(endpoint) ? Role::sender : Role::receiver);
  flush();
  return id;
}

void Channels::part(EndpointId id, proto::Parting parting) {
  const EndpointRecord endpoint = store_.endpoints.at(id);
  if (endpoint.role == Role::sender) take_mark(id, true);
  if (endpoint.role == Role::receiver) {
    note_reported_ends(endpoint.channel);
    note_progress(endpoint.channel);
  }
  if (endpoint.channel != 0) store_.channels.edit(endpoint.channel).tally += tally_of(id);
  store_.endpoints.erase(id);
  at_end_.erase(id);
  marking_.erase(id);
  if (endpoint.channel == 0) return;

  note_change_for(endpoint.channel, context_.is_old(endpoint) ? Role::receiver : endpoint.role);
  if (endpoint.is_side_tap()) return hand_over(id, endpoint);
  ChannelRecord& channel = store_.channels.edit(endpoint.channel);
  if (channel.pattern == Pattern::request) end_calls(id, endpoint);
  endpoint.role == Role::sender ? part_sender(id, endpoint, parting) : part_receiver(id, endpoint, parting);
  if (channel.is_transient && !has_members(endpoint.channel, Role::sender) &&
      !has_members(endpoint.channel, Role::receiver))
    desert(endpoint.channel);
}

/// What its links hold is discarded from now on, and whoever comes next finds no end of a stream.
void Channels::desert(ChannelId id) {
  ChannelRecord& channel = store_.channels.edit(id);
  channel.reported = channel.stream_start = proto::Stream{channel.ended_senders, channel.lost_senders}.pack();
  for (const LinkId link : store_.links.with(By::channel, id)) {
    if (!store_.links.at(link).deserted) edit_link(link).deserted = links_.journal(link).slot().tail.load();
  }
}

void Channels::part_receiver(EndpointId id, const EndpointRecord& endpoint, proto::Parting parting) {
  ChannelRecord& channel = store_.channels.edit(endpoint.channel);
  const bool failed = parting == proto::Parting::aborted;
  channel.received += context_.traffic_of(id);
  if (parting != proto::Parting::removed) channel.owes_end = failed;
  channel.lost_receivers += failed && endpoint.backlog == 0 ? 1 : 0;
  hand_over(id, endpoint);
  if (endpoint.balances) end_visit(id, endpoint.channel);
}

void Channels::part_sender(EndpointId id, const EndpointRecord& endpoint, proto::Parting parting) {
  ChannelRecord& channel = store_.channels.edit(endpoint.channel);
  channel.sent += context_.traffic_of(id);
  channel.ended_senders += parting != proto::Parting::removed ? 1 : 0;
  channel.lost_senders += parting == proto::Parting::aborted ? 1 : 0;
  note_complete(endpoint.channel);
  if (!has_members(endpoint.channel, Role::sender)) {
    const std::uint64_t now = proto::Stream{channel.ended_senders, channel.lost_senders}.pack();
    if (has_enough_senders(endpoint.channel)) {
      if (proto::Stream::unpack(channel.stream_start).lost == channel.lost_senders)
        channel.eras.ended = channel.eras.latest();
      channel.stream_start = now;
    }
    // Whoever joins a broadcast after its end waits for the next.
    if (channel.pattern == Pattern::broadcast &&
        channel.ended_senders - proto::Stream::unpack(channel.reported).ended >= channel.senders.value_or(1))
      channel.reported = now;
  }
  for (const LinkId link : store_.links.with(By::sender, id)) {
    LinkRecord& ended = edit_link(link);
    ended.sender = ended.writer = nobody;
  }
}

void Channels::purge_retained(const std::string& name, bool dry_run) {
  const auto found = by_name_.find(name);
  if (found == by_name_.end() || store_.channels.at(found->second).retain.value_or(0) == 0) {
    proto::refuse(Errc::not_found, "it has no channel ", proto::quote(name.substr(0, proto::max_name_size)),
                  " that retains messages; `shmctl show` lists those that do");
  }
  if (dry_run) return;
  settle_keepers(found->second, 0);
  unsettled_channels_.insert(found->second);
}

std::optional<LinkId> Channels::open_redelivery(ChannelId channel, ClientId writer, std::uint32_t capacity) {
  if (store_.channels.find(channel) == nullptr || !links_.has_room(1, capacity)) return std::nullopt;
  note_progress(channel);
  const std::vector<EndpointId> heirs = heirs_in(channel, false);
  const LinkId id = links_.create({.channel = channel,
                                   .receiver = heirs.empty() ? nobody : heirs[next_heir_++ % heirs.size()],
                                   .writer = writer,
                                   .capacity = capacity,
                                   .redelivers = true,
                                   .era = store_.channels.at(channel).eras.ripe});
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
  std::erase_if(marking_, [&](EndpointId id) { return take_mark(id, false); });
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

std::vector<EndpointId> Channels::readers(ChannelId channel) const {
  std::vector<EndpointId> all = members(channel, Role::receiver);
  for (const EndpointId tap : store_.endpoints.with(By::side_of, channel)) all.push_back(tap);
  return all;
}

std::uint32_t Channels::count_old_senders(ChannelId channel) const {
  return static_cast<std::uint32_t>(std::ranges::count_if(members(channel, Role::sender), [&](EndpointId id) {
    return context_.is_old(store_.endpoints.at(id));
  }));
}

LinkRecord& Channels::edit_link(LinkId id) {
  note_changed(id);
  return store_.links.edit(id);
}

void Channels::note_changed(LinkId id) {
  unpublished_links_.insert(id);
  unsettled_links_.insert(id);
}

/// After an endpoint of that role has come or gone. One sender is nothing to the others, unless it is old.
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
                       .balances = endpoint.balances,
                       .is_side_tap = endpoint.is_side_tap()};
  if (const ChannelRecord* channel = store_.channels.find(endpoint.channel)) {
    opened.link = channel->link;
    opened.capacity = channel->capacity;
    opened.pattern = channel->pattern;
    opened.lost_receivers = channel->lost_receivers;
    opened.retain = channel->is_vacant ? 0 : channel->retain.value_or(0);
    if (endpoint.wants_marks) opened.era = endpoint.era;
    opened.last_mark = channel->eras.mark_before(endpoint.era).value_or(0);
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
  for (proto::Word32* word : {&slot.parting, &slot.activity, &slot.serving, &slot.starved, &slot.visiting,
                              &slot.marks_asked, &slot.answer.count})
    word->store(0, relaxed);
  for (proto::Word64* word :
       {&slot.link_sleeper, &slot.memory_sleeper, &slot.want, &slot.shortage.want, &slot.messages,
        &slot.bytes, &slot.discarded, &slot.missed, &slot.returned, &slot.era}) {
    word->store(0, relaxed);
  }
  return id;
}

void Channels::hand_over(EndpointId receiver, const EndpointRecord& record) {
  const bool is_final = has_own_copies(record, store_.channels.at(record.channel));
  const std::vector<EndpointId> heirs =
      is_final ? std::vector<EndpointId>() : heirs_in(record.channel, record.balances);
  for (const LinkId id : store_.links.with(By::receiver, receiver)) {
    LinkRecord& inherited = edit_link(id);
    if (!inherited.lossy) links_.skip_claimed(id);
    inherited.receiver = heirs.empty() ? nobody : heirs[next_heir_++ % heirs.size()];
    inherited.retired = inherited.retired || !heirs.empty() || is_final;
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
  if (endpoint.is_side_tap()) return {};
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
    for (const EndpointId id : role == Role::sender ? members(channel, role) : readers(channel))
      unpublished_endpoints_.insert(id);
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
