#include "client/channel/broadcast_sender.hpp"

#include "client/memory/sharing.hpp"

namespace shmbroker::detail {
namespace {

/// What one run of a batch may take, so that many receivers do not make for a great many leases.
constexpr std::size_t most_blanks = 1024;

}  // namespace

BroadcastSender::BroadcastSender(Client& client, const Opening& opening, Wait wait)
    : LinkSender(client, opening, wait) {
  pool_.on_shortage([this] { return shed(); });
}

Status BroadcastSender::send_own(std::span<Message> messages, Deadline& deadline) {
  while (!messages.empty()) {
    if (endpoint_.client().is_interrupted()) [[unlikely]]
      return Status::interrupted;
    std::size_t count = room(messages.size());
    Status status = count != 0
                        ? Status::ok
                        : wait_for_room(deadline, [&](Look) { return (count = room(messages.size())) != 0; });
    std::size_t blanks = 0;
    for (const Message& message : messages.first(count))
      blanks += blanks_to_share(message, std::max<std::size_t>(links_.size(), 1) - 1);
    if (status == Status::ok && blanks != 0) status = pool_.take_blanks(blanks, deadline);
    if (status != Status::ok) return status;
    send_to_all(messages.first(count));
    messages = messages.subspan(count);
  }
  return Status::ok;
}

std::size_t BroadcastSender::room(std::size_t wanted) {
  refresh_if_due();
  wanted = std::min({wanted, parcels_.size(), 1 + most_blanks / (links_.size() + 1)});
  for (OutLink& link : links_) {
    if (!link.lossy) wanted = std::min<std::size_t>(wanted, link.writer.room(wanted));
  }
  return wanted;
}

void BroadcastSender::send_to_all(std::span<Message> messages) {
  for (OutLink& link : links_) {
    for (std::size_t i = 0; i < messages.size(); ++i) {
      if (link.lossy) evict_oldest(link);
      freeze(messages[i]);
      if (&link == &links_.back()) {
        parcels_[i] = publish(link, messages[i]);
      } else {
        const proto::Extras extras = MessageAccess::extras(messages[i]);
        parcels_[i] = link.writer.publish(add_reference(pool_, messages[i], address_of(messages[i]), extras),
                                          extras, order_++);
      }
    }
    announce(link, messages.size());
  }
  for (Message& unheard : links_.empty() ? messages : std::span<Message>()) {
    endpoint_.count_message(MessageAccess::extras(unheard).size);
    unheard.reset();
  }
}

void BroadcastSender::evict_oldest(OutLink& link) {
  const proto::Journal& journal = link.writer.journal();
  if (link.writer.head() < journal.capacity()) return;
  const auto handle = journal.waiting_at(link.writer.head() - journal.capacity());
  if (handle && journal.evict(*handle, endpoint_.client().id())) endpoint_.client().release(*handle);
}

/// Takes the oldest message away from each lossy receiver, where only lossy receivers keep it.
bool BroadcastSender::shed() {
  Client& client = endpoint_.client();
  const auto rivals = static_cast<std::uint64_t>(std::ranges::count(links_, true, &OutLink::lossy));
  bool any = false;
  for (OutLink& link : links_) {
    const proto::Journal& journal = link.writer.journal();
    const std::uint64_t head = link.writer.head();
    for (std::uint64_t place = head - std::min<std::uint64_t>(head, journal.capacity());
         link.lossy && place < head; ++place) {
      const auto handle = journal.waiting_at(place);
      if (!handle) continue;
      const proto::TicketId buffer = proto::buffer_of(client.control(), handle->ticket);
      if ((buffer == handle->ticket ||
           proto::Shares::Count::get(client.control().ticket(buffer).shares.load()) <= rivals) &&
          journal.evict(*handle, client.id())) {
        client.release(*handle);
        any = true;
      }
      break;
    }
  }
  return any;
}

}  // namespace shmbroker::detail
