#include "client/channel/broadcast_sender.hpp"

#include "client/memory/sharing.hpp"
#include "proto/retention.hpp"

namespace shmbroker::detail {
namespace {

/// What one run of a batch may take, so that many receivers do not make for a great many leases.
constexpr std::size_t most_blanks = 1024;

}  // namespace

BroadcastSender::BroadcastSender(Client& client, const Opening& opening, Wait wait)
    : LinkSender(client, opening, wait) {
  pool_.on_shortage([this] { return shed(); });
}

/// The same as send for the usual cases: one link, or a plain message that owes nothing for several lossless
/// links that have room. There the root gets its whole count at once, and one fence serves all links.
[[gnu::flatten]] Status BroadcastSender::send_one(Message& message, Timeout timeout) {
  if (send_by_shortcut(message, [&] { freeze(message); })) return Status::ok;
  Client& client = endpoint_.client();
  const std::span<OutLink> links = links_.open();
  const auto is_usual = [&](const OutLink& link) { return !link.lossy && can_take_shortcut(link, message); };
  Deadline deadline(timeout);
  if (endpoint_.has_changed() || links.size() < 2 || !links_.are_unhindered() || links_.keeper() != nullptr ||
      !std::ranges::all_of(links, is_usual) ||
      proto::kind_of(MessageAccess::ticket(message)) != proto::Kind::slot ||
      proto::origin_of(MessageAccess::ticket(message)) != 0 ||
      (!links_.taps().empty() && links_.taps().count_unwanted(1) == 0))
    return send_other(message, timeout);
  if (const Status status = pool_.take_blanks(links.size(), deadline); status != Status::ok) return status;

  if (!links_.taps().empty()) links_.taps().pass(1);
  freeze(message);
  const proto::Handle root = MessageAccess::handle(message);
  const proto::View view{proto::address_of(MessageAccess::ticket(message)), MessageAccess::extras(message)};
  const std::span<const proto::Handle> references = pool_.blanks();
  for (const proto::Handle reference : references.subspan(1))
    proto::describe_reference(client.control().ticket(reference.ticket), root, view);
  proto::make_root(client.control(), root, references.front(), client.id(), view, links.size());
  for (OutLink& link : links) {
    const proto::Handle reference = pool_.next_blank();
    proto::Transition::complete(client.control().ticket(reference.ticket), reference.generation, client.id());
    links_.publish(link, reference, view.extras);
  }
  endpoint_.count_message(view.extras.size);
  MessageAccess::forget(message, endpoint_);
  links_.announce_one_on_each();
  return Status::ok;
}

/// Also takes the bare tickets that the references need, and prepares the messages, so that pass_on cannot
/// fail half way.
Status BroadcastSender::make_room(std::span<Message>& run, Deadline& deadline) {
  std::size_t count = 0;
  const auto attempt = [&](Look) { return (count = room(run.size())) != 0; };
  if (!attempt(Look::quick)) {
    if (const Status status = wait_for_room(deadline, attempt); status != Status::ok) return status;
  }
  run = run.first(count);
  const std::size_t references = links_.keeper() != nullptr
                                     ? links_.open().size() + 1
                                     : std::max<std::size_t>(links_.open().size(), 1) - 1;
  if (references == 0) return Status::ok;
  const Owing owing = if_daemon_can(endpoint_.client(), Owing::bundles);
  std::size_t blanks = 0;
  for (const Message& message : run) blanks += references + blanks_to_prepare(message, owing);
  if (const Status status = pool_.take_blanks(blanks, deadline); status != Status::ok) return status;
  for (const Message& message : run) prepare_to_share(pool_, message, owing);
  return Status::ok;
}

std::size_t BroadcastSender::room(std::size_t wanted) {
  links_.refresh_if_due();
  if (links_.awaits_era()) return 0;
  if (links_.keeper() != nullptr) wanted = 1;
  wanted = std::min({wanted, OutLinks::longest_run, 1 + most_blanks / (links_.open().size() + 1)});
  for (OutLink& link : links_.open()) {
    if (link.lossy) continue;
    const std::uint64_t ahead = links_.count_ahead_of(link);
    const std::uint64_t room = link.find_room(wanted + ahead);
    wanted = std::min<std::size_t>(wanted, room - std::min(room, ahead));
  }
  return wanted;
}

void BroadcastSender::pass_on(std::span<Message> run) {
  if (proto::JournalWriter* keeper = links_.keeper()) return pass_on_and_retain(*keeper, run.front());
  const std::span<OutLink> links = links_.open();
  for (OutLink& link : links) {
    for (Message& message : run) {
      if (link.lossy) evict_oldest(link);
      freeze(message);
      if (&link == &links.back()) {
        links_.publish(link, message);
      } else {
        const proto::Extras extras = MessageAccess::extras(message);
        links_.publish(link, add_reference(pool_, message, extras), extras);
      }
    }
    links_.announce(link);
  }
  pool_.give_back_blanks();  // a tap may have cut the run short
  if (!links.empty()) return;
  endpoint_.count_discarded(run.size());
  for (Message& unheard : run) {
    endpoint_.count_message(MessageAccess::extras(unheard).size);
    unheard.reset();
  }
}

void BroadcastSender::pass_on_and_retain(proto::JournalWriter& keeper, Message& message) {
  Client& client = endpoint_.client();
  const proto::Extras extras = MessageAccess::extras(message);
  const bool is_heard = !links_.open().empty();
  for (OutLink& link : links_.open()) give_reference(link, message);
  if (const auto oldest = proto::retain(keeper, add_reference(pool_, message, extras), extras, client.id()))
    client.release(*oldest);
  endpoint_.count_message(extras.size);
  if (!is_heard) endpoint_.count_discarded(1);
  if (endpoint_.has_changed()) catch_up(message);
  message.reset();
}

void BroadcastSender::give_reference(OutLink& link, const Message& message) {
  if (link.lossy) evict_oldest(link);
  const proto::Extras extras = MessageAccess::extras(message);
  links_.publish(link, add_reference(pool_, message, extras), extras);
  links_.announce(link);
}

/// For the receivers that have come during the send, and have not found the message in the keeper.
void BroadcastSender::catch_up(const Message& message) try {
  links_.refresh_if_due();
  Deadline deadline(Timeout::never());
  for (OutLink& link : links_.open()) {
    if (!std::exchange(link.is_behind, false)) continue;
    pool_.take_blanks(1, deadline) == Status::ok ? give_reference(link, message)
                                                 : endpoint_.count_discarded(1);
  }
} catch (const Error&) {
  endpoint_.count_discarded(1);  // the message has been sent, and the next call meets the same trouble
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
  const auto rivals = static_cast<std::uint64_t>(std::ranges::count(links_.open(), true, &OutLink::lossy));
  bool any = false;
  for (OutLink& link : links_.open()) {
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
