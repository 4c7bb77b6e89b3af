#include "core/channels.hpp"

#include <algorithm>

#include "core/channel_options.hpp"

namespace shmbroker::core {

using proto::relaxed;
using proto::Role;

Channels::Channels(Context& context)
    : context_(context),
      store_(context.store),
      links_(context),
      charge_(context.accounts, context.uid(), Resource::channels, store_.channels.size()),
      endpoint_charge_(context.accounts, context.uid(), Resource::endpoints, store_.endpoints.size()) {
  for (const auto& [id, channel] : store_.channels) changed_.insert(id);
}

std::optional<proto::Opened> Channels::open(ClientId client, std::uint64_t request_id,
                                            const proto::Open& request,
                                            const std::function<bool(std::uint64_t)>& afford) {
  for (const auto& [id, endpoint] : store_.endpoints) {
    if (endpoint.client == client && endpoint.request == request_id) return describe(id);
  }
  if (store_.endpoints.size() >= proto::max_endpoints) {
    proto::refuse(Errc::limit_exceeded, "the session has ", proto::max_endpoints,
                  " senders, receivers and allocators, which is the most; close some");
  }
  if (store_.endpoints.size() >= endpoint_charge_.amount())
    context_.accounts.require(context_.uid(), Resource::endpoints, 1);
  if (request.role == Role::receiver) context_.host.create_bell(store_.endpoints.vacancy());
  EndpointRecord endpoint{.client = client, .role = request.role, .request = request_id};
  if (request.role == Role::allocator) {
    const EndpointId id = add_endpoint(endpoint);
    flush();
    return describe(id);
  }

  proto::check_name(proto::NameOf::channel, request.channel);
  const auto found = std::ranges::find_if(
      store_.channels, [&](const auto& entry) { return entry.second.name == request.channel; });
  const bool exists = found != store_.channels.end();
  const ChannelRecord channel = apply_options(exists ? &found->second : nullptr, request);
  if (!exists) context_.accounts.require(context_.uid(), Resource::channels, 1);
  const auto peers = exists
                         ? members(found->first, request.role == Role::sender ? Role::receiver : Role::sender)
                         : std::vector<EndpointId>();
  std::size_t new_links = std::max<std::size_t>(peers.size(), 1);
  if (request.role == Role::receiver)
    new_links = exists && !members(found->first, Role::receiver).empty() ? peers.size() : 0;
  if (!links_.has_room(new_links, channel.capacity)) {
    proto::refuse(Errc::limit_exceeded, "the session has no room for more links: it has ",
                  store_.links.size(), " of ", proto::max_links, ", with journals of ",
                  proto::format_size(links_.charged_bytes()), " of ",
                  proto::format_size(proto::journals_size), "; use fewer endpoints or a lower capacity");
  }

  if (!afford(new_links * proto::journal_bytes(channel.capacity))) return std::nullopt;

  endpoint.channel = exists ? found->first : store_.take_serial();
  store_.channels.edit(endpoint.channel) = channel;
  note_reported_ends(endpoint.channel);
  const EndpointId id = add_endpoint(endpoint);
  context_.control.endpoint(id).reported.store(store_.channels.at(endpoint.channel).reported, relaxed);
  connect(id, peers);
  changed_.insert(endpoint.channel);
  flush();
  return describe(id);
}

void Channels::part(EndpointId id, proto::Parting parting) {
  const EndpointRecord endpoint = store_.endpoints.at(id);
  const bool clean = parting == proto::Parting::closed;
  if (endpoint.role == Role::receiver) note_reported_ends(endpoint.channel);
  store_.endpoints.erase(id);
  if (endpoint.role == Role::allocator) return;

  changed_.insert(endpoint.channel);
  ChannelRecord& channel = store_.channels.edit(endpoint.channel);
  if (endpoint.role == Role::receiver) {
    channel.received += context_.traffic_of(id);
    channel.owes_end = !clean;
    channel.lost_receivers += clean ? 0 : 1;
    hand_over(id, endpoint.channel);
    return;
  }
  channel.sent += context_.traffic_of(id);
  ++channel.ended_senders;
  channel.lost_senders += clean ? 0 : 1;
  for (const auto& [link_id, link] : store_.links) {
    if (link.sender != id) continue;
    LinkRecord& ended = store_.links.edit(link_id);
    ended.sender = ended.writer = nobody;
  }
}

std::optional<LinkId> Channels::open_redelivery(ChannelId channel, ClientId writer, std::uint32_t capacity) {
  if (store_.channels.find(channel) == nullptr || !links_.has_room(1, capacity)) return std::nullopt;
  const std::vector<EndpointId> heirs = heirs_in(channel);
  const LinkId id = links_.create({.channel = channel,
                                   .receiver = heirs.empty() ? nobody : heirs[next_heir_++ % heirs.size()],
                                   .writer = writer,
                                   .capacity = capacity});
  drained_.erase(channel);
  changed_.insert(channel);
  flush();
  return id;
}

void Channels::forget(ClientId client) {
  for (const auto& [id, link] : store_.links) {
    if (link.writer != client) continue;
    store_.links.edit(id).writer = nobody;
    changed_.insert(link.channel);
  }
}

bool Channels::settle() {
  flush();
  for (const auto& [id, link] : store_.links) {
    if (!link.retired || link.sender == nobody || !Links::withdraw(context_.control.link_ends(id).sender))
      continue;
    LinkRecord& ended = store_.links.edit(id);
    ended.sender = ended.writer = nobody;
    changed_.insert(link.channel);
  }
  flush();
  proto::fence();  // pairs with a receiver's after it takes: it sees that the link is closing, or we see its
                   // tail
  std::size_t allowance = 512;  // each removal frees a journal, by a system call
  update_streams(remove_finished_links(allowance));
  flush();
  return allowance != 0;
}

std::vector<EndpointId> Channels::members(ChannelId channel, Role role) const {
  std::vector<EndpointId> ids;
  for (const auto& [id, endpoint] : store_.endpoints) {
    if (endpoint.channel == channel && endpoint.role == role) ids.push_back(id);
  }
  return ids;
}

/// The receivers that live. Failing those, the dead one that parts last, so that a link is passed on just
/// twice.
std::vector<EndpointId> Channels::heirs_in(ChannelId channel) const {
  std::vector<EndpointId> heirs = members(channel, Role::receiver);
  if (heirs.empty()) return heirs;
  const EndpointId last = heirs.back();
  std::erase_if(heirs, [&](EndpointId id) { return context_.dead.contains(store_.endpoints.at(id).client); });
  return heirs.empty() ? std::vector{last} : heirs;
}

proto::Opened Channels::describe(EndpointId id) const {
  const EndpointRecord& endpoint = store_.endpoints.at(id);
  proto::Opened opened{.endpoint = id, .endpoint_serial = endpoint.serial, .channel = endpoint.channel};
  if (const ChannelRecord* channel = store_.channels.find(endpoint.channel)) {
    opened.link = channel->link;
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
  for (proto::Word32* word : {&slot.parting, &slot.activity, &slot.answer.count}) word->store(0, relaxed);
  for (proto::Word64* word : {&slot.link_sleeper, &slot.memory_sleeper, &slot.want, &slot.shortage.want,
                              &slot.messages, &slot.bytes}) {
    word->store(0, relaxed);
  }
  return id;
}

void Channels::connect(EndpointId id, const std::vector<EndpointId>& peers) {
  const EndpointRecord& endpoint = store_.endpoints.at(id);
  const auto link = [&](EndpointId sender, EndpointId receiver) {
    links_.create({.channel = endpoint.channel,
                   .sender = sender,
                   .receiver = receiver,
                   .writer = store_.endpoints.at(sender).client,
                   .capacity = store_.channels.at(endpoint.channel).capacity});
  };
  if (endpoint.role == Role::sender) {
    ChannelRecord& channel = store_.channels.edit(endpoint.channel);
    if (drained_.erase(endpoint.channel) != 0) channel.lost_before_stream = channel.lost_receivers;
    for (const EndpointId receiver : peers) link(id, receiver);
    if (peers.empty()) link(id, nobody);
  } else if (members(endpoint.channel, Role::receiver).size() > 1) {
    for (const EndpointId sender : peers) link(sender, id);
  } else {
    for (const auto& [link_id, waiting] : store_.links) {
      if (waiting.channel == endpoint.channel) store_.links.edit(link_id).receiver = id;
    }
  }
}

void Channels::hand_over(EndpointId receiver, ChannelId channel) {
  const std::vector<EndpointId> heirs = heirs_in(channel);
  for (const auto& [id, link] : store_.links) {
    if (link.receiver != receiver) continue;
    links_.skip_claimed(id);
    LinkRecord& inherited = store_.links.edit(id);
    inherited.receiver = heirs.empty() ? nobody : heirs[next_heir_++ % heirs.size()];
    inherited.retired = link.retired || !heirs.empty();
  }
}

/// A new receiver must not report an end that another has reported already.
void Channels::note_reported_ends(ChannelId channel) {
  ChannelRecord& record = store_.channels.edit(channel);
  const auto unreported = [&](std::uint64_t word) {
    return record.ended_senders - proto::Stream::unpack(word).ended;
  };
  for (const EndpointId id : members(channel, Role::receiver)) {
    const std::uint64_t reported = context_.control.endpoint(id).reported.load(relaxed);
    if (unreported(reported) < unreported(record.reported)) record.reported = reported;
  }
}

/// Returns the channels where a message may still reach a receiver.
std::set<ChannelId> Channels::remove_finished_links(std::size_t& allowance) {
  std::set<ChannelId> busy;
  for (auto next = store_.links.begin(); next != store_.links.end();) {
    const auto& [id, link] = *next++;
    const bool finished = allowance != 0 && link.writer == nobody && links_.journal(id).is_drained();
    if (finished && Links::withdraw(context_.control.link_ends(id).receiver)) {
      links_.remove(id);
      --allowance;
    } else if (!finished || store_.channels.at(link.channel).redeliver.value_or(0) > 0) {
      // A receiver lets go of a link when it comes back for more. Until then it may die with the last
      // message.
      busy.insert(link.channel);
    }
  }
  return busy;
}

void Channels::update_streams(const std::set<ChannelId>& busy) {
  std::set<ChannelId> attended;
  for (const auto& [id, endpoint] : store_.endpoints) attended.insert(endpoint.channel);
  for (auto next = store_.channels.begin(); next != store_.channels.end();) {
    const auto& [id, channel] = *next++;
    if (busy.contains(id)) continue;
    const bool end_awaited =
        channel.owes_end && channel.ended_senders != proto::Stream::unpack(channel.reported).ended;
    if (attended.contains(id) || end_awaited) {
      if (drained_.insert(id).second) changed_.insert(id);
    } else {
      drained_.erase(id);
      store_.channels.erase(id);
    }
  }
}

void Channels::flush() {
  store_.commit();
  charge_.set(store_.channels.size());
  endpoint_charge_.set(std::max<std::uint64_t>(endpoint_charge_.amount(), store_.endpoints.size()));
  links_.publish_removals();
  if (changed_.empty()) return;
  const std::set<ChannelId> changed = std::exchange(changed_, {});
  for (const auto& [id, link] : store_.links) {
    if (changed.contains(link.channel)) links_.publish(id);
  }
  proto::crash_point("channel.publishing");
  std::map<ChannelId, std::uint32_t> receivers;
  for (const auto& [id, endpoint] : store_.endpoints) {
    if (endpoint.role == Role::receiver) ++receivers[endpoint.channel];
  }
  for (const auto& [id, endpoint] : store_.endpoints) {
    if (!changed.contains(endpoint.channel)) continue;
    const ChannelRecord& channel = store_.channels.at(endpoint.channel);
    proto::EndpointSlot& slot = context_.control.endpoint(id);
    slot.senders.store(channel.senders.value_or(1), relaxed);
    slot.redeliver.store(channel.redeliver.value_or(0), relaxed);
    slot.lost_in_stream.store(channel.lost_receivers - channel.lost_before_stream, relaxed);
    slot.epoch.fetch_add(1);  // pairs with the acquire in Endpoint::has_changed
    // After the epoch, so that whoever acts on these counts also sees the links behind them.
    slot.receivers.store(receivers[endpoint.channel], proto::release);
    slot.lost_receivers.store(channel.lost_receivers, proto::release);
    slot.stream.store(
        proto::Stream{channel.ended_senders, channel.lost_senders, drained_.contains(endpoint.channel)}
            .pack(),
        proto::release);
    context_.wake(id);
  }
}

}  // namespace shmbroker::core
