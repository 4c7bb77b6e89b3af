#include "client/memory/sharing.hpp"

#include "client/memory/allocators.hpp"
#include "client/memory/debts.hpp"
#include "client/memory/local.hpp"

namespace shmbroker {
namespace detail {
namespace {

bool is_reference(const Message& message) {
  return proto::kind_of(MessageAccess::ticket(message)) == proto::Kind::reference;
}

bool needs_bundle(const Message& message, Owing owing) {
  if (owing == Owing::nothing || !is_joined_here(message)) return false;
  bool owes = false;
  proto::each_part(MessageAccess::fields(message).client->control(), MessageAccess::ticket(message),
                   [&](const proto::Ticket& part) { owes = owes || proto::origin_of(part) != 0; });
  return owes;
}

bool needs_debt(const Message& message, Owing owing) {
  return owing == Owing::all && proto::is_channel(proto::origin_of(MessageAccess::ticket(message)));
}

Status refer(Pool& pool, const Message& message, std::uint64_t offset, proto::Extras extras,
             Deadline& deadline, Message& reference) {
  const Owing owing = if_daemon_can(pool.endpoint().client(), Owing::all);
  const Status status = pool.take_blanks(blanks_to_prepare(message, owing) + 1, deadline);
  if (status != Status::ok) return status;
  prepare_to_share(pool, message, owing);
  add_piece(pool, message, {proto::address_of(MessageAccess::ticket(message)) + offset, extras}, reference);
  return Status::ok;
}

Message refer(const Message& message, std::uint64_t offset, proto::Extras extras) {
  const Allocators::Loan loan(*MessageAccess::fields(message).client);
  Deadline deadline(Timeout::never());
  Message reference;
  require_ok(refer(loan.pool(), message, offset, extras, deadline, reference));
  return reference;
}

}  // namespace

std::size_t blanks_to_prepare(const Message& message, Owing owing) {
  return (is_reference(message) ? 0U : 1U) +
         (needs_debt(message, owing) || needs_bundle(message, owing) ? 1U : 0U);
}

void prepare_to_share(Pool& pool, const Message& message, Owing owing) {
  const proto::Control control = pool.endpoint().client().control();
  MessageAccess::Fields& fields = MessageAccess::fields(message);
  Client& client = *fields.client;
  const auto note_debt = [&] {
    client.retain(1);
    fields.traits |= indebted;
    MessageAccess::clear(message, returnable);
  };
  freeze(message);
  if (!is_reference(message)) {
    const proto::Handle held = MessageAccess::handle(message);
    const proto::Handle first = pool.next_blank();
    if (needs_bundle(message, owing)) {
      proto::open_bundle(control, held, first, pool.next_blank(), client.id());
      note_debt();
    } else {
      proto::make_root(control, held, first, client.id(), proto::view_of(control.ticket(held.ticket)));
    }
    fields.handle = first.pack();
  }
  if (!needs_debt(message, owing)) return;
  proto::open_debt(control, MessageAccess::handle(message).ticket, pool.next_blank(), client.id());
  note_debt();
}

proto::Handle add_reference(Pool& pool, const Message& message, proto::Extras extras) {
  const Client& client = pool.endpoint().client();
  const proto::Ticket& ticket = MessageAccess::ticket(message);
  const proto::Handle blank = pool.next_blank();
  proto::add_reference(client.control(), proto::root_of(ticket), blank, {proto::address_of(ticket), extras},
                       client.id());
  return blank;
}

void add_piece(Pool& pool, const Message& message, proto::View view, Message& piece) {
  const Client& client = pool.endpoint().client();
  const proto::Ticket& ticket = MessageAccess::ticket(message);
  const auto mark = proto::mark_of(ticket);
  if (mark) {
    proto::piece_count(client.control().ticket(mark->debt)).fetch_add(1, proto::relaxed);
    view.origin = proto::Mark{mark->debt}.pack();
  }
  view.extras.traits |= proto::frozen;
  const proto::Handle blank = pool.next_blank();
  proto::add_reference(client.control(), proto::root_of(ticket), blank, view, client.id());
  if (mark) view.extras.traits |= indebted;
  MessageAccess::fill_from_ticket(piece, pool.endpoint(), blank, view.extras, false);
}

Status share(Pool& pool, const Message& message, Deadline& deadline, Message& share) {
  return refer(pool, message, 0, MessageAccess::extras(message), deadline, share);
}

}  // namespace detail

using detail::fail;
using detail::MessageAccess;

Message Message::share() const {
  const detail::Handover handover;
  MessageAccess::check_usable(*this, "", "share");
  if (fields_.client == nullptr) return detail::Local::slice(*this, 0, size());
  return detail::refer(*this, 0, MessageAccess::extras(*this));
}

Message Message::slice(std::size_t offset, std::size_t size) const {
  const detail::Handover handover;
  MessageAccess::check_usable(*this, "", "slice");
  if ((fields_.traits & proto::multipart) != 0)
    fail(Errc::invalid_argument, "cannot slice a multipart message; split it first");
  if (offset > fields_.size || size > fields_.size - offset) {
    fail(Errc::invalid_argument, "cannot slice ", size, " bytes at offset ", offset, " of a message of ",
         fields_.size, " bytes; stay within it");
  }
  if (fields_.client == nullptr) return detail::Local::slice(*this, offset, size);
  return detail::refer(*this, offset, {size, 0, MessageAccess::extras(*this).traits});
}

}  // namespace shmbroker
