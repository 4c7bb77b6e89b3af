// The shared words that pack several fields, so that one atomic write changes them together.
// Any bit pattern decodes to something: readers check the fields, never assert them.
#pragma once

#include <cstdint>

namespace shmbroker::proto {

using ClientId = std::uint32_t;
using EndpointId = std::uint32_t;
using LinkId = std::uint32_t;
using TicketId = std::uint32_t;
using MemoryId = std::uint32_t;  // a segment or a region

constexpr std::uint32_t nobody = 0xffff;  // in place of a ClientId or an EndpointId

/// Serials stay below this, so that Ticket::origin has values left that name no channel.
constexpr std::uint32_t serial_limit = 0xfd000000;

template <unsigned Shift, unsigned Width>
struct Bits {
  static constexpr std::uint64_t mask = (std::uint64_t{1} << Width) - 1;
  static constexpr std::uint64_t put(std::uint64_t value) { return (value & mask) << Shift; }
  static constexpr std::uint64_t get(std::uint64_t word) { return word >> Shift & mask; }
  static constexpr std::uint32_t get32(std::uint64_t word) { return static_cast<std::uint32_t>(get(word)); }
};

enum class Phase : std::uint8_t {
  unleased,   // in no lease, or being revoked
  free,       // its lease's client may allocate it
  allocated,  // held by the client `owner`, which allocated it
  sent,       // on the link `owner`
  taken,      // held by the client `owner`, which received it
  pending,    // the client `owner` is making it into a message, or taking it apart
  shared,     // the root of references, and held by nobody
  part,       // of the multipart message that Ticket::order names
  returned,   // a block of a region, for its creator to learn of
  mailed,     // a reply that the client `owner` has made
  owed,       // the debt of the client `owner` for a received message that lives on in pieces
  claimed,    // the endpoint `owner` has won it from other receivers, and is making it its own
};

/// Who has a ticket. The generation grows with each lease, allocation and send.
struct TicketState {
  using Generation = Bits<24, 40>;
  using PhaseBits = Bits<20, 4>;
  using Owner = Bits<0, 20>;

  std::uint64_t generation = 0;
  Phase phase = Phase::unleased;
  std::uint32_t owner = 0;

  [[nodiscard]] constexpr std::uint64_t pack() const {
    return Generation::put(generation) | PhaseBits::put(static_cast<std::uint64_t>(phase)) |
           Owner::put(owner);
  }
  static constexpr TicketState unpack(std::uint64_t word) {
    return {Generation::get(word), static_cast<Phase>(PhaseBits::get(word)), Owner::get32(word)};
  }
};

/// What names a message between processes.
struct Handle {
  using Index = Bits<0, 24>;

  TicketId ticket = 0;
  std::uint64_t generation = 0;

  [[nodiscard]] constexpr std::uint64_t pack() const {
    return TicketState::Generation::put(generation) | Index::put(ticket);
  }
  static constexpr Handle unpack(std::uint64_t word) {
    return {Index::get32(word), TicketState::Generation::get(word)};
  }
};

/// A place in a segment or a region.
struct Address {
  using Offset = Bits<0, 44>;
  using Memory = Bits<44, 10>;

  static constexpr std::uint64_t of(MemoryId memory, std::uint64_t offset = 0) {
    return Memory::put(memory) | offset;
  }
};

// The traits of a message.
constexpr std::uint8_t frozen = 1;     // read-only for good
constexpr std::uint8_t regional = 2;   // some of it lies in a region
constexpr std::uint8_t multipart = 4;  // its size is the sum of its parts

/// What travels with a handle.
struct Extras {
  using Size = Bits<0, 44>;
  using Traits = Bits<44, 4>;
  using Redeliveries = Bits<48, 16>;

  std::uint64_t size = 0;
  std::uint16_t redeliveries = 0;
  std::uint8_t traits = 0;

  [[nodiscard]] constexpr std::uint64_t pack() const {
    return Size::put(size) | Redeliveries::put(redeliveries) | Traits::put(traits);
  }
  static constexpr Extras unpack(std::uint64_t word) {
    return {Size::get(word), static_cast<std::uint16_t>(Redeliveries::get(word)),
            static_cast<std::uint8_t>(Traits::get(word))};
  }
};

/// How many references a root has. Each change adds a step, so the word does not repeat.
struct Shares {
  using Count = Bits<0, 25>;
  static constexpr std::uint64_t suspect = std::uint64_t{1}
                                           << 25U;  // a death may have left the count too high
  static constexpr std::uint64_t step = suspect << 1U;
};

constexpr TicketId no_ticket = 1U << 24U;

/// The parts of a head ticket.
struct PartList {
  TicketId first = no_ticket;
  TicketId moving = no_ticket;  // on its way into the list or out of it

  [[nodiscard]] constexpr std::uint64_t pack() const { return Bits<32, 32>::put(moving) | first; }
  static constexpr PartList unpack(std::uint64_t word) {
    return {Bits<0, 32>::get32(word), Bits<32, 32>::get32(word)};
  }
};

/// The ids of the open requests that a client has given up waiting for. They wrap, and 0 to 0 is none.
struct Withdrawal {
  std::uint32_t first = 0;
  std::uint32_t last = 0;

  [[nodiscard]] constexpr bool covers(std::uint64_t request) const {
    return pack() != 0 && static_cast<std::uint32_t>(request) - first <= last - first;
  }
  [[nodiscard]] constexpr std::uint64_t pack() const { return Bits<32, 32>::put(last) | first; }
  static constexpr Withdrawal unpack(std::uint64_t word) {
    return {Bits<0, 32>::get32(word), Bits<32, 32>::get32(word)};
  }
};

enum class Stage : std::uint8_t {
  idle,
  asked,      // the request is queued
  served,     // by the endpoint `subject`
  answered,   // with the ticket `subject`
  abandoned,  // by whoever served it
};

/// A requester's one open request. It, the server and the daemon change the word by compare-and-swap.
struct Call {
  std::uint32_t number = 0;  // the request's Ticket::order; it runs on from one user of the slot to the next
  Stage stage = Stage::idle;
  std::uint32_t subject = 0;

  [[nodiscard]] constexpr std::uint64_t pack() const {
    return Bits<32, 32>::put(number) | Bits<24, 8>::put(static_cast<std::uint64_t>(stage)) |
           Bits<0, 24>::put(subject);
  }
  static constexpr Call unpack(std::uint64_t word) {
    return {Bits<32, 32>::get32(word), static_cast<Stage>(Bits<24, 8>::get(word)), Bits<0, 24>::get32(word)};
  }
};

enum class Grip : std::uint8_t {
  none,      // no endpoint has this end
  offered,   // the endpoint has not seen it, so the daemon may take it back
  attached,  // the endpoint uses it
  released,  // the endpoint will not touch the link again
};

/// One end of a link. The daemon and the endpoint both change it, by compare-and-swap.
struct LinkEnd {
  using Serial = Bits<32, 32>;
  using Endpoint = Bits<16, 16>;
  using Closing = Bits<2, 1>;
  using GripBits = Bits<0, 2>;

  std::uint32_t serial = 0;  // of the link; unlike its id, never reused
  EndpointId endpoint = nobody;
  Grip grip = Grip::none;
  bool closing = false;  // to a sender: stop writing; to a receiver: nothing more will be written

  [[nodiscard]] constexpr std::uint64_t pack() const {
    return Serial::put(serial) | Endpoint::put(endpoint) | Closing::put(closing ? 1 : 0) |
           GripBits::put(static_cast<std::uint64_t>(grip));
  }
  static constexpr LinkEnd unpack(std::uint64_t word) {
    return {Serial::get32(word), Endpoint::get32(word), static_cast<Grip>(GripBits::get(word)),
            Closing::get(word) != 0};
  }
};

enum class Wiring : std::uint8_t {
  none,       // the receiver reads the journal
  listening,  // so it does, and the sender may connect
  accepted,   // the sender sends a frame for every handle
  on_demand,  // it sends one to wake the receiver; a library of 1.0.0 rings the bell instead
};

/// How far the ZeroMQ connection of a link has come.
struct Wire {
  std::uint32_t invitation = 0;  // differs for each listener, so that the sender connects to each once
  Wiring wiring = Wiring::none;

  [[nodiscard]] constexpr std::uint64_t pack() const {
    return Bits<32, 32>::put(invitation) | static_cast<std::uint64_t>(wiring);
  }
  static constexpr Wire unpack(std::uint64_t word) {
    return {Bits<32, 32>::get32(word), static_cast<Wiring>(Bits<0, 2>::get(word))};
  }
};

/// Says that any receiver of the channel that balances may take from a link. 0 if only its own may.
struct OpenLink {
  std::uint32_t channel = 0;
  std::uint32_t link_serial = 0;

  [[nodiscard]] constexpr std::uint64_t pack() const { return Bits<32, 32>::put(channel) | link_serial; }
  static constexpr OpenLink unpack(std::uint64_t word) {
    return {Bits<32, 32>::get32(word), Bits<0, 32>::get32(word)};
  }
};

/// Where the retained messages of a receiver end, and those on one of its links begin. See retention.hpp.
struct Start {
  using Place = Bits<0, 31>;

  std::uint32_t link_serial = 0;
  bool is_set = false;
  std::uint64_t place = 0;  // in the sender's keeper; only the low bits are kept

  [[nodiscard]] constexpr std::uint64_t pack() const {
    return Bits<32, 32>::put(link_serial) | Bits<31, 1>::put(is_set ? 1 : 0) | Place::put(place);
  }
  static constexpr Start unpack(std::uint64_t word) {
    return {Bits<32, 32>::get32(word), Bits<31, 1>::get(word) != 0, Place::get(word)};
  }
};

/// When a message was sent. Its highest bit tells it from an Address.
struct Timing {
  using Nanoseconds = Bits<0, 59>;
  using Stride = Bits<59, 4>;

  std::uint64_t nanoseconds = 0;  // of the monotonic clock
  std::uint32_t stride_log = 0;   // it stands for 2 to the power of this many messages

  static constexpr bool is_in(std::uint64_t word) { return static_cast<std::int64_t>(word) < 0; }
  [[nodiscard]] constexpr std::uint64_t pack() const {
    return Bits<63, 1>::put(1) | Stride::put(stride_log) | Nanoseconds::put(nanoseconds);
  }
  static constexpr Timing unpack(std::uint64_t word) { return {Nanoseconds::get(word), Stride::get32(word)}; }
};

/// How a channel's senders have ended. The counts only grow, and wrap.
struct Stream {
  using Ended = Bits<32, 32>;
  using Lost = Bits<1, 31>;

  std::uint32_t ended = 0;
  std::uint32_t lost = 0;  // of those, by death or abort
  bool drained = false;    // no sender is open, and nothing is queued

  [[nodiscard]] constexpr std::uint64_t pack() const {
    return Ended::put(ended) | Lost::put(lost) | (drained ? 1U : 0U);
  }
  static constexpr Stream unpack(std::uint64_t word) {
    return {Ended::get32(word), Lost::get32(word), (word & 1U) != 0};
  }
};

enum class Bell : std::uint8_t { awake, futex, fifo };

/// An endpoint's notice that it sleeps. Each sleep has a word of its own, so a waker rings once for it.
struct Sleeper {
  std::uint32_t endpoint_serial = 0;
  std::uint32_t count = 0;
  Bell bell = Bell::awake;

  [[nodiscard]] constexpr std::uint64_t pack() const {
    return Bits<32, 32>::put(endpoint_serial) | Bits<2, 30>::put(count) | static_cast<std::uint64_t>(bell);
  }
  static constexpr Bell bell_of(std::uint64_t word) { return static_cast<Bell>(Bits<0, 2>::get(word)); }
};

enum class Urgency : std::uint8_t {
  none,
  spare,    // grant it if that costs nobody anything, or else decline
  waiting,  // a call waits: take idle leases back, and keep trying
};

/// A request for a lease. It stands until it is answered or withdrawn.
struct Want {
  using Size = Bits<0, 44>;
  using Nonce = Bits<44, 14>;
  using Round = Bits<58, 4>;
  using UrgencyBits = Bits<62, 2>;
  static constexpr std::uint64_t bare = Size::mask;  // in place of a size: tickets without slots

  std::uint64_t size = 0;
  std::uint32_t nonce = 0;  // tells one request from the one before
  std::uint32_t round = 0;  // how many answers the client has read; the daemon answers once per round
  Urgency urgency = Urgency::none;

  [[nodiscard]] constexpr bool is_for(std::uint32_t answers) const {
    return round == (answers & Round::mask);
  }
  [[nodiscard]] constexpr std::uint64_t pack() const {
    return Size::put(size) | Nonce::put(nonce) | Round::put(round) |
           UrgencyBits::put(static_cast<std::uint64_t>(urgency));
  }
  static constexpr Want unpack(std::uint64_t word) {
    return {Size::get(word), Nonce::get32(word), Round::get32(word),
            static_cast<Urgency>(UrgencyBits::get(word))};
  }
};

}  // namespace shmbroker::proto
