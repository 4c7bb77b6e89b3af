// The part of Channels that carries marks.
//
// No mark is in a journal. A sender's mark ends its links, and it gets new ones, so each link has the
// messages of one era. A receiver that asks for marks reads no link of a later era than its own. It is told
// of the next mark once every sender has set it, and no message from before it can reach that receiver any
// more.
#include <span>

#include "core/channels.hpp"

namespace shmbroker::core {

using proto::Role;

/// How many marks a channel remembers behind its slowest receiver, to know a repetition.
constexpr std::uint64_t remembered_marks = 16;

void Channels::look_for_marks(const std::set<EndpointId>& endpoints) {
  for (const EndpointId id : endpoints) {
    const EndpointRecord* endpoint = store_.endpoints.find(id);
    if (endpoint == nullptr) continue;
    const proto::EndpointSlot& slot = context_.control.endpoint(id);
    if (endpoint->role == Role::sender && slot.marks_asked.load() != endpoint->marks_taken)
      marking_.insert(id);
    if (endpoint->wants_marks && slot.era.load() > endpoint->era)
      unsettled_channels_.insert(endpoint->channel);
  }
}

/// Whether as many senders as the option says have come, since the last stream ended.
bool Channels::has_enough_senders(ChannelId channel) const {
  const ChannelRecord& record = store_.channels.at(channel);
  const std::uint32_t ended = record.ended_senders - proto::Stream::unpack(record.stream_start).ended;
  return ended + store_.endpoints.count(By::sends_on, channel) >= record.senders.value_or(1);
}

std::uint64_t Channels::first_era_for(const EndpointRecord& endpoint) const {
  const ChannelRecord& channel = store_.channels.at(endpoint.channel);
  if (endpoint.role == Role::sender)
    return has_enough_senders(endpoint.channel) ? channel.eras.latest() : channel.eras.complete;
  return has_own_copies(endpoint, channel) ? channel.eras.complete : channel.eras.passed;
}

bool Channels::take_mark(EndpointId id, bool is_parting) {
  const EndpointRecord& sender = store_.endpoints.at(id);
  const proto::EndpointSlot& slot = context_.control.endpoint(id);
  const std::uint32_t asked = slot.marks_asked.load(proto::acquire);  // pairs with OutLinks::ask_for_mark
  if (asked == sender.marks_taken) return true;
  const std::uint64_t number = slot.asked_mark.load(proto::relaxed);
  const ChannelRecord& channel = store_.channels.at(sender.channel);
  if (channel.eras.marks.size() > proto::max_marks + proto::max_endpoints + remembered_marks)
    throw Corruption("a sender has set too many marks");

  // The marks that others have set, and this sender has not. A new one goes among them by its number.
  const auto ahead = std::span(channel.eras.marks).subspan(sender.era - channel.eras.first);
  const bool is_new = std::ranges::count(ahead, number) == 0;
  const auto place = std::ranges::find_if(
      ahead, [&](std::uint64_t other) { return is_new ? other > number : other == number; });
  const std::uint64_t era = sender.era + 1 + static_cast<std::uint64_t>(place - ahead.begin());
  const bool moves = !is_new || !is_repetition(id, number);
  if (moves && !is_parting) {
    const Wiring wiring = wiring_of(sender, channel);
    // Past the quota, it waits for the journals of its earlier eras.
    const bool must_wait = context_.obstacle_to(wiring.links * proto::journal_bytes(wiring.capacity), true) !=
                               proto::Obstacle::none &&
                           sender.era > oldest_era_in_use(sender.channel);
    if (must_wait || !links_.has_room(wiring.links, wiring.capacity)) return false;
  }
  EndpointRecord& changed = store_.endpoints.edit(id);
  changed.marks_taken = asked;
  unpublished_endpoints_.insert(id);
  if (!moves) {
    context_.log(
        Severity::info,
        proto::text("a new sender on channel ", proto::quote(channel.name), " has repeated mark ", number,
                    ", which does nothing; if that was another run, give each run a new number"),
        store_.clients.at(sender.client).pid);
    return true;
  }

  if (is_new) insert_mark(sender.channel, era, number);
  changed.era = era;
  changed.has_marked = true;
  unsettled_channels_.insert(sender.channel);
  if (is_parting) return true;
  for (const LinkId link : store_.links.with(By::sender, id)) {
    if (store_.links.at(link).is_keeper || store_.links.at(link).writer == nobody) continue;
    LinkRecord& ended = edit_link(link);
    ended.retired = true;
    ended.writer = nobody;
  }
  connect_sender(id);
  return true;
}

/// It leads into `era`. Senders that have skipped it are further on, so their eras count one higher. No
/// receiver has got so far.
void Channels::insert_mark(ChannelId channel, std::uint64_t era, std::uint64_t number) {
  Eras& eras = store_.channels.edit(channel).eras;
  eras.marks.insert(eras.marks.begin() + static_cast<std::ptrdiff_t>(era - 1 - eras.first), number);
  if (era == eras.latest()) return;
  for (const EndpointId sender : members(channel, Role::sender)) {
    if (store_.endpoints.at(sender).era >= era) ++store_.endpoints.edit(sender).era;
  }
  for (const By kind : {By::channel, By::side_of}) {
    for (const LinkId link : store_.links.with(kind, channel)) {
      if (store_.links.at(link).era >= era) ++edit_link(link).era;
    }
  }
}

/// A stage that has just started may pass on a mark that its own sender has started behind.
bool Channels::is_repetition(EndpointId id, std::uint64_t number) const {
  const EndpointRecord& sender = store_.endpoints.at(id);
  const bool is_stream_of_its_own =
      context_.traffic_of(id).messages != 0 && store_.endpoints.count(By::sends_on, sender.channel) == 1;
  const Eras& eras = store_.channels.at(sender.channel).eras;
  const auto recent = std::span(eras.marks).subspan(std::max(eras.ended, eras.first) - eras.first);
  return !sender.has_marked && !is_stream_of_its_own && std::ranges::count(recent, number) != 0;
}

void Channels::note_complete(ChannelId channel) {
  const Eras& eras = store_.channels.at(channel).eras;
  if (eras.complete == eras.latest() || !has_enough_senders(channel)) return;
  std::uint64_t reached = eras.latest();
  for (const EndpointId sender : members(channel, Role::sender))
    reached = std::min(reached, store_.endpoints.at(sender).era);
  if (reached <= eras.complete) return;
  store_.channels.edit(channel).eras.complete = reached;
  unpublished_roles_.emplace(channel, Role::receiver);
}

/// Moves the receivers on that are done with their mark.
void Channels::note_progress(ChannelId channel) {
  const ChannelRecord& record = store_.channels.at(channel);
  if (record.eras.latest() == 0) return;
  for (const EndpointId id : readers(channel)) {
    const EndpointRecord& receiver = store_.endpoints.at(id);
    if (receiver.due_era == receiver.era || context_.control.endpoint(id).era.load() != receiver.due_era)
      continue;
    store_.endpoints.edit(id).era = receiver.due_era;
    unsettled_channels_.insert(channel);
    unpublished_roles_.emplace(channel, Role::sender);  // they may have waited to mark
    if (has_own_copies(receiver, record) || receiver.era <= record.eras.passed) continue;
    Eras& eras = store_.channels.edit(channel).eras;
    eras.passed = receiver.era;
    if (eras.ripe < eras.passed) holdings_.forget(channel);
    eras.ripe = std::max(eras.ripe, eras.passed);
  }
}

void Channels::settle_marks(ChannelId id) {
  const ChannelRecord& channel = store_.channels.at(id);
  const Eras& eras = channel.eras;
  if (eras.latest() == 0) return;
  note_complete(id);
  note_progress(id);
  ripen(id);
  bool is_awaited = !has_members(id, Role::receiver);  // by one that is yet to come
  for (const EndpointId reader : readers(id)) {
    const EndpointRecord& receiver = store_.endpoints.at(reader);
    if (!receiver.wants_marks) continue;
    is_awaited = is_awaited || !receiver.is_side_tap();
    if (has_own_copies(receiver, channel)
            ? receiver.era < eras.complete && !has_links_up_to(By::receiver, reader, receiver.era)
            : receiver.era < eras.ripe)
      make_due(reader);
  }
  if (eras.passed < eras.ripe && (!is_awaited || channel.pattern == Pattern::broadcast)) {
    store_.channels.edit(id).eras.passed = eras.ripe;
    unpublished_roles_.emplace(id, Role::sender);
  }
  if (const std::uint64_t oldest = oldest_era_in_use(id); oldest > eras.first + remembered_marks) {
    Eras& trimmed = store_.channels.edit(id).eras;
    trimmed.marks.erase(
        trimmed.marks.begin(),
        trimmed.marks.begin() + static_cast<std::ptrdiff_t>(oldest - remembered_marks - eras.first));
    trimmed.first = oldest - remembered_marks;
  }
}

/// On a queue, what waits for one receiver may go to another, and so may what it owes. So a mark waits for
/// all of them. The rules for those who hold messages are those of the end of a stream.
void Channels::ripen(ChannelId id) {
  const ChannelRecord& channel = store_.channels.at(id);
  const Eras& eras = channel.eras;
  const bool is_queue = channel.pattern != Pattern::broadcast;
  while (eras.ripe < eras.complete && !(is_queue && has_links_up_to(By::channel, id, eras.ripe))) {
    std::vector<EndpointId> waiting = members(id, Role::receiver);
    std::set<ClientId> unconcerned;  // they hold messages of any era
    std::erase_if(waiting, [&](EndpointId one) {
      const EndpointRecord& receiver = store_.endpoints.at(one);
      if (!receiver.wants_marks) unconcerned.insert(receiver.client);
      return !receiver.wants_marks;
    });
    if (channel.redeliver.value_or(0) != 0 && !waiting.empty()) {
      std::optional<Holdings::Finding> finding = holdings_.of(id);
      if (finding)
        std::erase_if(finding->holders, [&](ClientId client) { return unconcerned.contains(client); });
      if (!finding || !finding->holders.empty()) {
        for (const EndpointId one : waiting) {
          if (finding && store_.endpoints.at(one).era == eras.ripe && is_at_end(one, &*finding))
            make_due(one);
        }
        unsettled_channels_.insert(id);  // for the next finding
        return;
      }
      holdings_.forget(id);
    }
    ++store_.channels.edit(id).eras.ripe;
  }
}

/// A lossy receiver that has fallen far behind misses the marks that are forgotten.
void Channels::make_due(EndpointId receiver) {
  const EndpointRecord& known = store_.endpoints.at(receiver);
  if (known.due_era != known.era) return;
  const Eras& eras = store_.channels.at(known.channel).eras;
  EndpointRecord& record = store_.endpoints.edit(receiver);
  record.due_era = std::max(record.era, eras.first) + 1;
  record.due_mark = eras.mark_before(record.due_era).value_or(0);
  unpublished_endpoints_.insert(receiver);
}

/// Of those from which a message may still come.
bool Channels::has_links_up_to(By by, std::uint32_t value, std::uint64_t era) const {
  return std::ranges::any_of(store_.links.with(by, value), [&](LinkId id) {
    return store_.links.at(id).era <= era && !spent_.contains(id);
  });
}

std::uint64_t Channels::oldest_era_in_use(ChannelId channel) const {
  std::uint64_t oldest = store_.channels.at(channel).eras.passed;
  if (oldest == 0) return oldest;
  for (const EndpointId id : readers(channel)) {
    const EndpointRecord& receiver = store_.endpoints.at(id);
    if (receiver.wants_marks && !receiver.is_lossy()) oldest = std::min(oldest, receiver.era);
  }
  return oldest;
}

}  // namespace shmbroker::core
