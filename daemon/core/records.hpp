// What the daemon must know of a session after a restart. Everything else is derived from these records or
// read from control memory. Fields may be added; a record that lacks one reads it as its default.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/extent_set.hpp"
#include "proto/layout.hpp"
#include "proto/messages.hpp"

namespace shmbroker::core {

using proto::ClientId;
using proto::EndpointId;
using proto::LinkId;
using proto::MemoryId;
using proto::nobody;
using proto::TicketId;
/// Serials, which unlike table indexes are not reused.
using ChannelId = std::uint32_t;
using LeaseId = std::uint32_t;

/// What a table can look its records up by.
enum class By : std::uint8_t {
  client,
  request,
  channel,
  sends_on,
  receives_on,
  sender,
  receiver,
  writer,
  endpoint,
  region,
  side_of,
  keeper_of
};
using Key = std::pair<By, std::uint32_t>;

// clang-format off

struct SessionRecord {
  std::string name{};
  std::uint32_t uid = 0;
  std::uint64_t size = 0;
  bool persistent = false;
  std::vector<std::uint32_t> users{};
  std::optional<std::uint32_t> group{};
  std::uint32_t last_serial = 0;
  std::uint32_t link_limit = 0;
  std::uint32_t ticket_limit = 0;
  std::uint64_t generation_floor = 0;  // of tickets whose pages went back to the kernel, and so read as zero
  std::uint64_t lost = 0;
  std::uint64_t discarded = 0;  // on channels that have ended
  static void fields(auto& m, auto&& f) {
    f("name", m.name); f("uid", m.uid); f("size", m.size); f("persistent", m.persistent); f("users", m.users);
    f("group", m.group); f("last_serial", m.last_serial); f("link_limit", m.link_limit);
    f("ticket_limit", m.ticket_limit); f("generation_floor", m.generation_floor); f("lost", m.lost);
    f("discarded", m.discarded);
  }
};

using MemoryRecord = proto::MemoryFacts;

/// The parts of the segments and of the tickets that may have pages. Space says what a record covers. Here and in
/// leases, an offset is a proto::Address.
struct PagesRecord {
  std::vector<Extent> committed{};
  static void fields(auto& m, auto&& f) { f("committed", m.committed); }
};

struct ClientRecord {
  std::uint32_t serial = 0;
  std::uint32_t uid = 0;
  std::uint32_t pid = 0;
  std::string name{};
  std::optional<std::uint64_t> cap{};
  Extent reserve{};
  bool losses_counted = false;  // it is dead, and what it lost is in the channels' counts
  bool read_only = false;
  MemoryId segment = 0;
  std::uint32_t revision = 0;
  static void fields(auto& m, auto&& f) {
    f("serial", m.serial); f("uid", m.uid); f("pid", m.pid); f("name", m.name); f("cap", m.cap);
    f("reserve", m.reserve); f("losses_counted", m.losses_counted); f("read_only", m.read_only); f("segment", m.segment);
    f("revision", m.revision);
  }
};

/// The marks of a channel cut its stream into eras, which count from 0. Each of the three below is at most the one
/// before it.
struct Eras {
  std::uint64_t first = 0;
  std::vector<std::uint64_t> marks{};  // the numbers of those that lead from `first` into the later eras
  std::uint64_t complete = 0;          // every sender has reached it
  std::uint64_t ripe = 0;              // no message of an earlier one is left on a queue
  std::uint64_t passed = 0;            // where a new receiver starts
  std::uint64_t ended = 0;             // in which a stream last ended with no sender lost
  [[nodiscard]] std::uint64_t latest() const { return first + marks.size(); }
  /// The number of the mark that leads into that era, unless it is forgotten or still to come.
  [[nodiscard]] std::optional<std::uint64_t> mark_before(std::uint64_t era) const {
    return era > first && era <= latest() ? std::optional(marks[era - first - 1]) : std::nullopt;
  }
  static void fields(auto& m, auto&& f) {
    f("first", m.first); f("marks", m.marks); f("complete", m.complete); f("ripe", m.ripe); f("passed", m.passed);
    f("ended", m.ended);
  }
};

struct ChannelRecord {
  std::string name{};
  Pattern pattern = Pattern::queue;
  Link link = Link::zeromq;
  std::uint32_t capacity = 1024;
  std::optional<std::uint32_t> senders{};
  std::optional<std::uint32_t> redeliver{};
  std::uint32_t ended_senders = 0;
  std::uint32_t lost_senders = 0;
  std::uint32_t lost_receivers = 0;
  std::uint32_t lost_before_stream = 0;  // of those, before a sender last opened the channel drained
  std::uint64_t reported = 0;  // the proto::Stream of the last end that any receiver reported
  bool owes_end = true;        // no receiver came yet, or the last to leave died: keep the end for the next
  std::uint64_t lost = 0;
  std::uint64_t redelivered = 0;
  proto::Traffic sent{};  // by endpoints that have left
  proto::Traffic received{};
  std::optional<std::string> type{};
  proto::Tally tally{};  // of links and endpoints that are gone
  std::optional<std::uint32_t> retain{};
  Eras eras{};
  std::uint64_t stream_start = 0;  // the proto::Stream when the last sender of a whole stream left
  bool is_vacant = false;          // only side taps are there, and the next endpoint describes it anew
  std::uint32_t gauge = 0;         // see EndpointSlot
  bool is_transient = false;
  std::optional<std::string> label{};
  static void fields(auto& m, auto&& f) {
    f("name", m.name); f("pattern", m.pattern); f("link", m.link); f("capacity", m.capacity);
    f("senders", m.senders); f("redeliver", m.redeliver); f("ended_senders", m.ended_senders);
    f("lost_senders", m.lost_senders); f("lost_receivers", m.lost_receivers); f("reported", m.reported);
    f("lost_before_stream", m.lost_before_stream); f("owes_end", m.owes_end);
    f("lost", m.lost); f("redelivered", m.redelivered); f("sent", m.sent); f("received", m.received);
    f("type", m.type); f("tally", m.tally); f("retain", m.retain); f("eras", m.eras);
    f("stream_start", m.stream_start); f("is_vacant", m.is_vacant); f("gauge", m.gauge);
    f("is_transient", m.is_transient); f("label", m.label);
  }
};

struct EndpointRecord {
  std::uint32_t serial = 0;
  ClientId client = nobody;
  proto::Role role = proto::Role::allocator;
  ChannelId channel = 0;
  std::uint64_t request = 0;  // the id of the request that opened it
  MemoryId memory = 0;        // the segment where it allocates, or its region
  bool resumed = false;       // its region had a creator before
  std::uint32_t backlog = 0;  // of a lossy receiver, or a side tap
  bool tap = false;
  std::uint64_t missed = 0;   // see EndpointSlot
  bool balances = false;      // it may take from the links of others that do
  std::uint32_t every = 0;    // of a side tap: one that its senders serve apart from the channel's receivers
  bool is_lossless_tap = false;
  std::uint64_t era = 0;
  bool wants_marks = false;
  std::uint64_t due_era = 0;  // these three are as in EndpointSlot
  std::uint64_t due_mark = 0;
  std::uint32_t marks_taken = 0;
  bool has_marked = false;    // one of its marks has moved it to another era
  std::uint32_t buffer = 0;   // the option
  [[nodiscard]] bool is_side_tap() const { return every != 0; }
  [[nodiscard]] bool is_lossy() const { return backlog != 0 && !is_lossless_tap; }
  /// The client, and the low bits of the request.
  static std::uint32_t request_key(ClientId client, std::uint64_t request) {
    return static_cast<std::uint32_t>(request) * proto::max_clients + client;
  }
  [[nodiscard]] std::vector<Key> keys() const {
    const By member = role == proto::Role::sender ? By::sends_on : By::receives_on;
    return {{By::client, client}, {By::request, request_key(client, request)},
            {is_side_tap() ? By::side_of : member, channel}};
  }
  static void fields(auto& m, auto&& f) {
    f("serial", m.serial); f("client", m.client); f("role", m.role); f("channel", m.channel); f("request", m.request);
    f("memory", m.memory); f("resumed", m.resumed); f("backlog", m.backlog); f("tap", m.tap); f("missed", m.missed);
    f("balances", m.balances); f("every", m.every); f("is_lossless_tap", m.is_lossless_tap); f("era", m.era);
    f("wants_marks", m.wants_marks); f("due_era", m.due_era); f("due_mark", m.due_mark);
    f("marks_taken", m.marks_taken); f("has_marked", m.has_marked); f("buffer", m.buffer);
  }
};

struct LinkRecord {
  std::uint32_t serial = 0;
  ChannelId channel = 0;
  EndpointId sender = nobody;
  EndpointId receiver = nobody;
  ClientId writer = nobody;  // who owns a ticket that is marked as sent here but was never published
  bool retired = false;      // its receiver left or its era ended, and the sender writes to it no more
  std::uint64_t journal = 0;
  std::uint32_t capacity = 0;
  bool lossy = false;
  bool redelivers = false;               // the daemon wrote it
  std::optional<std::uint64_t> deserted{};  // nobody will read it any more; how many entries had been read
  std::uint64_t era = 0;
  std::uint32_t every = 0;  // if it leads to a side tap
  bool is_keeper = false;   // it has no receiver, and holds what its sender has retained
  /// Whether its messages are in the channel's counts.
  [[nodiscard]] bool is_main() const { return every == 0 && !is_keeper; }
  [[nodiscard]] std::vector<Key> keys() const {
    const By other = is_keeper ? By::keeper_of : By::side_of;
    return {{is_main() ? By::channel : other, channel}, {By::sender, sender}, {By::receiver, receiver}, {By::writer, writer}};
  }
  static void fields(auto& m, auto&& f) {
    f("serial", m.serial); f("channel", m.channel); f("sender", m.sender); f("receiver", m.receiver);
    f("writer", m.writer); f("retired", m.retired); f("journal", m.journal); f("capacity", m.capacity);
    f("lossy", m.lossy); f("redelivers", m.redelivers); f("deserted", m.deserted); f("era", m.era);
    f("every", m.every); f("is_keeper", m.is_keeper);
  }
};

struct LeaseRecord {
  ClientId client = nobody;      // whose cap it counts against
  EndpointId endpoint = nobody;  // who allocates from it; once nobody, it lasts until its last slot returns
  Extent extent{};
  std::uint64_t slot_size = 0;   // 0 for bare tickets
  TicketId first_ticket = 0;
  std::uint32_t slots = 0;
  std::optional<MemoryId> region{};  // its tickets are blocks of this region, and it lasts as long
  std::uint32_t group = 0;  // of the sizes that it was made for
  std::uint32_t span = 1;   // the slots of one such message
  std::optional<std::vector<std::uint64_t>> kept{};  // once it is trimmed: starts and ends of what is left of `extent`
  bool is_exact = false;  // its tickets never show a size that is too small, so a slot's tail can be taken back
  [[nodiscard]] std::vector<Key> keys() const {
    return {{By::client, client}, {By::endpoint, endpoint}, {By::region, region.value_or(0)}};
  }
  static void fields(auto& m, auto&& f) {
    f("client", m.client); f("endpoint", m.endpoint); f("extent", m.extent); f("slot_size", m.slot_size);
    f("first_ticket", m.first_ticket); f("slots", m.slots); f("region", m.region);
    f("group", m.group); f("span", m.span); f("kept", m.kept); f("is_exact", m.is_exact);
  }
};

// clang-format on

}  // namespace shmbroker::core
