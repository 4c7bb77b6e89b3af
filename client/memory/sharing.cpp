#include "client/memory/sharing.hpp"

#include "client/memory/allocators.hpp"
#include "client/memory/local.hpp"

namespace shmbroker {
namespace detail {
namespace {

using proto::relaxed;

proto::Ticket& ticket_of(const Message& message) {
  return MessageAccess::fields(message).client->control().ticket(MessageAccess::handle(message).ticket);
}

/// Null for a local message.
Client* client_of(const Message& message, std::string_view verb) {
  MessageAccess::check_usable(message, "", verb);
  return MessageAccess::fields(message).client;
}

void take_blanks(Pool& pool, std::size_t count) {
  Deadline deadline(Timeout::never());
  require_ok(pool.take_blanks(count, deadline));
}

Message refer(const Message& message, std::uint64_t offset, proto::Extras extras) {
  const Allocators::Loan loan(*MessageAccess::fields(message).client);
  take_blanks(loan.pool(), blanks_to_share(message, 1));
  extras.traits |= proto::frozen;
  Message reference;
  MessageAccess::fill_from_ticket(reference, loan.pool().endpoint(),
                                  add_reference(loan.pool(), message, address_of(message) + offset, extras),
                                  extras, false);
  return reference;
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

void split_own(Message& whole, Endpoint& endpoint, std::span<Message> parts) {
  Client& client = endpoint.client();
  const proto::Handle head = MessageAccess::handle(whole);
  proto::Transition::dismantle(ticket_of(whole), head.generation, client.id());
  for (Message& part : parts) {
    const auto handle = proto::detach_part(client.control(), head.ticket, client.id());
    if (!handle) client.throw_corrupt();
    proto::Extras extras = proto::extras_of(client.control().ticket(handle->ticket));
    extras.redeliveries = MessageAccess::fields(whole).redeliveries;
    if ((MessageAccess::fields(whole).traits & proto::frozen) != 0) extras.traits |= proto::frozen;
    MessageAccess::fill_from_ticket(part, endpoint, *handle, extras, !client.is_read_only());
  }
}

void split_shared(Message& whole, Pool& pool, std::span<Message> parts) {
  const proto::Control control = pool.endpoint().client().control();
  take_blanks(pool, parts.size());
  proto::TicketId id = proto::first_part(control.ticket(proto::root_of(ticket_of(whole)).ticket));
  for (Message& part : parts) {
    const proto::Ticket& ticket = control.ticket(id);
    proto::Extras extras = proto::extras_of(ticket);
    extras.redeliveries = MessageAccess::fields(whole).redeliveries;
    extras.traits |= proto::frozen;
    MessageAccess::fill_from_ticket(
        part, pool.endpoint(), add_reference(pool, whole, proto::address_of(ticket), extras), extras, false);
    id = proto::next_part(ticket);
  }
}

}  // namespace

void freeze(const Message& message) {
  MessageAccess::fields(message).writable = false;
  MessageAccess::fields(message).traits |= proto::frozen;
}

std::size_t blanks_to_share(const Message& message, std::size_t references) {
  return references +
         (references == 0 || proto::kind_of(ticket_of(message)) == proto::Kind::reference ? 0 : 1);
}

proto::Handle add_reference(Pool& pool, const Message& message, std::uint64_t address, proto::Extras extras) {
  const Client& client = pool.endpoint().client();
  freeze(message);
  if (proto::kind_of(ticket_of(message)) != proto::Kind::reference) {
    const proto::Handle first = pool.next_blank();
    proto::make_root(client.control(), MessageAccess::handle(message), first, client.id());
    MessageAccess::fields(message).handle = first.pack();
  }
  const proto::Handle blank = pool.next_blank();
  proto::add_reference(client.control(), proto::root_of(ticket_of(message)), blank, address, extras,
                       client.id());
  return blank;
}

}  // namespace detail

using detail::fail;
using detail::MessageAccess;

Message Message::share() const {
  if (detail::client_of(*this, "share") == nullptr) return detail::Local::slice(*this, 0, size());
  return detail::refer(*this, 0, MessageAccess::extras(*this));
}

Message Message::slice(std::size_t offset, std::size_t size) const {
  const detail::Client* client = detail::client_of(*this, "slice");
  if ((fields_.traits & proto::multipart) != 0)
    fail(Errc::invalid_argument, "cannot slice a multipart message; split it first");
  if (offset > fields_.size || size > fields_.size - offset) {
    fail(Errc::invalid_argument, "cannot slice ", size, " bytes at offset ", offset, " of a message of ",
         fields_.size, " bytes; stay within it");
  }
  if (client == nullptr) return detail::Local::slice(*this, offset, size);
  return detail::refer(*this, offset, {size, 0, fields_.traits});
}

Message Message::join(std::span<Message> parts) {
  if (parts.empty() || parts.size() > proto::max_parts) {
    fail(Errc::invalid_argument, "cannot join ", parts.size(), " parts; give from 1 to ", proto::max_parts);
  }
  detail::Client* const host = detail::client_of(parts.front(), "join");
  bool together = host != nullptr;
  for (const Message& part : parts) {
    detail::client_of(part, "join");
    if ((part.fields_.traits & proto::multipart) != 0)
      fail(Errc::invalid_argument, "cannot join a multipart message as one part; split it first");
    together = together && MessageAccess::is_in(part, *host);
  }
  if (parts.size() == 1) return std::move(parts.front());
  if (!together) return detail::Local::join(parts);
  detail::Client& client = *host;
  const detail::Allocators::Loan loan(client);
  detail::Endpoint& endpoint = loan.pool().endpoint();
  const proto::Extras sum = detail::sum_up(parts, endpoint);
  detail::take_blanks(loan.pool(), 1);
  const proto::Handle head = loan.pool().next_blank();
  proto::make_head(client.control(), head, static_cast<std::uint32_t>(parts.size()), sum, client.id());
  Message whole;
  MessageAccess::fill(whole, endpoint, head, parts.front().fields_.data,
                      {parts.front().size(), 0, sum.traits}, parts.front().is_writable());
  for (std::size_t left = parts.size(); left > 0; --left) {
    const Fields& part = parts[left - 1].fields_;
    // A part that may be redelivered has to stay as it came.
    const bool guarded = !part.writable && !part.client->is_read_only();
    const proto::Extras extras{part.size, part.redeliveries,
                               static_cast<std::uint8_t>(part.traits | (guarded ? proto::frozen : 0))};
    detail::ticket_of(parts[left - 1]).extras.store(extras.pack(), proto::relaxed);
    proto::attach_part(client.control(), head.ticket, proto::Handle::unpack(part.handle));
    MessageAccess::forget(parts[left - 1], endpoint);
  }
  return whole;
}

std::size_t Message::part_count() const {
  if ((fields_.traits & proto::multipart) == 0) return *this ? 1 : 0;
  if (detail::client_of(*this, "read") == nullptr) return fields_.local->parts().size();
  const proto::Control control = fields_.client->control();
  return proto::part_count(control.ticket(proto::buffer_of(control, MessageAccess::handle(*this).ticket)));
}

std::span<const std::byte> Message::next_part(std::uint64_t& cursor) const {
  if ((fields_.traits & proto::multipart) == 0) return view();
  if (detail::client_of(*this, "read") == nullptr) return fields_.local->parts().at(cursor++).bytes();
  const detail::Client& client = *fields_.client;
  const proto::Control control = client.control();
  const proto::Ticket& part = control.ticket(cursor == 0 ? proto::first_part(control.ticket(proto::buffer_of(
                                                               control, MessageAccess::handle(*this).ticket)))
                                                         : static_cast<proto::TicketId>(cursor - 1));
  cursor = std::uint64_t{proto::next_part(part)} + 1;
  const std::uint64_t size = proto::extras_of(part).size;
  return {client.locate(proto::address_of(part), size), size};
}

void Message::split(std::span<Message> parts) {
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
    if (proto::kind_of(detail::ticket_of(whole)) == proto::Kind::head) {
      detail::split_own(whole, loan.pool().endpoint(), parts);
    } else {
      detail::split_shared(whole, loan.pool(), parts);
    }
  } catch (...) {
    *this = std::move(whole);
    throw;
  }
}

}  // namespace shmbroker
