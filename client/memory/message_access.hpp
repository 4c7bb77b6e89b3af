#pragma once

#include <bit>
#include <cstring>

#include <shmbroker/message.hpp>

#include "client/member/endpoint.hpp"
#include "proto/sharing.hpp"

namespace shmbroker::detail {

// Traits that only a Message has, beside those of proto/words.hpp. debts.hpp keeps them.
constexpr std::uint8_t returnable = 0x40;  // its ticket goes back to its channel if this process dies
constexpr std::uint8_t indebted = 0x80;    // it is a piece of a debt, or is joined of such pieces
constexpr std::uint8_t travelling_traits = proto::Extras::Traits::mask;

/// The SDK's access to the inside of a Message.
struct MessageAccess {
  using Fields = Message::Fields;

  static Fields& fields(const Message& message) { return message.fields_; }
  static proto::Handle handle(const Message& message) {
    return proto::Handle::unpack(message.fields_.handle);
  }

  /// Of a message that is not local.
  static proto::Ticket& ticket(const Message& message) {
    return message.fields_.client->control().ticket(handle(message).ticket);
  }
  static bool has(const Message& message, std::uint8_t traits) {
    return (message.fields_.traits & traits) != 0;
  }
  static void clear(const Message& message, std::uint8_t traits) {
    message.fields_.traits &= static_cast<std::uint8_t>(~traits);
  }

  /// What travels with it.
  static proto::Extras extras(const Message& message) {
    const Fields& inside = message.fields_;
    const auto traits = static_cast<std::uint8_t>(inside.traits & travelling_traits);
    if ((traits & proto::multipart) == 0) [[likely]]
      return {inside.size, 0, traits};
    return {proto::extras_of(ticket(message)).size, 0, traits};
  }

  /// What messages of one size and kind have in common.
  class Mould {
   public:
    Mould(Client& client, proto::Extras extras, bool writable)
        : client_(std::bit_cast<std::uint64_t>(&client)),
          size_(extras.size),
          rest_(fork_count | std::uint64_t{extras.redeliveries} << 32U | std::uint64_t{writable} << 48U |
                std::uint64_t{extras.traits} << 56U) {}

    /// `message` is empty. The client holds the ticket, and the caller takes a reference to the client for
    /// it.
    void fill(Message& message, proto::Handle handle, std::byte* data) const {
      // The caller's next move reads 16 bytes at a time, which would stall behind narrower writes.
      using Pair [[gnu::vector_size(16)]] = std::uint64_t;
      const auto put = [&](std::size_t offset, Pair pair) {
        std::memcpy(reinterpret_cast<std::byte*>(&message.fields_) + offset, &pair, sizeof pair);
      };
      put(offsetof(Fields, data), Pair{std::bit_cast<std::uint64_t>(data), size_});
      put(offsetof(Fields, client), Pair{client_, handle.pack()});
      put(offsetof(Fields, fork_count), Pair{rest_, 0});
    }

   private:
    static_assert(std::endian::native == std::endian::little && offsetof(Fields, size) == 8 &&
                  offsetof(Fields, handle) == 24 && offsetof(Fields, redeliveries) == 36 &&
                  offsetof(Fields, writable) == 38 && offsetof(Fields, traits) == 39 &&
                  offsetof(Fields, local) == 40);
    std::uint64_t client_;
    std::uint64_t size_;
    std::uint64_t rest_;
  };

  /// `message` is empty, and the endpoint's client holds the ticket.
  static void fill(Message& message, Endpoint& endpoint, proto::Handle handle, std::byte* data,
                   proto::Extras extras, bool writable) {
    endpoint.take_references(1);
    Mould(endpoint.client(), extras, writable).fill(message, handle, data);
  }

  /// As fill, with what the ticket says. Its regions are mapped.
  static void fill_from_ticket(Message& message, Endpoint& endpoint, proto::Handle handle,
                               proto::Extras extras, bool writable) {
    Client& client = endpoint.client();
    const proto::Ticket* ticket = &client.control().ticket(handle.ticket);
    writable = writable && (extras.traits & proto::frozen) == 0;
    if ((extras.traits & proto::multipart) != 0) [[unlikely]] {
      ticket = &client.control().ticket(
          proto::first_part(client.control().ticket(proto::buffer_of(client.control(), handle.ticket))));
      extras.size = proto::extras_of(*ticket).size;
      writable = writable && (proto::extras_of(*ticket).traits & proto::frozen) == 0;
    }
    fill(message, endpoint, handle, client.locate(proto::address_of(*ticket), extras.size), extras, writable);
  }

  /// In three writes, where an assignment makes eight.
  static void empty(Message& message) {
    std::memset(static_cast<void*>(&message.fields_), 0, sizeof(Fields));
  }

  /// Empties a message whose ticket has been passed on.
  static void forget(Message& message, Endpoint& endpoint) {
    Client* client = message.fields_.client;
    empty(message);
    if (client == &endpoint.client()) [[likely]]
      return endpoint.keep_references(1);
    client->drop(1);
  }

  /// Throws if it is empty, or the parent's.
  static void check_usable(const Message& message, std::string_view subject, std::string_view verb) {
    if (!message)
      fail(Errc::invalid_argument, subject, "cannot ", verb,
           " a message that was sent, reset or moved from; allocate one");
    if (message.fields_.fork_count != fork_count) throw_forked();
  }

  /// Whether it is a ticket of that client's session.
  static bool is_in(const Message& message, const Client& client) {
    return message.fields_.client != nullptr && message.fields_.client->token() == client.token();
  }
};

/// As a reset of each, with one fence for a run of plain buffers.
void release_all(std::span<Message> messages) noexcept;

/// Maps the regions that a ticket's bytes lie in, or throws. Unless the caller holds it, what is read of it
/// may be stale.
void map_regions_of(Client& client, proto::TicketId id, proto::Extras extras);

}  // namespace shmbroker::detail
