#include "core/links.hpp"

#include <algorithm>

#include "proto/retention.hpp"

namespace shmbroker::core {
namespace {

using proto::Grip;
using proto::LinkEnd;
using proto::relaxed;

Extent journal_of(const LinkRecord& link) { return {link.journal, proto::journal_bytes(link.capacity)}; }

void publish_end(proto::Word64& word, std::uint32_t serial, EndpointId endpoint, bool closing) {
  // Its endpoint changes the word twice at most: to attach and to release.
  for (int attempt = 0; attempt < 3; ++attempt) {
    std::uint64_t seen = word.load();
    LinkEnd end = LinkEnd::unpack(seen);
    if (end.serial != serial || end.endpoint != endpoint) {
      end = {serial, endpoint, endpoint == nobody ? Grip::none : Grip::offered};
    }
    end.closing = closing;
    if (end.pack() == seen || word.compare_exchange_strong(seen, end.pack())) return;
  }
  throw Corruption("the end of a link keeps changing");
}

}  // namespace

Links::Links(Context& context, Sweeper& sweeper)
    : context_(context), sweeper_(sweeper), charge_(context.accounts, context.uid(), Resource::bytes, 0) {
  for (const auto& [id, link] : context.store.links) {
    free_journals_.remove(journal_of(link));
    if (link.lossy) lossy_.insert(id);
  }
  for (LinkId id = 0; id < context.store.session().link_limit; ++id) {
    if (context.store.links.find(id) == nullptr) removed_.push_back(id);
  }
}

bool Links::has_room(std::size_t count, std::uint32_t capacity) const {
  std::uint64_t journals = free_journals_.largest() / proto::journal_bytes(capacity);
  if (journals < count) {
    journals = 0;
    for (const Extent hole : free_journals_.extents()) journals += hole.size / proto::journal_bytes(capacity);
  }
  return count <= journals && context_.store.links.size() + count <= proto::max_links;
}

LinkId Links::create(LinkRecord link) {
  Store& store = context_.store;
  const LinkId id = store.links.vacancy();
  const auto offset = free_journals_.best_fit(proto::journal_bytes(link.capacity));
  if (!offset) throw std::logic_error("a link was created without room");
  link.serial = store.take_serial();
  link.journal = *offset;
  free_journals_.remove(journal_of(link));
  context_.host.discard(Memory::control, {proto::journals_at + link.journal, journal_of(link).size});

  proto::LinkSlot& slot = context_.control.link(id);
  slot.journal.store(link.journal, relaxed);
  slot.capacity.store(link.capacity, relaxed);
  slot.sender_serial.store(link.sender == nobody ? 0 : store.endpoints.at(link.sender).serial, relaxed);
  slot.wire.store(0, relaxed);
  slot.lossy.store(link.lossy ? 1 : 0, relaxed);
  slot.open.store(0, relaxed);
  slot.queue_of.store(0, relaxed);
  slot.era.store(link.era, relaxed);
  slot.keeps.store(0, relaxed);
  slot.start.store(proto::Start{link.serial}.pack(), relaxed);
  slot.every.store(link.every, relaxed);
  for (proto::Word64* count : {&slot.tail, &slot.skipped, &slot.skipped_known}) count->store(0, relaxed);

  store.links.edit(id) = link;
  if (link.lossy) lossy_.insert(id);
  std::uint32_t& limit = store.edit_session().link_limit;
  limit = std::max(limit, id + 1);
  return id;
}

void Links::remove(LinkId id) {
  context_.store.channels.edit(context_.store.links.at(id).channel).tally += tally(id);
  const Extent journal = journal_of(context_.store.links.at(id));
  spent_journals_.push_back(journal);
  free_journals_.add(journal);
  context_.store.links.erase(id);
  lossy_.erase(id);
  removed_.push_back(id);
}

proto::Journal Links::journal(LinkId id) const {
  const LinkRecord& link = context_.store.links.at(id);
  return {context_.control, id, link.journal, link.capacity};
}

void Links::skip_claimed(LinkId id) const {
  proto::JournalReader reader(journal(id));
  for (std::uint32_t left = reader.journal().capacity(); left > 0; --left) {
    if (!reader.has_next() || reader.journal().is_waiting(proto::Handle::unpack(reader.peek().handle))) break;
    reader.skip();
  }
  reader.acknowledge();
}

std::uint64_t Links::count_queued(LinkId id) const {
  const proto::Journal queue = journal(id);
  return queue.count_from(queue.slot().tail.load(proto::acquire));
}

proto::Tally Links::tally(LinkId id) const {
  const LinkRecord& link = context_.store.links.at(id);
  if (!link.is_main()) return {};
  const proto::Journal queue = journal(id);
  if (link.lossy) {
    std::uint64_t waiting = 0;
    for (std::uint32_t place = 0; place < std::bit_ceil(link.capacity); ++place)
      waiting += queue.waiting_at(place) ? 1U : 0U;
    const std::uint64_t head = queue.find_head();
    return {.addressed = head, .discarded = head - waiting};
  }
  const std::uint64_t tail = queue.slot().tail.load(proto::acquire);
  const std::uint64_t read = link.deserted.value_or(tail);
  return {link.redelivers ? 0 : tail + queue.count_from(tail), read, tail - read};
}

bool Links::discard_queue(LinkId id, std::size_t& allowance) const {
  proto::JournalReader reader(journal(id));
  const proto::Journal& queue = reader.journal();
  if (lossy_.contains(id)) {
    for (std::uint32_t place = 0; place < std::bit_ceil(queue.capacity()); ++place) {
      if (const auto handle = queue.waiting_at(place)) evict(queue, *handle);
    }
    return true;
  }
  for (; allowance != 0 && reader.has_next(); --allowance, reader.skip()) {
    if (const auto handle = queue.waiting_at(reader.next())) evict(queue, *handle);
  }
  reader.acknowledge();
  return !reader.has_next();
}

bool Links::shed(std::uint32_t most, const std::function<bool(TicketId)>& is_needed) const {
  bool any = false;
  for (const LinkId id : lossy_) {
    const proto::Journal queue = journal(id);
    const std::uint32_t size = std::bit_ceil(queue.capacity());
    const std::uint64_t head = queue.find_head();
    for (std::uint32_t step = 0, left = most; step < size && left > 0; ++step) {
      const auto handle = queue.waiting_at(head + step);
      if (!handle || !is_needed(handle->ticket)) continue;
      evict(queue, *handle);
      any = true;
      --left;
    }
  }
  return any;
}

std::vector<LinkId> Links::trim_keepers(ChannelId channel, std::size_t count) const {
  const std::vector<LinkId> keepers = context_.store.links.with(By::keeper_of, channel);
  std::vector<proto::Retained> messages;
  for (const LinkId id : keepers) {
    const proto::Journal keeper = journal(id);
    const std::uint64_t head = keeper.find_head();
    for (std::uint64_t back = 1; back <= std::min<std::uint64_t>(head, keeper.capacity()); ++back) {
      if (const auto message = proto::retained_at(keeper, head - back)) messages.push_back(*message);
    }
  }
  std::ranges::sort(messages, std::greater(), &proto::Retained::order);
  std::set<LinkId> empty(keepers.begin(), keepers.end());
  // The oldest first, so that a receiver that comes meanwhile finds no gap.
  for (; messages.size() > count; messages.pop_back()) evict(messages.back().keeper, messages.back().handle);
  for (const proto::Retained& message : messages) empty.erase(message.keeper.link());
  return {empty.begin(), empty.end()};
}

void Links::evict(const proto::Journal& journal, proto::Handle handle) const {
  if (journal.evict(handle, nobody)) sweeper_.hold(handle.ticket);
}

bool Links::withdraw(proto::Word64& end) {
  std::uint64_t seen = end.load();
  LinkEnd released = LinkEnd::unpack(seen);
  if (released.grip != Grip::offered) return released.grip != Grip::attached;
  released.grip = Grip::released;
  return end.compare_exchange_strong(seen, released.pack());
}

void Links::publish(LinkId id) const {
  const LinkRecord& link = context_.store.links.at(id);
  context_.control.link(id).era.store(link.era);
  const bool is_open = link.receiver != nobody && context_.store.endpoints.at(link.receiver).balances;
  context_.control.link(id).open.store(is_open ? proto::OpenLink{link.channel, link.serial}.pack() : 0);
  context_.control.link(id).queue_of.store(link.is_main() && !link.lossy && !link.deserted ? link.channel
                                                                                           : 0);
  if (link.is_keeper)
    context_.control.link(id).keeps.store(proto::OpenLink{link.channel, link.serial}.pack());
  proto::LinkEnds& ends = context_.control.link_ends(id);
  publish_end(ends.receiver, link.serial, link.receiver, link.writer == nobody);
  proto::crash_point("link.publishing");
  publish_end(ends.sender, link.serial, link.sender, link.retired);
}

void Links::publish_removals() {
  // Not before the commit, since the next daemon would tally these links again.
  for (const Extent journal : std::exchange(spent_journals_, {}))
    context_.host.discard(Memory::control, {proto::journals_at + journal.offset, journal.size});
  for (const LinkId id : std::exchange(removed_, {})) {
    context_.control.link(id).keeps.store(0);
    context_.control.link(id).queue_of.store(0);
    context_.control.link_ends(id).sender.store(0);
    context_.control.link_ends(id).receiver.store(0);
  }
  context_.control.header().link_limit.store(context_.store.session().link_limit);
  context_.control.header().lossy_links.store(static_cast<std::uint32_t>(lossy_.size()), relaxed);
  charge_.set(proto::journals_size - free_journals_.total());
}

}  // namespace shmbroker::core
