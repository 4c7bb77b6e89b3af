#include <shmbroker/message.hpp>

#include "client/session/client.hpp"

namespace shmbroker {

static_assert(sizeof(Message) == 48, "the size of a Message is part of the ABI");

void Message::shrink(std::size_t size) {
  if (size > view().size()) {
    detail::fail(Errc::invalid_argument, "cannot shrink a message of ", fields_.size, " bytes to ", size,
                 "; allocate the most that it may need, then shrink");
  }
  fields_.size = size;
  // A message that can be redelivered is read-only, and must come back whole.
  if (fields_.writable) {
    fields_.client->control()
        .ticket(proto::Handle::unpack(fields_.handle).ticket)
        .size.store(size, proto::relaxed);
  }
}

void Message::throw_read_only() const {
  if (fields_.client == nullptr)
    detail::fail(Errc::read_only, "the message is empty: it was sent, reset or moved from");
  detail::fail(Errc::read_only,
               "the message is read-only, because its channel may redeliver it; read it with bytes()");
}

void Message::release() noexcept {
  const Fields fields = std::exchange(fields_, {});
  if (fields.fork_count != detail::fork_count) return;
  fields.client->release(proto::Handle::unpack(fields.handle));
  fields.client->drop(1);
}

}  // namespace shmbroker
