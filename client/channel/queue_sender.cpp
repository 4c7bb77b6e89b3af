#include "client/channel/queue_sender.hpp"

namespace shmbroker::detail {

Status QueueSender::send(std::span<Message> messages, Timeout timeout) {
  for (Message& message : messages) check_sendable(message);
  Deadline deadline(timeout);
  while (!messages.empty()) {
    if (endpoint_.client().is_interrupted()) [[unlikely]]
      return Status::interrupted;
    std::size_t sent = send_some(messages);
    if (sent == 0) [[unlikely]] {
      // Each look takes a cache line from the receiver, which a deep queue can spare for longer.
      const unsigned pauses =
          links_.empty() ? 1 : std::clamp(links_.front().writer.journal().capacity() / 4, 1U, 64U);
      const Status status = endpoint_.wait(proto::Activity::room, deadline, pauses,
                                           [&](Look) { return (sent = send_some(messages)) != 0; });
      if (status != Status::ok) return status;
    }
    messages = messages.subspan(sent);
  }
  return Status::ok;
}

Status QueueSender::wait_for_receivers(std::size_t count, Timeout timeout) {
  if (endpoint_.client().is_interrupted()) return Status::interrupted;
  Deadline deadline(timeout);
  return endpoint_.wait(proto::Activity::receivers, deadline, 8,
                        [&](Look) { return endpoint_.slot().receivers.load(proto::acquire) >= count; });
}

Status QueueSender::drain(std::size_t at_most, Timeout timeout) {
  if (endpoint_.client().is_interrupted()) return Status::interrupted;
  const auto is_drained = [&](Look) {
    if (endpoint_.has_changed() || !retired_.empty()) refresh();
    std::uint64_t queued = 0;
    for (auto* links : {&links_, &retired_}) {
      for (OutLink& link : *links) queued += link.writer.queued();
    }
    return queued <= at_most;
  };
  if (is_drained(Look::quick)) return Status::ok;
  Deadline deadline(timeout);
  return endpoint_.wait(proto::Activity::drain, deadline, 16, is_drained);
}

void QueueSender::check_sendable(Message& message) const {
  const auto& fields = MessageAccess::fields(message);
  if (fields.client == &endpoint_.client()) [[likely]]
    return;
  if (fields.client == nullptr) {
    fail(Errc::invalid_argument, endpoint_.subject(),
         "cannot send a message that was sent, reset or moved from; allocate one");
  }
  if (fields.fork_count != fork_count) throw_forked();
  if (fields.client->token() != endpoint_.client().token()) {
    fail(Errc::invalid_argument, endpoint_.subject(), "cannot send a message of the session ",
         proto::quote(fields.client->name()), "; allocate one here, and copy the bytes");
  }
}

std::size_t QueueSender::send_some(std::span<Message> messages) {
  // A retired link is looked at now and then, since nothing announces that it has drained.
  if (endpoint_.has_changed() || (!retired_.empty() && order_ % 64 == 0)) [[unlikely]]
    refresh();
  const std::size_t count = links_.size();
  const std::size_t share = count <= 1 ? messages.size() : (messages.size() + count - 1) / count;
  const std::size_t wanted = std::min(share, parcels_.size());
  for (std::size_t tried = 0; tried < count; ++tried) {
    if (++next_ >= count) next_ = 0;
    OutLink& link = links_[next_];
    const std::size_t room = std::min<std::size_t>(link.writer.room(wanted), wanted);
    if (room == 0) continue;
    publish(link, messages.first(room));
    return room;
  }
  return 0;
}

void QueueSender::publish(OutLink& link, std::span<Message> messages) {
  Client& client = endpoint_.client();
  const proto::FrameHeader header{link.end.link(), link.end.serial(), link.writer.head()};
  std::size_t count = 0;
  for (Message& message : messages) {
    auto& fields = MessageAccess::fields(message);
    parcels_[count++] = link.writer.publish(proto::Handle::unpack(fields.handle), {fields.size, 0}, order_++);
    endpoint_.count_message(fields.size);
    if (fields.client == &client) [[likely]] {
      endpoint_.keep_reference();
    } else {
      fields.client->drop(1);
    }
    fields = {};
  }
  proto::fence();  // pairs with the receiver's after it posts a notice or changes the wire
  if (endpoint_.opened().link == Link::ring ||
      !link.outlet.announce(client, link.writer.journal(), header, std::span(parcels_).first(count))) {
    link.end.wake_other(client);
  }
  prefetch_for_write(&link.writer.journal().entry(link.writer.head() + 4));
}

void QueueSender::refresh() {
  if (endpoint_.has_changed()) {
    endpoint_.note_change();
    attach_offered(endpoint_, &proto::LinkEnds::sender, [&](HeldEnd end, const proto::Journal& journal) {
      links_.push_back({std::move(end), proto::JournalWriter(journal)});
    });
    const auto closing = std::stable_partition(links_.begin(), links_.end(),
                                               [](const OutLink& link) { return !link.end.is_closing(); });
    for (OutLink& link : std::span(closing, links_.end()))
      retired_.push_back({std::move(link.end), link.writer});
    links_.erase(closing, links_.end());
  }
  const auto released = std::erase_if(retired_, [](OutLink& link) {
    if (link.writer.queued() != 0) return false;
    link.end.let_go();
    return true;
  });
  if (released != 0) endpoint_.client().ring_doorbell();
}

}  // namespace shmbroker::detail
