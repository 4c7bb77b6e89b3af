#include "client/memory/message_access.hpp"

namespace shmbroker::detail {

void MessageAccess::check_foreign(const Message& message, const Endpoint& endpoint, std::string_view verb) {
  const Fields& inside = message.fields_;
  if (inside.client == nullptr)
    fail(Errc::invalid_argument, endpoint.subject(), "cannot ", verb,
         " a message that was sent, reset or moved from; allocate one");
  if (inside.fork_count != fork_count) throw_forked();
  if (inside.client->token() != endpoint.client().token()) {
    fail(Errc::invalid_argument, endpoint.subject(), "cannot ", verb, " a message of the session ",
         proto::quote(inside.client->name()), "; allocate one here, and copy the bytes");
  }
}

void map_regions_of(Client& client, proto::TicketId id, proto::Extras extras) {
  const proto::Control control = client.control();
  std::uint32_t count = 1;
  if ((extras.traits & proto::multipart) != 0) {
    const proto::Ticket& head = control.ticket(proto::buffer_of(control, id));
    count = proto::part_count(head);
    id = proto::first_part(head);
  }
  for (; count > 0; --count, id = proto::next_part(control.ticket(id)))
    client.map_region(proto::Address::Memory::get32(control.ticket(id).address.load(proto::relaxed)));
}

}  // namespace shmbroker::detail
