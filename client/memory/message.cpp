#include <shmbroker/message.hpp>

#include "client/member/client.hpp"
#include "client/memory/debts.hpp"
#include "client/memory/local.hpp"
#include "proto/tickets.hpp"

namespace shmbroker {

namespace {

[[gnu::noinline]] void release_any(Message& message) noexcept {
  const detail::MessageAccess::Fields fields = detail::MessageAccess::fields(message);
  const bool is_inherited = fields.fork_count != detail::fork_count;
  if (!is_inherited && (fields.traits & detail::indebted) != 0)
    detail::end_debts(message, detail::PieceEnd::released);
  detail::MessageAccess::empty(message);
  if (is_inherited) return;
  if (fields.local != nullptr) return fields.local->drop();
  fields.client->release(proto::Handle::unpack(fields.handle));
  fields.client->drop(1);
}

}  // namespace

static_assert(sizeof(Message) == 48, "the size of a Message is part of the ABI");

void Message::shrink(std::size_t size) {
  if ((fields_.traits & proto::multipart) != 0)
    detail::fail(Errc::invalid_argument,
                 "cannot shrink a multipart message; shrink its parts before the join");
  if (size > view().size()) {
    detail::fail(Errc::invalid_argument, "cannot shrink a message of ", fields_.size, " bytes to ", size,
                 "; allocate the most that it may need, then shrink");
  }
  fields_.size = size;
  // A message that can be redelivered is read-only, and must come back whole.
  if (fields_.writable && fields_.client != nullptr) {
    fields_.client->control()
        .ticket(proto::Handle::unpack(fields_.handle).ticket)
        .extras.store(proto::Extras{size, fields_.redeliveries, fields_.traits}.pack(), proto::relaxed);
  }
}

void Message::throw_read_only() const {
  if (!*this) detail::fail(Errc::read_only, "the message is empty: it was sent, reset or moved from");
  if (fields_.fork_count != detail::fork_count) detail::throw_forked();
  const char* cause = "its channel may redeliver it";
  if ((fields_.traits & proto::multipart) != 0) cause = "its first part was shared or may be redelivered";
  if ((fields_.traits & proto::frozen) != 0)
    cause = "it was shared, sliced or broadcast, or is a part of a message that may be redelivered";
  if (fields_.client != nullptr && fields_.client->is_read_only()) cause = "this client is";
  detail::fail(Errc::read_only, "the message is read-only, because ", cause,
               "; read it with bytes(), or copy it into a new one");
}

void Message::acknowledge() {
  const detail::Handover handover;
  detail::MessageAccess::check_usable(*this, "", "acknowledge");
  detail::end_debts(*this, detail::PieceEnd::acknowledged);
}

void Message::release() noexcept {
  const detail::Handover handover;
  detail::Client* const client = fields_.client;
  if (client == nullptr || (fields_.traits & detail::indebted) != 0 ||
      fields_.fork_count != detail::fork_count) [[unlikely]]
    return release_any(*this);
  const auto handle = proto::Handle::unpack(fields_.handle);
  detail::MessageAccess::empty(*this);
  client->release(handle);
  client->drop(1);
}

}  // namespace shmbroker
