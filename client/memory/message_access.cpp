#include "client/memory/message_access.hpp"

namespace shmbroker::detail {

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
