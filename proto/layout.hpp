// A session's control memory: one sparse memfd that the daemon and every client map for writing.
// README.md has the byte diagrams. Every field is atomic and names its writer, but any client can write
// anywhere, so a reader trusts nothing: ids are masked to their table, and offsets are checked.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "proto/words.hpp"

namespace shmbroker::proto {

constexpr std::uint32_t layout_version = 1;
constexpr std::uint64_t layout_magic = 0x6b6f72626d6873ULL << 8U | layout_version;

constexpr std::uint32_t max_clients = 1U << 12U;
constexpr std::uint32_t max_endpoints = 1U << 14U;
constexpr std::uint32_t max_links = 1U << 16U;
constexpr std::uint32_t max_tickets = 1U << 24U;
constexpr std::uint32_t max_capacity = 1U << 20U;
constexpr std::uint32_t max_redeliver = 1000;
constexpr std::uint64_t max_session_size = std::uint64_t{1} << 43U;
constexpr std::uint64_t page_size = 4096;
constexpr std::uint64_t huge_page_size = std::uint64_t{2} << 20U;
constexpr std::uint32_t max_segments =
    16;  // that a session starts with; they have the lowest ids of memories
constexpr std::uint32_t max_memories = Address::Memory::mask + 1;
constexpr std::uint32_t max_parts = 1U << 20U;
/// A message with more is wide. No network carries one, and release 1.0.0 reads only so many.
constexpr std::uint32_t max_narrow_parts = 1U << 16U;
constexpr std::uint32_t max_backlog = 1024;
constexpr std::uint32_t max_retain = 1024;
constexpr std::uint32_t max_marks = 1024;  // that a sender may be ahead of its receivers
constexpr std::uint32_t max_gauges = 4096;

using Word16 = std::atomic<std::uint16_t>;
using Word32 = std::atomic<std::uint32_t>;
using Word64 = std::atomic<std::uint64_t>;
static_assert(Word64::is_always_lock_free);

constexpr auto relaxed = std::memory_order_relaxed;
constexpr auto acquire = std::memory_order_acquire;
constexpr auto release = std::memory_order_release;

/// Keeps a write ahead of a later read. Two sides that each write, fence and read cannot both miss the other.
inline void fence() { std::atomic_thread_fence(std::memory_order_seq_cst); }

/// The same, right after a sequentially consistent read-modify-write. On x86 that is a fence already.
inline void fence_after_swap() {
#if defined(__x86_64__)
  std::atomic_signal_fence(std::memory_order_seq_cst);
#else
  fence();
#endif
}

enum class Fate : std::uint32_t { running, purged, corrupt };

/// What a daemon can do beyond the first release of this layout. A client looks before each use, because the
/// daemon may be upgraded under it.
enum class Capability : std::uint32_t {
  debts = 1,        // it knows the tickets of debts.hpp
  withdrawals = 2,  // it reads ClientSlot::withdrawn, and Parting::removed of a sender or a receiver
  discards = 4,     // it reads EndpointSlot::discarded
  misses = 8,       // it writes EndpointSlot::missed and returned
  runs = 16,        // it knows all that the client revision 2 can ask for, and writes gauges and counts
};
constexpr std::uint32_t all_capabilities = 31;

struct Header {
  Word64 magic;                        // daemon
  Word32 fate;                         // daemon: Fate
  Word32 clock;                        // daemon: seconds, for the ages that shmctl shows
  Word64 pressure;                     // daemon: while not 0, a release rings the doorbell, once per value
  Word32 capabilities;                 // daemon: Capability
  alignas(128) Word64 unleased_bytes;  // daemon
  Word32 link_limit;                   // daemon: no link has this id or a higher one
  Word32 lossy_links;                  // daemon
  Word32 regions_ended;                // daemon: changes after a MemorySlot is vacated
  Word32 old_clients;                  // daemon: how many have the library of 1.0.0
  Word32 has_wide;                     // clients: 1 once one has made a wide message, which bars those
  alignas(128) Word32 wake_all;        // a client that cannot ring a bell sets it; the daemon clears it
  alignas(128) Word64 retained;        // senders: how many messages they have retained, which orders those
};
static_assert(offsetof(Header, pressure) == 16 && offsetof(Header, capabilities) == 24 &&
              offsetof(Header, unleased_bytes) == 128 && offsetof(Header, wake_all) == 256);

struct alignas(64) ClientSlot {
  Word32 futex;      // anyone who wakes one of its endpoints
  Word32 leaving;    // client: 1 once its last object is gone
  Word64 withdrawn;  // client: Withdrawal
};
static_assert(sizeof(ClientSlot) == 64);

struct MemorySlot {
  Word32 serial;   // daemon: 0 if vacant
  Word32 creator;  // daemon: a region's endpoint, or nobody
};

/// `removed` takes a region's name away. Of a sender or a receiver it means that the open has failed, so that
/// the channel is to go on as if it had never come.
enum class Parting : std::uint32_t { open, closed, aborted, removed };
enum class Activity : std::uint32_t { none, message, room, receivers, drain, memory, reply, blocks };

/// What stands between a Want and its lease.
enum class Obstacle : std::uint32_t { none, space, tickets, cap, quota, budget };

/// The daemon's reply to a Want. It stays untouched until a Want names the next round.
struct Answer {
  Word64 want;
  Word64 offset;
  Word64 slot_size;
  Word32 lease;  // 0 if declined
  Word32 first_ticket;
  Word32 slots;
  Word32 count;  // written last
};

/// Why the daemon has not granted a Want.
struct Shortage {
  Word64 want;  // written last
  Word64 free_bytes;
  Word64 largest_free;
  Word64 limit;  // of the cap, quota or budget
  Word32 obstacle;
  Word32 refused;  // 1 if an Answer that declines the Want follows
};

/// A sender, a receiver, the creator of a region, or an allocator of a client.
struct EndpointSlot {
  Word32 epoch;           // daemon: changes after its links or the fields below have
  Word32 client;          // daemon
  Word32 receivers;       // daemon
  Word32 lost_receivers;  // daemon: since the channel was created
  Word64 stream;          // daemon: Stream
  Word32 senders;         // daemon: the channel option, or 0 if the stream never ends
  Word32 redeliver;       // daemon: the channel option
  Word32 lost_in_stream;  // daemon: receivers, since a sender last opened the channel drained
  Word32 rivals;          // daemon: how many other receivers balance, if this one does
  Word64 missed;          // daemon: by a lossy receiver, on links that were removed before it took them up
  Word64 returned;        // daemon: about how many redelivered messages wait in a sender's channel
  Word32 open_senders;    // daemon
  Word32 old_senders;     // daemon: those of them whose library knows no marks and no side taps
  Word64 due_mark;        // daemon: the number of the mark that leads a receiver into `due_era`
  Word64 due_era;         // daemon: above the receiver's own era once it is to report that mark
  Word64 complete_era;    // daemon: the latest that every sender has reached
  Word32 marks_taken;     // daemon: follows `marks_asked`, once the sender's links have been replaced
  Word32 may_mark;        // daemon: 1 unless the sender is max_marks ahead
  Word32 gauge;           // daemon: 1 + the channel's Gauge, or 0

  alignas(128) Word64 link_sleeper;  // endpoint: Sleeper, woken by the other end of a link
  Word64 memory_sleeper;             // endpoint: Sleeper, woken by a release into one of its leases
  Word64 call;                       // Call
  Word32 serving;                    // endpoint: 1 while it owes a reply
  Word32 starved;  // a region's creator sets it to get blocks from lossy receivers; the daemon clears it
  Word64 rung;     // senders: the last link_sleeper that one of them has woken for a message

  alignas(128) Word64 want;  // endpoint: Want
  Word64 reported;           // endpoint: the Stream at the last end that it reported
  Word32 parting;            // endpoint: Parting
  Word32 activity;           // endpoint: Activity
  Word32 activity_since;     // endpoint: Header::clock
  Word64 messages;           // endpoint: how many it has sent or received
  Word64 bytes;              // endpoint
  Word64 discarded;          // endpoint: broadcasts that it sent to nobody, or void requests that it dropped

  alignas(64) Word64 claimed_extras;  // endpoint: the Extras of a ticket that it has in the phase claimed
  Word32 visiting;                    // endpoint: 1 + another receiver's link that it takes from, or 0
  Word32 marks_asked;                 // sender: how many it has set; writing it commits `asked_mark`
  Word64 asked_mark;                  // sender: the number of the last
  Word64 era;                         // receiver: it is done with the mark that led into this one

  alignas(128) Answer answer;     // daemon
  alignas(64) Shortage shortage;  // daemon
};
static_assert(offsetof(EndpointSlot, stream) == 16 && offsetof(EndpointSlot, missed) == 40 &&
              offsetof(EndpointSlot, link_sleeper) == 128 && offsetof(EndpointSlot, want) == 256 &&
              offsetof(EndpointSlot, answer) == 384 && offsetof(EndpointSlot, shortage) == 448 &&
              sizeof(EndpointSlot) == 512);

/// Apart from LinkSlot, so that an endpoint finds its links by reading few cache lines.
struct LinkEnds {
  Word64 sender;    // LinkEnd
  Word64 receiver;  // LinkEnd
};
static_assert(sizeof(LinkEnds) == 16);

struct LinkSlot {
  Word64 journal;            // daemon: its offset in the journal area
  Word32 capacity;           // daemon
  Word32 sender_serial;      // daemon: 0 for redelivered messages
  Word64 wire;               // receiver: Wire
  Word32 lossy;              // daemon: 1 if the sender overwrites what the receiver has not read
  Word64 open;               // daemon: OpenLink
  Word64 era;                // daemon: how many marks of the channel lie before its messages
  Word64 keeps;              // daemon: OpenLink, if it is a keeper
  Word64 start;              // either end: Start
  Word32 every;              // daemon: the option of a side tap, or 0 if it leads to none
  Word32 queue_of;           // daemon: its channel, if its messages wait for a lossless receiver, or else 0
  alignas(128) Word64 tail;  // receivers: how many entries they have consumed

  alignas(64) Word64 skipped;  // sender: samples that a side tap had no room for
  Word64 skipped_known;        // receiver: how many of those it has counted
};
static_assert(offsetof(LinkSlot, wire) == 16 && offsetof(LinkSlot, tail) == 128 && sizeof(LinkSlot) == 256);

/// One message in a journal. The sender writes it, the stamp last.
struct Entry {
  Word64 stamp;    // sequence + 1: writing it commits the send
  Word64 handle;   // Handle
  Word64 extras;   // Extras
  Word64 address;  // a copy of Ticket::address to prefetch by, or a Timing; the receiver may clear it
};
static_assert(offsetof(Entry, address) == 24 && sizeof(Entry) == 32);

enum class Kind : std::uint16_t {
  slot,       // it owns a slot of its lease; a lease of bare tickets has none
  blank,      // bare, and nothing yet
  reference,  // to the root that `kin` names
  head,       // of the parts that `kin` names
  block,      // of a region
};

/// A ticket's TicketState. Anyone may read it, and only the functions of transitions.hpp write it.
class StateWord {
 public:
  [[nodiscard]] std::uint64_t load(std::memory_order order = std::memory_order_seq_cst) const {
    return word_.load(order);
  }

 private:
  friend class Transition;
  Word64 word_;
};

/// One reference to memory. Only the owner that `state` names writes to it, but for `shares`. The meaning of
/// most fields depends on the kind and the phase: tickets.hpp has the table.
struct alignas(64) Ticket {
  StateWord state;
  Word64 address;   // holder
  Word64 extras;    // holder: Extras
  Word32 lease;     // daemon: 0 once revoked
  Word16 endpoint;  // daemon: whose lease it is
  Word16 kind;      // daemon, and the holder of a bare ticket: Kind
  Word32 sequence;  // holder
  Word32 order;     // holder
  Word32 since;     // holder: Header::clock
  Word32 origin;    // holder: the channel that it was received from, the debt that it is a piece of, or 0
  Word64 shares;    // of a root, the holders of its references: Shares. Otherwise the holder
  Word64 kin;       // holder
};
static_assert(offsetof(Ticket, lease) == 24 && offsetof(Ticket, sequence) == 32 &&
              offsetof(Ticket, shares) == 48 && sizeof(Ticket) == 64);

/// What a region's creator gets back with a block. It writes both, and nobody else reads them.
struct BlockNote {
  Word64 size;
  Word64 hint;
};

/// The recent latencies of a channel, which its receivers write. See latency.hpp.
struct Gauge {
  Word64 period;
  std::array<Word64, 127> buckets;
};

constexpr std::uint64_t clients_at = page_size;
constexpr std::uint64_t endpoints_at = clients_at + max_clients * sizeof(ClientSlot);
constexpr std::uint64_t link_ends_at = endpoints_at + max_endpoints * sizeof(EndpointSlot);
constexpr std::uint64_t links_at = link_ends_at + max_links * sizeof(LinkEnds);
constexpr std::uint64_t memories_at = links_at + max_links * sizeof(LinkSlot);
constexpr std::uint64_t returns_at = memories_at + max_memories * sizeof(MemorySlot);
constexpr std::uint64_t flags_at = returns_at + max_tickets / 8;
constexpr std::uint64_t gauges_at = std::uint64_t{28} << 20U;
constexpr std::uint64_t journals_at = std::uint64_t{32} << 20U;
constexpr std::uint64_t tickets_at = std::uint64_t{1} << 30U;
constexpr std::uint64_t journals_size = tickets_at - journals_at;
constexpr std::uint64_t notes_at = tickets_at + max_tickets * sizeof(Ticket);
constexpr std::uint64_t control_size = notes_at + max_tickets * sizeof(BlockNote);
static_assert(flags_at + 3 * max_links / 8 <= gauges_at &&
              gauges_at + max_gauges * sizeof(Gauge) <= journals_at);

/// The tables that have a bit for each record, by which a client tells the daemon where to look.
enum class Flagged : std::uint8_t { clients, endpoints, links };

/// A view of mapped control memory of control_size bytes.
class Control {
 public:
  Control() = default;
  explicit Control(std::byte* base) : base_(base) {}

  [[nodiscard]] Header& header() const { return *at<Header>(0); }
  [[nodiscard]] ClientSlot& client(ClientId id) const { return at<ClientSlot>(clients_at)[id % max_clients]; }
  [[nodiscard]] EndpointSlot& endpoint(EndpointId id) const {
    return at<EndpointSlot>(endpoints_at)[id % max_endpoints];
  }
  [[nodiscard]] LinkEnds& link_ends(LinkId id) const { return at<LinkEnds>(link_ends_at)[id % max_links]; }
  [[nodiscard]] LinkSlot& link(LinkId id) const { return at<LinkSlot>(links_at)[id % max_links]; }
  [[nodiscard]] Ticket& ticket(TicketId id) const { return at<Ticket>(tickets_at)[id % max_tickets]; }
  [[nodiscard]] MemorySlot& memory(MemoryId id) const {
    return at<MemorySlot>(memories_at)[id % max_memories];
  }
  [[nodiscard]] Gauge& gauge(std::uint32_t id) const { return at<Gauge>(gauges_at)[id % max_gauges]; }
  [[nodiscard]] BlockNote& note(TicketId id) const { return at<BlockNote>(notes_at)[id % max_tickets]; }
  /// Bit `id % 64` says that the ticket may be a returned block. Anyone sets it, and its creator clears it.
  [[nodiscard]] Word64& returns(TicketId id) const { return at<Word64>(returns_at)[id % max_tickets / 64]; }
  /// Bit `id % 64` says that the record may have changed. A client sets it, and the daemon clears it.
  [[nodiscard]] Word64& flags(Flagged table, std::uint32_t id) const {
    return at<Word64>(flags_at)[(static_cast<std::uint32_t>(table) * max_links + id % max_links) / 64];
  }
  void flag(Flagged table, std::uint32_t id) const { flags(table, id).fetch_or(std::uint64_t{1} << id % 64); }
  /// The caller has checked `offset`.
  [[nodiscard]] Entry* entries(std::uint64_t offset) const { return at<Entry>(journals_at + offset); }

 private:
  template <class T>
  [[nodiscard]] T* at(std::uint64_t offset) const {
    return reinterpret_cast<T*>(base_ + offset);
  }

  std::byte* base_ = nullptr;
};

constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t step) {
  return (value + step - 1) / step * step;
}

/// The bit that an endpoint answers to on its client's futex.
constexpr std::uint32_t futex_bit(EndpointId id) { return 1U << id % 32; }

// Names in the session's folder.
inline std::string fifo_name(EndpointId id) { return "bell-" + std::to_string(id); }
inline std::string listener_name(LinkId id) { return "link-" + std::to_string(id); }

}  // namespace shmbroker::proto
