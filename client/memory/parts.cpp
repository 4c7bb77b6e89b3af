#include "client/memory/parts.hpp"

#include "client/memory/allocators.hpp"
#include "client/memory/debts.hpp"
#include "client/memory/local.hpp"
#include "client/memory/sharing.hpp"

namespace shmbroker {
namespace detail {
namespace {

/// Null for a local message.
Client* client_of(const Message& message, std::string_view verb) {
  MessageAccess::check_usable(message, "", verb);
  return MessageAccess::fields(message).client;
}

constexpr unsigned parts_ahead = 12;

/// Starts to load the first bytes of a part, and gives the part after it.
proto::TicketId prefetch_part(Client& client, proto::TicketId id) {
  if (id >= proto::max_tickets) return id;
  const proto::Ticket& part = client.control().ticket(id);
  __builtin_prefetch(client.memories().guess(proto::address_of(part)));
  prefetch_for_write(&part + parts_ahead / 2);  // parts of one size mostly have neighbouring tickets
  return proto::next_part(part);
}

/// What a joined message will carry.
proto::Extras sum_up(std::span<const Message> parts, Endpoint& endpoint) {
  proto::Extras sum{.traits = proto::multipart};
  for (const Message& part : parts) {
    const proto::Extras extras = MessageAccess::extras(part);
    if ((extras.traits & proto::regional) != 0)
      map_regions_of(endpoint.client(), MessageAccess::handle(part).ticket, extras);
    sum.size += extras.size;
    sum.traits |= extras.traits & proto::regional;
  }
  if (sum.size > proto::max_session_size) {
    fail(Errc::too_large, endpoint.subject(), "cannot join parts of ", proto::format_size(sum.size),
         "; the most is ", proto::format_size(proto::max_session_size));
  }
  return sum;
}

/// Makes each part a slice of the whole, which therefore stays as it is.
void split_into_slices(Pool& pool, const Message& whole, std::span<Message> parts, Owing owing) {
  const proto::Control control = pool.endpoint().client().control();
  Deadline deadline(Timeout::never());
  require_ok(pool.take_blanks(blanks_to_prepare(whole, owing) + parts.size(), deadline));
  prepare_to_share(pool, whole, owing);
  proto::TicketId id = proto::first_part(control.ticket(proto::root_of(MessageAccess::ticket(whole)).ticket));
  for (Message& part : parts) {
    const proto::Ticket& ticket = control.ticket(id);
    proto::Extras extras = proto::extras_of(ticket);
    extras.redeliveries = MessageAccess::fields(whole).redeliveries;
    add_piece(pool, whole, {proto::address_of(ticket), extras}, part);
    id = proto::next_part(ticket);
  }
}

}  // namespace

Status join(Pool& pool, std::span<Message> parts, Deadline& deadline, Message& whole) {
  Endpoint& endpoint = pool.endpoint();
  Client& client = endpoint.client();
  if (parts.size() > proto::max_narrow_parts) client.allow_wide();
  proto::Extras sum = sum_up(parts, endpoint);
  // A part's ticket loses its send order and its size. So one that may be redelivered gets a debt to keep
  // them.
  const Owing owing = if_daemon_can(client, Owing::all);
  const auto needs_debt = [&](const Message& part) {
    return owing == Owing::all && MessageAccess::has(part, returnable);
  };
  std::size_t blanks = 1;
  for (const Message& part : parts) blanks += needs_debt(part) ? blanks_to_prepare(part, owing) : 0;
  if (const Status status = pool.take_blanks(blanks, deadline); status != Status::ok) return status;
  for (const Message& part : parts) {
    if (needs_debt(part)) prepare_to_share(pool, part, owing);
    if (MessageAccess::has(part, indebted)) sum.traits |= indebted;
  }

  const proto::Handle head = pool.next_blank();
  proto::make_head(client.control(), head, static_cast<std::uint32_t>(parts.size()), sum, client.id());
  MessageAccess::fill(whole, endpoint, head, MessageAccess::fields(parts.front()).data,
                      {parts.front().size(), 0, sum.traits}, parts.front().is_writable());
  std::uint64_t references = 0;
  for (std::size_t left = parts.size(); left > 0; --left) {
    const MessageAccess::Fields& part = MessageAccess::fields(parts[left - 1]);
    const bool stays_read_only = !part.writable && !part.client->is_read_only();
    const proto::Extras extras{
        part.size, part.redeliveries,
        static_cast<std::uint8_t>(part.traits | (stays_read_only ? proto::frozen : 0))};
    MessageAccess::ticket(parts[left - 1]).extras.store(extras.pack(), proto::relaxed);
    proto::attach_part(client.control(), head.ticket, proto::Handle::unpack(part.handle));
    part.client == &client ? void(++references) : part.client->drop(1);
    MessageAccess::empty(parts[left - 1]);
  }
  endpoint.keep_references(references);
  return Status::ok;
}

void split_head(Endpoint& endpoint, Message& whole, std::span<Message> parts) {
  Client& client = endpoint.client();
  const proto::Handle head = MessageAccess::handle(whole);
  proto::Ticket& ticket = MessageAccess::ticket(whole);
  const std::uint32_t since = ticket.since.load(proto::relaxed);
  const bool becomes_debt =
      proto::is_channel(proto::origin_of(ticket)) && client.daemon_can(proto::Capability::debts);
  std::optional<std::uint32_t> origin;  // the parts of a message that was joined here keep their own
  if (becomes_debt) {
    origin = proto::open_debt_for_parts(client.control(), head, client.id());
  } else if (!is_joined_here(whole)) {
    origin = 0;
    proto::Transition::dismantle(ticket, head.generation, client.id());
  }
  MessageAccess::clear(whole, indebted);
  endpoint.expect_references(parts.size());
  for (Message& part : parts) {
    const auto handle = proto::detach_part(client.control(), head.ticket, client.id(), origin);
    if (!handle) client.throw_corrupt();
    prefetch_part(client, handle->ticket);
    proto::Ticket& detached = client.control().ticket(handle->ticket);
    proto::Extras extras = proto::extras_of(detached);
    if (origin) {
      extras.redeliveries = MessageAccess::fields(whole).redeliveries;
      detached.since.store(since, proto::relaxed);
    }
    if (MessageAccess::has(whole, proto::frozen)) extras.traits |= proto::frozen;
    if (proto::mark_of(detached)) extras.traits |= indebted;
    MessageAccess::fill_from_ticket(part, endpoint, *handle, extras, !client.is_read_only());
  }
  if (!becomes_debt) return whole.reset();
  proto::set_terms(ticket, proto::Terms::any_piece);
  MessageAccess::fields(whole) = {};  // the debt has its reference to the client
}

}  // namespace detail

using detail::fail;
using detail::MessageAccess;

Message Message::join(std::span<Message> parts) {
  const detail::Handover handover;
  if (parts.empty() || parts.size() > proto::max_parts) {
    fail(Errc::invalid_argument, "cannot join ", parts.size(), " parts; give from 1 to ", proto::max_parts);
  }
  detail::Client* host = detail::client_of(parts.front(), "join");
  for (const Message& part : parts) {
    detail::Client* const client = detail::client_of(part, "join");
    if ((part.fields_.traits & proto::multipart) != 0)
      fail(Errc::invalid_argument, "cannot join a multipart message as one part; split it first");
    if (MessageAccess::has(part, detail::indebted | detail::returnable)) host = client;
  }
  if (parts.size() == 1) return std::move(parts.front());
  if (host == nullptr ||
      !std::ranges::all_of(parts, [&](const Message& part) { return detail::can_join_in(*host, part); }))
    return detail::Local::join(parts);
  const detail::Allocators::Loan loan(*host);
  detail::Deadline deadline(Timeout::never());
  Message whole;
  detail::require_ok(detail::join(loan.pool(), parts, deadline, whole));
  return whole;
}

std::size_t Message::part_count() const {
  if ((fields_.traits & proto::multipart) == 0) return *this ? 1 : 0;
  if (detail::client_of(*this, "read") == nullptr) return fields_.local->parts().size();
  const proto::Control control = fields_.client->control();
  return proto::part_count(control.ticket(proto::buffer_of(control, MessageAccess::handle(*this).ticket)));
}

std::uint64_t Message::total_size() const {
  if ((fields_.traits & proto::multipart) == 0) return size();
  if (detail::client_of(*this, "read") != nullptr) return MessageAccess::extras(*this).size;
  std::uint64_t sum = 0;
  for (const Message& part : fields_.local->parts()) sum += part.size();
  return sum;
}

std::span<const std::byte> Message::next_part(std::uint64_t& cursor) const {
  if ((fields_.traits & proto::multipart) == 0) return view();
  if (detail::client_of(*this, "read") == nullptr) return fields_.local->parts().at(cursor++).bytes();
  detail::Client& client = *fields_.client;
  const proto::Control control = client.control();
  // The cursor has the next part, and the next to prefetch.
  proto::PartList next = proto::PartList::unpack(~cursor);
  if (cursor == 0) {
    next.first = next.moving =
        proto::first_part(control.ticket(proto::buffer_of(control, MessageAccess::handle(*this).ticket)));
    for (unsigned ahead = 0; ahead < detail::parts_ahead; ++ahead)
      next.moving = detail::prefetch_part(client, next.moving);
  }
  const proto::Ticket& part = control.ticket(next.first);
  cursor = ~proto::PartList{proto::next_part(part), detail::prefetch_part(client, next.moving)}.pack();
  const std::uint64_t size = proto::extras_of(part).size;
  return {client.locate(proto::address_of(part), size), size};
}

void Message::split(std::span<Message> parts) {
  const detail::Handover handover;
  detail::Client* const client = detail::client_of(*this, "split");
  if (parts.size() != part_count()) {
    fail(Errc::invalid_argument, "cannot split ", part_count(), " parts into ", parts.size(),
         " messages; give it part_count() of them");
  }
  Message whole = std::move(*this);  // it may be one of `parts`
  for (Message& part : parts) part.reset();
  if ((whole.fields_.traits & proto::multipart) == 0) {
    parts.front() = std::move(whole);
    return;
  }
  try {
    if (client == nullptr) return detail::Local::split(whole, parts);
    const detail::Allocators::Loan loan(*client);
    const detail::Owing owing = detail::if_daemon_can(*client, detail::Owing::all);
    const bool must_stay_whole = owing == detail::Owing::all && MessageAccess::has(whole, detail::returnable);
    if (proto::kind_of(MessageAccess::ticket(whole)) == proto::Kind::head && !must_stay_whole) {
      detail::split_head(loan.pool().endpoint(), whole, parts);
    } else {
      detail::split_into_slices(loan.pool(), whole, parts, owing);
    }
  } catch (...) {
    *this = std::move(whole);
    throw;
  }
}

}  // namespace shmbroker
