#include "client/channel/link_sender.hpp"

namespace shmbroker::detail {

[[gnu::flatten]] Status LinkSender::allocate(std::size_t size, std::size_t alignment, Timeout timeout,
                                             Message& message) {
  Deadline deadline(timeout);
  return alignment == proto::slot_alignment ? pool_.allocate(size, deadline, message)
                                            : pool_.allocate_aligned(size, alignment, deadline, message);
}

Status LinkSender::allocate_batch(std::size_t size, Timeout timeout, std::span<Message> messages) {
  Deadline deadline(timeout);
  return pool_.allocate_batch(size, deadline, messages);
}

[[gnu::flatten]] Status LinkSender::send_one(Message& message, Timeout timeout) {
  Client& client = endpoint_.client();
  if (sole_link_ == nullptr || sole_link_->writer.known_room() == 0 ||
      MessageAccess::fields(message).client != &client || endpoint_.has_changed() || client.is_interrupted())
      [[unlikely]]
    return send({&message, 1}, timeout);
  parcels_[0] = publish(*sole_link_, message);
  announce(*sole_link_, 1);
  return Status::ok;
}

[[gnu::noinline]] Status LinkSender::send(std::span<Message> messages, Timeout timeout) {
  Deadline deadline(timeout);
  const auto is_own = [&](const Message& message) {
    return MessageAccess::fields(message).client == &endpoint_.client();
  };
  if (std::ranges::all_of(messages, is_own)) [[likely]]
    return send_own(messages, deadline);
  for (const Message& message : messages) MessageAccess::check_usable(message, subject(), "send");
  // One by one, since the copies of a whole batch may not fit.
  for (Message& message : messages) {
    Status status = pool_.adopt(message, deadline);
    if (status == Status::ok) status = send_own({&message, 1}, deadline);
    if (status != Status::ok) return status;
  }
  return Status::ok;
}

Result<Message> LinkSender::request(Message& /*message*/, Timeout /*timeout*/) {
  throw_no_replies(subject(), pattern());
}

Status LinkSender::send_own(std::span<Message> messages, Deadline& deadline) {
  while (!messages.empty()) {
    if (endpoint_.client().is_interrupted()) [[unlikely]]
      return Status::interrupted;
    std::size_t sent = send_some(
        messages, endpoint_.opened().link == Link::ring && endpoint_.spins() && !deadline.is_immediate());
    if (sent == 0) [[unlikely]] {
      const Status status =
          wait_for_room(deadline, [&](Look) { return (sent = send_some(messages, false)) != 0; });
      if (status != Status::ok) return status;
    }
    messages = messages.subspan(sent);
  }
  return Status::ok;
}

bool LinkSender::is_ready(Look /*look*/) {
  refresh_if_due();
  return std::ranges::any_of(links_, [](OutLink& link) { return link.writer.room(1) != 0; });
}

Status LinkSender::wait_for_receivers(std::size_t count, Timeout timeout) {
  if (endpoint_.client().is_interrupted()) return Status::interrupted;
  Deadline deadline(timeout);
  return endpoint_.wait(proto::Activity::receivers, deadline, 8,
                        [&](Look) { return endpoint_.slot().receivers.load(proto::acquire) >= count; });
}

Status LinkSender::drain(std::size_t at_most, Timeout timeout) {
  if (endpoint_.client().is_interrupted()) return Status::interrupted;
  const auto is_drained = [&](Look) {
    if (endpoint_.has_changed() || !retired_.empty()) refresh();
    std::uint64_t queued = 0;
    for (auto* links : {&links_, &retired_}) {
      for (OutLink& link : *links) queued += link.lossy ? 0 : link.writer.queued();
    }
    return queued <= at_most;
  };
  if (is_drained(Look::quick)) return Status::ok;
  Deadline deadline(timeout);
  return endpoint_.wait(proto::Activity::drain, deadline, 16, is_drained);
}

/// Each look at the tail stalls the receiver. A sender that keeps a queue full would look for every few
/// messages, so with `spares_receiver` it takes a crowded link for full once.
std::size_t LinkSender::send_some(std::span<Message> messages, bool spares_receiver) {
  refresh_if_due();
  const std::size_t count = links_.size();
  const std::size_t share = count <= 1 ? messages.size() : (messages.size() + count - 1) / count;
  const std::size_t wanted = std::min(share, parcels_.size());
  for (std::size_t tried = 0; tried < count; ++tried) {
    if (++next_ >= count) next_ = 0;
    OutLink& link = links_[next_];
    if (link.writer.known_room() < wanted) {
      if (std::exchange(link.is_crowded, false) && spares_receiver && count == 1) continue;
      link.is_crowded = link.writer.room(wanted) < link.writer.journal().capacity() / 8;
    }
    const std::size_t room = std::min<std::size_t>(link.writer.known_room(), wanted);
    if (room == 0) continue;
    publish_run(link, messages.first(room));
    announce(link, room);
    return room;
  }
  return 0;
}

/// As publish() for each, with the writer in registers and the counts made once.
void LinkSender::publish_run(OutLink& link, std::span<Message> messages) {
  const Client* client = &endpoint_.client();
  proto::JournalWriter writer = link.writer;
  std::uint32_t order = order_;
  std::uint64_t bytes = 0;
  std::size_t count = 0;
  for (; count < messages.size() && MessageAccess::fields(messages[count]).client == client; ++count) {
    Message& message = messages[count];
    const proto::Extras extras = MessageAccess::extras(message);
    parcels_[count] = writer.publish(MessageAccess::handle(message), extras, order++);
    MessageAccess::fields(message) = {};
    bytes += extras.size;
    prefetch_entry(writer);
  }
  link.writer = writer;
  order_ = order;
  endpoint_.count_messages(count, bytes);
  endpoint_.keep_references(count);
  for (; count < messages.size(); ++count) parcels_[count] = publish(link, messages[count]);
}

[[gnu::noinline]] bool LinkSender::announce_by_frame(OutLink& link, std::size_t count) {
  const proto::FrameHeader header{link.end.link(), link.end.serial(), link.writer.head() - count};
  return link.outlet.announce(endpoint_.client(), link.writer.journal(), header,
                              std::span(parcels_).first(count));
}

void LinkSender::refresh() {
  sole_link_ = nullptr;
  if (endpoint_.has_changed()) {
    endpoint_.note_change();
    attach_offered(endpoint_, &proto::LinkEnds::sender, [&](HeldEnd end, const proto::Journal& journal) {
      links_.push_back(
          {std::move(end), proto::JournalWriter(journal), journal.slot().lossy.load(proto::relaxed) != 0});
    });
    const auto closing = std::stable_partition(links_.begin(), links_.end(),
                                               [](const OutLink& link) { return !link.end.is_closing(); });
    for (OutLink& link : std::span(closing, links_.end()))
      retired_.push_back({std::move(link.end), link.writer});
    links_.erase(closing, links_.end());
  }
  const auto released = std::erase_if(retired_, [&](OutLink& link) {
    if (endpoint_.opened().pattern != Pattern::broadcast && link.writer.queued() != 0) return false;
    link.end.let_go();
    return true;
  });
  if (released != 0) endpoint_.client().ring_doorbell();
  if (links_.size() == 1 && retired_.empty() && pattern() == Pattern::queue) sole_link_ = links_.data();
}

}  // namespace shmbroker::detail
