// The control messages. Each is one JSON object in one packet; README.md describes the exchange.
// `fields` lists a struct's members once, for writing and for reading. A missing field keeps its default and
// an unknown one is ignored, so fields can be added without a new protocol version.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "proto/names.hpp"

namespace shmbroker::proto {

constexpr std::uint32_t protocol_version = 1;
constexpr std::size_t max_packet_size = 16384;
constexpr int max_depth = 8;
constexpr std::size_t max_shared_users = 64;

extern const std::string_view release_name;
/// $SHMBROKER_SOCKET, else the node's.
std::string default_socket_path();

// clang-format off

// ---- Replies

struct Failure {
  static constexpr std::string_view op = "error";
  std::string code{};  // an Errc by name; a string, so that a code from a later release still reads
  std::string text{};
  static void fields(auto& m, auto&& f) { f("code", m.code); f("text", m.text); }
};

struct Done {
  static constexpr std::string_view op = "done";
  static void fields(auto& /*m*/, auto&& /*f*/) {}
};

/// Stands in for a reply that is too long for a packet. The last descriptor is a memfd that holds it.
struct Spilled {
  static constexpr std::string_view op = "spilled";
  static void fields(auto& /*m*/, auto&& /*f*/) {}
};

struct Welcome {
  static constexpr std::string_view op = "welcome";
  std::uint32_t protocol = 0;
  std::uint32_t layout = 0;
  std::string release{};
  static void fields(auto& m, auto&& f) { f("protocol", m.protocol); f("layout", m.layout); f("release", m.release); }
};

/// A segment or a region.
struct MemoryFacts {
  std::uint32_t id = 0;
  std::uint32_t serial = 0;
  std::uint64_t size = 0;  // its file is whole pages
  std::string name{};
  bool prefault = false;
  bool lock = false;
  HugePages huge_pages = HugePages::none;
  std::optional<std::uint32_t> numa_node{};
  bool prepared = false;  // a client has done what those four ask for
  std::optional<std::uint32_t> creator{};  // an endpoint
  std::optional<std::uint32_t> annex_of{};  // it holds a lease that found no gap in that segment
  bool is_added = false;  // it is a segment that came after the session's creation, and has the id of a region
  bool is_kept = false;   // a region, with no creator
  std::uint64_t tag = 0;
  std::uint64_t flags = 0;
  static void fields(auto& m, auto&& f) {
    f("id", m.id); f("serial", m.serial); f("size", m.size); f("name", m.name); f("prefault", m.prefault);
    f("lock", m.lock); f("huge_pages", m.huge_pages); f("numa_node", m.numa_node); f("prepared", m.prepared);
    f("creator", m.creator); f("annex_of", m.annex_of); f("is_added", m.is_added); f("is_kept", m.is_kept);
    f("tag", m.tag); f("flags", m.flags);
  }
};

/// With its descriptor.
struct Mapped {
  static constexpr std::string_view op = "mapped";
  MemoryFacts memory{};
  static void fields(auto& m, auto&& f) { f("memory", m.memory); }
};

/// With descriptors: control memory, doorbell, the session's folder, and each segment.
struct Joined {
  static constexpr std::string_view op = "joined";
  std::uint64_t session = 0;  // a random token
  std::uint32_t client = 0;
  std::uint32_t client_serial = 0;
  std::uint64_t size = 0;
  std::vector<MemoryFacts> segments{};  // of those that were added, only the client's own
  std::uint32_t segment = 0;  // where the client allocates
  static void fields(auto& m, auto&& f) {
    f("session", m.session); f("client", m.client); f("client_serial", m.client_serial); f("size", m.size);
    f("segments", m.segments); f("segment", m.segment);
  }
};

struct LeaseFacts {
  std::uint32_t id = 0;
  std::uint32_t first_ticket = 0;
  std::uint32_t slots = 0;
  static void fields(auto& m, auto&& f) { f("id", m.id); f("first_ticket", m.first_ticket); f("slots", m.slots); }
};

struct Opened {
  static constexpr std::string_view op = "opened";
  std::uint32_t endpoint = 0;
  std::uint32_t endpoint_serial = 0;
  std::uint32_t channel = 0;
  Link link = Link::zeromq;
  std::uint32_t lost_receivers = 0;  // before this endpoint came
  bool cut_off = false;              // a sender was lost, and no receiver has reported it
  Pattern pattern = Pattern::queue;
  bool lossy = false;
  std::uint32_t memory = 0;  // the segment where it allocates, or its region
  bool resumed = false;      // the region had a creator before, whose leases these are
  std::vector<LeaseFacts> leases{};
  bool balances = false;
  std::uint32_t capacity = 0;  // of its channel
  std::uint32_t retain = 0;
  bool is_side_tap = false;
  std::optional<std::uint64_t> era{};  // of a receiver that asks for marks
  std::uint64_t last_mark = 0;         // that led into it
  static void fields(auto& m, auto&& f) {
    f("endpoint", m.endpoint); f("endpoint_serial", m.endpoint_serial); f("channel", m.channel); f("link", m.link);
    f("lost_receivers", m.lost_receivers); f("cut_off", m.cut_off); f("pattern", m.pattern); f("lossy", m.lossy);
    f("memory", m.memory); f("resumed", m.resumed); f("leases", m.leases); f("balances", m.balances);
    f("capacity", m.capacity); f("retain", m.retain); f("is_side_tap", m.is_side_tap); f("era", m.era);
    f("last_mark", m.last_mark);
  }
};

struct SessionKey {
  std::string name{};
  std::uint32_t uid = 0;
  static void fields(auto& m, auto&& f) { f("name", m.name); f("uid", m.uid); }
};

struct Listing {
  static constexpr std::string_view op = "listing";
  std::vector<SessionKey> sessions{};
  static void fields(auto& m, auto&& f) { f("sessions", m.sessions); }
};

struct ClientFacts {
  std::uint32_t id = 0;
  std::uint32_t serial = 0;
  std::uint32_t pid = 0;
  std::uint32_t uid = 0;
  std::string name{};
  std::uint64_t leased = 0;
  std::optional<std::uint64_t> cap{};
  std::uint64_t reserve = 0;
  static void fields(auto& m, auto&& f) {
    f("id", m.id); f("serial", m.serial); f("pid", m.pid); f("uid", m.uid); f("name", m.name);
    f("leased", m.leased); f("cap", m.cap); f("reserve", m.reserve);
  }
};

struct Traffic {
  std::uint64_t messages = 0;
  std::uint64_t bytes = 0;
  Traffic& operator+=(const Traffic& more) { messages += more.messages; bytes += more.bytes; return *this; }
  static void fields(auto& m, auto&& f) { f("messages", m.messages); f("bytes", m.bytes); }
};

/// What has become of a channel's messages. On a broadcast, each receiver's copy counts.
struct Tally {
  std::uint64_t addressed = 0;
  std::uint64_t received = 0;  // each time, if it was redelivered
  std::uint64_t discarded = 0;
  Tally& operator+=(const Tally& more) {
    addressed += more.addressed; received += more.received; discarded += more.discarded; return *this;
  }
  static void fields(auto& m, auto&& f) { f("addressed", m.addressed); f("received", m.received); f("discarded", m.discarded); }
};

struct EndpointFacts {
  std::uint32_t id = 0;
  std::uint32_t client = 0;
  Role role = Role::allocator;
  std::uint32_t channel = 0;
  std::uint32_t serial = 0;
  Traffic traffic{};
  bool lossy = false;
  bool tap = false;
  std::uint32_t side_of = 0;  // the channel of a side tap, which must not count in `channel` for a library of 1.0.0
  std::optional<std::uint64_t> owed_mark{};  // another sender has set it, and this one has not
  static void fields(auto& m, auto&& f) {
    f("id", m.id); f("client", m.client); f("role", m.role); f("channel", m.channel); f("serial", m.serial);
    f("traffic", m.traffic); f("lossy", m.lossy); f("tap", m.tap); f("side_of", m.side_of); f("owed_mark", m.owed_mark);
  }
};

struct LinkFacts {
  std::uint32_t id = 0;
  std::uint32_t sender = 0;  // an endpoint's id, or nobody
  std::uint32_t receiver = 0;
  static void fields(auto& m, auto&& f) { f("id", m.id); f("sender", m.sender); f("receiver", m.receiver); }
};

struct ChannelFacts {
  std::uint32_t id = 0;
  std::string name{};
  Pattern pattern = Pattern::queue;
  Link link = Link::zeromq;
  std::uint32_t capacity = 0;
  std::uint64_t lost = 0;
  std::uint64_t redelivered = 0;
  std::vector<LinkFacts> links{};
  Traffic sent{};  // by senders that have left
  Traffic received{};
  std::optional<std::string> type{};
  Tally tally{};
  std::vector<LinkFacts> side_links{};
  std::vector<std::uint32_t> keepers{};
  std::uint32_t retain = 0;
  std::uint32_t senders = 1;  // the option
  std::optional<std::uint64_t> last_mark{};
  std::uint32_t gauge = 0;          // see EndpointSlot
  std::uint64_t standstill_ms = 0;  // the longest time for which a receiver that has a backlog has taken nothing
  std::optional<std::string> label{};
  static void fields(auto& m, auto&& f) {
    f("id", m.id); f("name", m.name); f("pattern", m.pattern); f("link", m.link); f("capacity", m.capacity);
    f("lost", m.lost); f("redelivered", m.redelivered); f("links", m.links); f("sent", m.sent);
    f("received", m.received); f("type", m.type); f("tally", m.tally); f("side_links", m.side_links);
    f("keepers", m.keepers); f("retain", m.retain); f("senders", m.senders); f("last_mark", m.last_mark);
    f("gauge", m.gauge); f("standstill_ms", m.standstill_ms); f("label", m.label);
  }
};

/// What only the daemon knows of a session. With one descriptor, the control memory for reading: the asker
/// counts the tickets there, which keeps that work out of the daemon.
struct Description {
  static constexpr std::string_view op = "description";
  SessionKey key{};
  bool persistent = false;
  std::uint64_t size = 0;
  std::uint64_t committed = 0;
  std::uint64_t free = 0;
  std::uint64_t largest_free = 0;
  std::uint64_t lost = 0;
  std::uint32_t ticket_limit = 0;
  std::vector<ClientFacts> clients{};
  std::vector<EndpointFacts> endpoints{};
  std::vector<ChannelFacts> channels{};
  std::vector<MemoryFacts> memories{};
  std::uint64_t discarded = 0;  // on channels that have ended
  std::optional<std::vector<std::uint32_t>> ticket_ranges{};  // starts and ends of those that have pages
  std::uint32_t capabilities = 0;
  static void fields(auto& m, auto&& f) {
    f("key", m.key); f("persistent", m.persistent); f("size", m.size); f("committed", m.committed);
    f("free", m.free); f("largest_free", m.largest_free); f("lost", m.lost); f("ticket_limit", m.ticket_limit);
    f("clients", m.clients); f("endpoints", m.endpoints); f("channels", m.channels); f("memories", m.memories);
    f("discarded", m.discarded); f("ticket_ranges", m.ticket_ranges); f("capabilities", m.capabilities);
  }
};

struct QuotaFacts {
  std::optional<std::uint32_t> uid{};
  std::string resource{};
  std::uint64_t used = 0;
  std::uint64_t limit = 0;
  bool is_individual = false;
  static void fields(auto& m, auto&& f) {
    f("uid", m.uid); f("resource", m.resource); f("used", m.used); f("limit", m.limit); f("is_individual", m.is_individual);
  }
};

struct Report {
  static constexpr std::string_view op = "report";
  std::string release{};
  bool keeps_state = false;
  std::vector<QuotaFacts> quotas{};
  std::optional<std::string> manager{};
  std::optional<std::uint64_t> store_size{};
  std::optional<std::string> config_file{};
  std::optional<std::string> config_fault{};
  static void fields(auto& m, auto&& f) {
    f("release", m.release); f("keeps_state", m.keeps_state); f("quotas", m.quotas); f("manager", m.manager);
    f("store_size", m.store_size); f("config_file", m.config_file); f("config_fault", m.config_fault);
  }
};

// ---- Requests

/// First on every connection.
struct Hello {
  static constexpr std::string_view op = "hello";
  using Reply = Welcome;
  std::vector<std::uint32_t> protocols{};
  std::vector<std::uint32_t> layouts{};
  std::string release{};
  static void fields(auto& m, auto&& f) { f("protocols", m.protocols); f("layouts", m.layouts); f("release", m.release); }
};

struct MemorySettings {
  std::optional<bool> prefault{};
  std::optional<bool> lock{};
  std::optional<HugePages> huge_pages{};
  std::optional<std::vector<std::uint32_t>> numa_nodes{};
  [[nodiscard]] bool wants_huge_pages() const { return huge_pages.value_or(HugePages::none) != HugePages::none; }
  [[nodiscard]] bool wants_prefault() const { return prefault.value_or(false) || lock.value_or(false) || wants_huge_pages(); }
  static void fields(auto& m, auto&& f) {
    f("prefault", m.prefault); f("lock", m.lock); f("huge_pages", m.huge_pages); f("numa_nodes", m.numa_nodes);
  }
};

struct SessionSettings {
  std::optional<std::uint64_t> size{};
  std::optional<std::vector<std::uint32_t>> users{};
  std::optional<std::uint32_t> group{};
  MemorySettings memory{};
  static void fields(auto& m, auto&& f) { f("size", m.size); f("users", m.users); f("group", m.group); f("memory", m.memory); }
};

/// From revision 1 on, a client flags each record that it changes before it rings the doorbell, lays a message
/// over several slots, and can use an annex. From 2 on, its senders know marks, keepers and side taps, and its
/// receivers fetch retained messages. It also keeps the ticket of a large slot pending until its size is written,
/// and reads wide messages.
constexpr std::uint32_t client_revision = 2;

struct Join {
  static constexpr std::string_view op = "join";
  using Reply = Joined;
  std::string session{};
  std::optional<std::uint32_t> owner{};
  SessionSettings settings{};
  std::string client_name{};
  std::optional<std::uint64_t> cap{};
  std::uint64_t reserve = 0;
  bool read_only = false;
  std::optional<std::uint64_t> segment{};
  std::optional<std::uint32_t> numa_node{};  // where it runs
  std::uint32_t revision = 0;  // of its library: see client_revision
  std::optional<std::string> segment_name{};
  static void fields(auto& m, auto&& f) {
    f("session", m.session); f("owner", m.owner); f("settings", m.settings); f("client_name", m.client_name);
    f("cap", m.cap); f("reserve", m.reserve); f("read_only", m.read_only); f("segment", m.segment);
    f("numa_node", m.numa_node); f("revision", m.revision); f("segment_name", m.segment_name);
  }
};

/// Ties a new connection to a client that joined over an earlier one.
struct Rejoin {
  static constexpr std::string_view op = "rejoin";
  using Reply = Done;
  std::uint64_t session = 0;
  std::uint32_t client = 0;
  std::uint32_t client_serial = 0;
  static void fields(auto& m, auto&& f) { f("session", m.session); f("client", m.client); f("client_serial", m.client_serial); }
};

struct RegionSettings {
  std::uint64_t size = 0;
  std::optional<std::string> name{};
  MemorySettings memory{};
  std::optional<bool> keep{};
  std::optional<std::uint64_t> tag{};
  std::optional<std::uint64_t> flags{};
  static void fields(auto& m, auto&& f) {
    f("size", m.size); f("name", m.name); f("memory", m.memory); f("keep", m.keep); f("tag", m.tag); f("flags", m.flags);
  }
};

/// Repeated with the same id, it gives the same endpoint.
struct Open {
  static constexpr std::string_view op = "open";
  using Reply = Opened;
  Role role = Role::allocator;
  std::string channel{};
  std::optional<Pattern> pattern{};
  std::optional<Link> link{};
  std::optional<std::uint64_t> capacity{};
  std::optional<std::uint64_t> senders{};
  std::optional<std::uint64_t> redeliver{};
  std::optional<bool> lossy{};
  std::optional<std::uint64_t> backlog{};
  bool tap = false;
  std::optional<std::string> type{};
  std::optional<std::uint64_t> segment{};
  std::optional<RegionSettings> region{};  // for a creator
  std::optional<Link> default_link{};  // from a configuration: for a new channel, unless the above say otherwise
  std::optional<std::uint64_t> default_capacity{};
  std::optional<std::uint64_t> default_senders{};  // these two also for a channel that has no value yet
  std::optional<std::uint64_t> default_redeliver{};
  std::optional<bool> balance{};  // if it becomes a receiver of a queue
  std::optional<bool> marks{};
  std::optional<bool> await_channel{};
  std::optional<std::uint64_t> retain{};
  std::optional<std::uint64_t> every{};
  std::optional<std::uint64_t> buffer{};
  std::optional<bool> transient{};
  std::optional<std::string> label{};
  static void fields(auto& m, auto&& f) {
    f("role", m.role); f("channel", m.channel); f("pattern", m.pattern); f("link", m.link);
    f("capacity", m.capacity); f("senders", m.senders); f("redeliver", m.redeliver); f("lossy", m.lossy);
    f("backlog", m.backlog); f("tap", m.tap); f("type", m.type); f("segment", m.segment); f("region", m.region);
    f("default_link", m.default_link); f("default_capacity", m.default_capacity);
    f("default_senders", m.default_senders); f("default_redeliver", m.default_redeliver); f("balance", m.balance);
    f("marks", m.marks); f("await_channel", m.await_channel); f("retain", m.retain); f("every", m.every);
    f("buffer", m.buffer); f("transient", m.transient); f("label", m.label);
  }
};

/// The reply has one descriptor: a new ZeroMQ IPC listener for a link that this client receives from.
struct Listen {
  static constexpr std::string_view op = "listen";
  using Reply = Done;
  std::uint32_t link = 0;
  static void fields(auto& m, auto&& f) { f("link", m.link); }
};

struct Map {
  static constexpr std::string_view op = "map";
  using Reply = Mapped;
  std::uint32_t memory = 0;
  static void fields(auto& m, auto&& f) { f("memory", m.memory); }
};

/// The client has prefaulted, bound and collapsed that memory as its facts ask.
struct Prepared {
  static constexpr std::string_view op = "prepared";
  using Reply = Done;
  std::uint32_t memory = 0;
  static void fields(auto& m, auto&& f) { f("memory", m.memory); }
};

struct List {
  static constexpr std::string_view op = "list";
  using Reply = Listing;
  static void fields(auto& /*m*/, auto&& /*f*/) {}
};

struct Survey {
  static constexpr std::string_view op = "survey";
  using Reply = Report;
  static void fields(auto& /*m*/, auto&& /*f*/) {}
};

struct Describe {
  static constexpr std::string_view op = "describe";
  using Reply = Description;
  std::string session{};
  std::optional<std::uint32_t> owner{};
  static void fields(auto& m, auto&& f) { f("session", m.session); f("owner", m.owner); }
};

struct Create {
  static constexpr std::string_view op = "create";
  using Reply = Done;
  std::string session{};
  SessionSettings settings{};
  static void fields(auto& m, auto&& f) { f("session", m.session); f("settings", m.settings); }
};

struct Purge {
  static constexpr std::string_view op = "purge";
  using Reply = Done;
  std::string session{};
  std::optional<std::uint32_t> owner{};
  bool force = false;
  bool dry_run = false;
  std::optional<std::string> retained{};  // only what this channel retains; a daemon of 1.0.0 would purge it all
  static void fields(auto& m, auto&& f) {
    f("session", m.session); f("owner", m.owner); f("force", m.force); f("dry_run", m.dry_run); f("retained", m.retained);
  }
};

// clang-format on

using Request =
    std::variant<Hello, Join, Rejoin, Open, Listen, Map, Prepared, List, Survey, Describe, Create, Purge>;
using Reply =
    std::variant<Failure, Done, Spilled, Welcome, Joined, Opened, Mapped, Listing, Report, Description>;

/// A reply has the id of its request, or 0 if the daemon could not read one.
template <class Body>
struct Envelope {
  std::uint64_t id = 0;
  Body body{};
};

std::string encode(const Envelope<Request>& request);
std::string encode(const Envelope<Reply>& reply);
/// These throw Refusal.
Envelope<Request> decode_request(std::string_view packet);
Envelope<Reply> decode_reply(std::string_view packet);

Failure to_failure(Errc errc, std::string_view text);
Errc errc_of(const Failure& failure);

}  // namespace shmbroker::proto
