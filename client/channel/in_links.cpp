#include "client/channel/in_links.hpp"

#include <map>

namespace shmbroker::detail {
namespace {

/// A receiver that spins looks at the links of its rivals only now and then, since that slows them down.
constexpr std::size_t looks_per_visit = 256;

}  // namespace

InLinks::InLinks(Endpoint& endpoint, Delivery& delivery, Framing framing, std::uint64_t era)
    : endpoint_(endpoint), delivery_(delivery), era_(era), visitor_(endpoint) {
  // Frames for a frozen lossy receiver would pile up in the sender, so it always reads the journal.
  if (endpoint.opened().link != Link::zeromq || endpoint.opened().lossy || endpoint.is_in_order()) return;
  awaits_frames_ = framing == Framing::every_handle;
  inlet_.emplace(endpoint, awaits_frames_ ? proto::Wiring::accepted : proto::Wiring::on_demand);
  if (awaits_frames_) endpoint.yield_to_zeromq();
}

std::size_t InLinks::collect(std::span<Message> messages, Look look) {
  refresh_if_due();
  if (endpoint_.is_in_order()) [[unlikely]]
    return collect_in_order(messages);
  if (redeliveries_ != 0) [[unlikely]] {
    if (const std::size_t count = collect_redelivered(messages)) return count;
  }
  if (inlet_ && awaits_frames_) return collect_awaited(*inlet_, messages, look);

  const bool will_sleep = look == Look::before_sleep;
  const bool is_at_sleep = std::exchange(may_have_slept_, will_sleep) || will_sleep;
  std::size_t count = inlet_ && is_at_sleep ? collect_from_frames(*inlet_, messages) : 0;
  count += collect_from_journals(messages.subspan(count), true);
  if (count == 0 && (is_at_sleep || look != Look::quick || visitor_.visited() != nullptr ||
                     ++empty_looks_ % looks_per_visit == 0))
    count = collect_from_rivals(messages);
  if (count == 0 && inlet_) inlet_->connect_links(look);
  return count;
}

std::size_t InLinks::collect_in_order(std::span<Message> messages) {
  std::size_t count = 0;
  std::optional<Front> eldest = find_eldest();
  while (eldest && count < messages.size()) {
    // A link that was empty may have got an older one since. All that are older show by the second look.
    if (links_.size() > 1 || endpoint_.slot().rivals.load(proto::relaxed) != 0 || endpoint_.has_changed()) {
      refresh_if_due();
      if (const auto again = find_eldest(); std::exchange(eldest, again) != again) continue;
    }
    if (take(*eldest, messages[count]) && ++count == messages.size()) break;
    eldest = find_eldest();
  }
  if (count != 0) return count;
  visitor_.leave();
  // Rivals may have read one of its links to the end.
  if (std::ranges::any_of(links_, [](const InLink& link) { return link.closing; })) refresh();
  return 0;
}

std::optional<Front> InLinks::find_eldest() {
  std::optional<Front> eldest;
  for (const InLink& link : links_) consider_front(link.reader.journal(), eldest);
  visitor_.consider_fronts(eldest);
  return eldest;
}

/// False if a rival was quicker.
bool InLinks::take(const Front& front, Message& message) {
  const auto own = std::ranges::find(links_, front.link, [](const InLink& one) { return one.end.link(); });
  InLink* const link = own != links_.end() ? &*own : visitor_.visit(front.link);
  if (link == nullptr) return false;
  link->reader = proto::JournalReader(link->reader.journal(), true);
  const bool is_taken = link->reader.next() == front.sequence && link->reader.has_next() &&
                        delivery_.deliver(*link, link->reader.peek(), message);
  acknowledge(*link);
  return is_taken;
}

std::size_t InLinks::collect_from_rivals(std::span<Message> messages) {
  while (InLink* link = visitor_.visit_next()) {
    const std::size_t count = link->reader.has_next() ? delivery_.deliver_journal(*link, messages) : 0;
    acknowledge(*link);
    if (count != 0) return count;
  }
  return 0;
}

std::size_t InLinks::collect_awaited(Inlet& inlet, std::span<Message> messages, Look look) {
  inlet.connect_links(look);
  const bool thorough = look == Look::thorough;
  if (unannounced_ == 0 && !thorough) [[likely]]
    return collect_from_frames(inlet, messages);
  // Frames and journals take turns, so that neither can starve the other. Idle journals get fewer turns, the
  // more of them there are.
  std::size_t count = 0;
  if (frames_first_ == 0) {
    count = collect_from_journals(messages, false);
    frames_first_ = count != 0 ? 1 : links_.size();
  } else {
    --frames_first_;
  }
  if (count == 0) count = collect_from_frames(inlet, messages);
  return count != 0 ? count : collect_from_journals(messages, thorough);
}

/// They are older than all that is queued, so they go first.
std::size_t InLinks::collect_redelivered(std::span<Message> messages) {
  std::size_t count = 0;
  while (count < messages.size()) {
    const auto link = std::ranges::find_if(
        links_, [](const InLink& one) { return one.is_redelivery() && one.reader.has_next(); });
    if (link == links_.end()) break;
    InLink& source = eldest_sibling(*link);
    if (delivery_.deliver(source, source.reader.peek(), messages[count])) ++count;
    acknowledge(source);
  }
  return count;
}

std::size_t InLinks::collect_from_journals(std::span<Message> messages, bool announced_too) {
  std::size_t count = 0;
  // `idle` counts the links in a row that had nothing.
  for (std::size_t idle = 0; count < messages.size() && !links_.empty();) {
    InLink& link = current();
    rotation_.prolong_run(links_.size());
    if (!rotation_.is_run_over() && (announced_too || !link.announced) && link.reader.has_next()) {
      InLink& source = link.has_siblings ? eldest_sibling(link) : link;
      const std::size_t most = link.has_siblings ? 1 : messages.size() - count;
      const std::size_t got = delivery_.deliver_journal(source, messages.subspan(count, most));
      acknowledge(source);
      count += got;
      rotation_.count(std::max<std::size_t>(got, 1));
      idle = 0;
    } else {
      if (!rotation_.is_run_over() && ++idle == links_.size()) break;
      rotation_.move_on(links_.size());
    }
  }
  return count;
}

std::size_t InLinks::collect_from_frames(Inlet& inlet, std::span<Message> messages) {
  std::size_t count = 0;
  std::size_t framed = 0;
  while (count < messages.size() && inlet.fill()) {
    const proto::FrameHeader& header = inlet.header();
    const auto link =
        std::ranges::lower_bound(links_, header.link, {}, [](const InLink& l) { return l.end.link(); });
    if (link == links_.end() || link->end.serial() != header.link_serial || link->has_siblings ||
        link->closing) {
      inlet.pop();  // the link is gone, or is read from its journal
      continue;
    }
    if (awaits_frames_ && !std::exchange(link->announced, true)) --unannounced_;
    const std::uint64_t before = link->reader.next();
    while (count < messages.size() && !inlet.is_frame_done()) {
      if (header.sequence > link->reader.next() && link->reader.has_next()) {
        // Sent before the connection was up, or to an earlier receiver.
        if (delivery_.deliver(*link, link->reader.peek(), messages[count])) ++count;
        continue;
      }
      if (header.sequence == link->reader.next() &&
          delivery_.deliver(*link, inlet.parcel(), messages[count])) {
        ++count;
        ++framed;
      }
      inlet.pop();
    }
    if (link->reader.next() != before) acknowledge(*link);
  }
  if (framed != 0) endpoint_.client().counter(Counter::zeromq_handles).fetch_add(framed, proto::relaxed);
  return count;
}

/// Of one sender's links, the one whose next message was sent first. That restores the order of a stream that
/// was spread over receivers which have left. The sender publishes in order, so once an entry shows, every
/// earlier one does.
InLink& InLinks::eldest_sibling(InLink& link) {
  const proto::Control control = endpoint_.client().control();
  const auto next_of = [&](const InLink& l) -> const proto::Ticket& {
    return control.ticket(proto::Handle::unpack(l.reader.peek().handle).ticket);
  };
  InLink* eldest = &link;
  for (InLink& other : links_) {
    if (other.sender == link.sender && other.reader.has_next() &&
        (other.era != eldest->era ? other.era < eldest->era
                                  : proto::was_sent_before(next_of(other), next_of(*eldest)))) {
      eldest = &other;
    }
  }
  return *eldest;
}

bool InLinks::has_entry(Look look) {
  refresh_if_due();
  if (endpoint_.is_in_order()) return find_eldest() || visitor_.has_entry();
  const auto any_journal_has_one = [&] {
    return std::ranges::any_of(links_, [](const InLink& link) { return link.reader.has_next(); });
  };
  may_have_slept_ = may_have_slept_ || look == Look::before_sleep;
  if (inlet_) inlet_->connect_links(look);
  // A frame follows its entry, so with no entry it is stale. The socket must be empty before a sleep.
  for (; look != Look::quick && inlet_ && inlet_->fill(); inlet_->pop()) {
    if (any_journal_has_one()) return true;
  }
  return any_journal_has_one() || visitor_.has_entry();
}

[[gnu::noinline]] void InLinks::note_finished(const InLink& link) {
  if (8 * ++finished_ >= links_.size()) mode_ = Mode::stale;  // a refresh goes through all links
  // Other receivers may be waiting for the end of the stream.
  endpoint_.client().report(proto::Flagged::links, link.end.link());
}

void InLinks::acknowledge_all() {
  for (InLink& link : links_) acknowledge(link);
  if (InLink* link = visitor_.visited()) acknowledge(*link);
}

/// Takes up the links that the daemon has offered, and lets go of those that have ended and are read.
void InLinks::refresh() {
  endpoint_.note_change();
  mode_ = Mode::general;
  finished_ = 0;
  delivery_.note_change();
  visitor_.note_change(era_);
  const bool may_be_lapped = endpoint_.opened().lossy || endpoint_.opened().balances;
  attach_offered(endpoint_, &proto::LinkEnds::receiver, era_,
                 [&](HeldEnd end, const proto::Journal& journal) {
                   if (inlet_ && !end.is_closing()) inlet_->add(end.link());
                   links_.push_back({std::move(end), proto::JournalReader(journal, may_be_lapped),
                                     journal.slot().sender_serial.load(proto::relaxed),
                                     journal.slot().era.load(proto::relaxed)});
                 });
  const auto released = std::erase_if(links_, [&](InLink& link) {
    link.closing = link.end.is_closing();
    if (endpoint_.is_in_order()) link.reader = proto::JournalReader(link.reader.journal(), true);
    if (link.closing && inlet_) inlet_->remove(link.end.link());
    if (!link.closing || link.reader.has_next()) return false;
    delivery_.note_skipped(link);
    link.end.let_go(endpoint_.client().control());
    return true;
  });
  if (released != 0) endpoint_.client().ring_doorbell();

  std::ranges::sort(links_, {}, [](const InLink& link) { return link.end.link(); });
  std::map<std::uint32_t, int> links_of_sender;
  for (const InLink& link : links_) ++links_of_sender[link.sender];
  unannounced_ = 0;
  for (InLink& link : links_) {
    link.has_siblings = links_of_sender[link.sender] > 1;
    link.announced = link.announced && !link.has_siblings && !link.closing;
    unannounced_ += link.announced ? 0 : 1;
  }
  redeliveries_ = static_cast<std::size_t>(std::ranges::count_if(links_, &InLink::is_redelivery));
  rotation_.fit(links_.size());
  if (!links_.empty() && redeliveries_ == 0 && !awaits_frames_ && delivery_.is_ordinary() &&
      !endpoint_.is_in_order() && std::ranges::none_of(links_, &InLink::has_siblings))
    mode_ = Mode::direct;
}

}  // namespace shmbroker::detail
