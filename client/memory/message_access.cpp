#include "client/memory/message_access.hpp"

namespace shmbroker::detail {

void release_all(std::span<Message> messages) noexcept {
  Client* client = nullptr;
  proto::EndpointId lessee = proto::nobody;
  std::uint64_t count = 0;
  const auto end_run = [&] {
    if (count == 0) return;
    proto::fence();  // pairs with that of whoever posts a notice that it waits for memory
    client->report_freed(lessee);
    client->drop(std::exchange(count, 0));
  };
  for (Message& message : messages) {
    MessageAccess::Fields& fields = MessageAccess::fields(message);
    const proto::Handle handle = MessageAccess::handle(message);
    proto::Ticket* ticket = fields.client != nullptr && fields.fork_count == fork_count
                                ? &fields.client->control().ticket(handle.ticket)
                                : nullptr;
    if (ticket == nullptr || proto::kind_of(*ticket) != proto::Kind::slot ||
        (fields.traits & indebted) != 0) {
      message.reset();
      continue;
    }
    if (const proto::EndpointId owner = ticket->endpoint.load(proto::relaxed);
        fields.client != client || owner != lessee) {
      end_run();
      client = fields.client;
      lessee = owner;
    }
    proto::Transition::release_unfenced(*ticket, handle.generation);
    proto::crash_point("release.freed");
    MessageAccess::empty(message);
    ++count;
  }
  end_run();
}

void map_regions_of(Client& client, proto::TicketId id, proto::Extras extras) {
  const proto::Control control = client.control();
  std::uint32_t count = 1;
  if ((extras.traits & proto::multipart) != 0) {
    const proto::Ticket& head = control.ticket(proto::buffer_of(control, id));
    count = proto::part_count(head);
    id = proto::first_part(head);
  }
  for (; count > 0; --count, id = proto::next_part(control.ticket(id))) {
    const std::uint64_t address = proto::address_of(control.ticket(id));
    client.map_region(proto::Address::Memory::get32(address));
    client.require_in_reach(address, proto::extras_of(control.ticket(id)).size);
  }
}

}  // namespace shmbroker::detail
