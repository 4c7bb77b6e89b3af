// One loop, of which no step waits past the next heartbeat. While consumers are behind it takes no parts, so
// back-pressure reaches the senders. Frames do not time out for that: neither its own, nor those of other
// builders that wait for the same senders.
#include <algorithm>
#include <cstring>
#include <random>

#include "timeframe/core/assembly.hpp"
#include "timeframe/core/routing.hpp"
#include "timeframe/wire.hpp"

namespace shmbroker::timeframe {
namespace {

using namespace detail;

/// Whatever the channel's capacity, since a frame may have gigabytes.
constexpr std::size_t most_frames_queued = 2;

Session open_session(const Settings& settings, std::size_t index) {
  std::vector<std::string> channels{
      parts_channel_text(settings, true, {&settings.at({Role::builder, index}), 1}),
      channel_text(heartbeats_channel, "push", false, settings.senders, "transport=zeromq,sndBufSize=4")};
  if (settings.sampler) {
    channels.push_back(channel_text(reports_channel, "push", false, {&settings.sampler->reports, 1},
                                    "transport=zeromq,sndBufSize=65536,linger=1000"));
  }
  return Session::open(settings.session, {.size = settings.session_size,
                                          .client_name = "builder " + std::to_string(index),
                                          .channel_config = channels});
}

/// The builders of a node share half its session, and the rest is for consumers and for parts under way.
std::uint64_t memory_for(const Settings& settings, std::size_t index, const Session& session) {
  const auto neighbours = std::ranges::count(settings.builders, settings.builders[index].host, &Member::host);
  const std::uint64_t share =
      session.size() / std::max<std::uint64_t>(static_cast<std::uint64_t>(neighbours), 1);
  if (settings.builder_memory.value_or(0) >= share) {
    throw Error(Errc::invalid_argument, "builder_memory is " + format_size(*settings.builder_memory) +
                                            ", and each builder's share of the session is only " +
                                            format_size(share) + "; lower it, or raise session_size");
  }
  return settings.builder_memory.value_or(share / 2);
}

std::string describe(const Assembled& frame) {
  std::string text = "frame " + std::to_string(frame.id) + " lacks sender";
  for (std::size_t sender = 0, named = 0; sender < frame.parts.size() && named <= 8; ++sender) {
    if (frame.parts[sender].empty()) text += ++named > 8 ? " and more" : " " + std::to_string(sender);
  }
  return text + std::array{"", " after frame_timeout_ms", ", and frames_in_progress is reached",
                           ", and builder_memory is used up; if no sender is away, raise it or session_size",
                           " at the end of the run"}
                    .at(static_cast<std::size_t>(frame.ending));
}

std::uint64_t random_term() {
  std::random_device random;
  return std::uint64_t{random()} << 32U | random();
}

}  // namespace

class Builder::Impl {
 public:
  Impl(const Topology& topology, std::size_t index, LogNotice log)
      : topology_(topology), index_(index), log_(std::move(log)) {
    for (std::size_t sender = 0; sender < settings_.senders.size(); ++sender)
      heartbeats_.push_back(session_.sender(heartbeats_channel, {.sub_channel = sender}));
    if (settings_.sampler) reports_ = session_.sender(reports_channel);
    // Last, so that a builder that cannot start takes no part in the consumers' stream.
    out_ = session_.sender(settings_.channel);
  }

  void run() {
    if (std::exchange(has_run_, true)) throw Error(Errc::closed, "this Builder has run; make a new one");
    try {
      for (Time before = Clock::now(), now = before; turn(before, now); now = Clock::now()) before = now;
    } catch (...) {
      out_.abort();
      throw;
    }
    counters[Count::frames_dropped] += assembler_.ended().size() + (outgoing_ ? 1 : 0);
    spare_header_.reset();
    outgoing_.reset();
    arrival_.reset();
    assembler_.ended().clear();
    heartbeats_.clear();
    reports_.reset();
    in_.close();
    while (!is_stopped && out_.try_drain(0, settings_.heartbeat_interval) == Status::timeout) {
    }
    if (out_.finish(0s) != Status::ok) throw Error(Errc::peer_lost, out_.explain_loss());
  }

  Counters counters;
  std::atomic<bool> is_stopped = false;

 private:
  /// A part that waits for memory, of whose pieces the first `landed` are in the session.
  struct Arrival {
    std::size_t sender;
    std::uint64_t id;
    std::vector<Message> pieces;
    std::size_t landed;
  };
  struct Outgoing {
    Message message;
    Note report;
  };

  /// False when all is done.
  bool turn(Time before, Time now) {
    if (is_held_back_) assembler_.excuse(now - before);
    watch_consumers(now);
    if (is_stopped && !share_.is_leaving()) {
      share_.leave(now);
      next_heartbeat_ = now;
    }
    if (now >= next_heartbeat_ || has_room_to_announce()) beat(now);
    if (share_.decide(now)) beat(now);
    if (is_short_of_memory(now)) assembler_.renew_all(now);
    assembler_.expire(now);

    if (share_.is_leaving() && !share_.heartbeat().asks) left_at_ = std::min(left_at_, now);
    // Parts may still be on their way for a while, and a consumer may never come.
    const Time quiet_since = std::max(left_at_, last_busy_);
    const bool has_left = quiet_since <= now - settings_.heartbeat_timeout;
    const bool gives_up = quiet_since <= now - settings_.heartbeat_timeout - settings_.frame_timeout;
    const bool is_over = ended_.size() == settings_.senders.size() && !arrival_;
    if (is_over || gives_up) assembler_.end_all();
    is_held_back_ = !deliver(next_heartbeat_);
    if (gives_up) return false;
    if (is_held_back_ || has_room_to_announce()) return true;
    if ((is_over || has_left) && assembler_.is_idle() && !arrival_) return false;

    const Duration timeout = std::min(next_heartbeat_, assembler_.next_expiry()) - Clock::now();
    if (!spare_header_) spare_header_ = *out_.try_allocate(header_size(), 0s);
    if (!arrival_) receive(timeout);
    if (arrival_) land(timeout);
    return true;
  }

  /// Whether frames are late because consumers hold the memory that their parts need. Not every transport
  /// says that a part waits for memory, so this tries an allocation, once in each heartbeat.
  bool is_short_of_memory(Time now) {
    if (now < next_probe_ || !assembler_.has_overdue(now)) return false;
    next_probe_ = now + std::min(settings_.heartbeat_interval, settings_.frame_timeout / 4);
    const std::optional<std::uint64_t> size = assembler_.awaited_size();
    try {
      return size && !out_.try_allocate(*size, 0s);
    } catch (const Error& error) {
      if (error.errc() != Errc::too_large && error.errc() != Errc::limit_exceeded) throw;
      return false;
    }
  }

  /// Senders hear of room before they have used up half of their windows.
  [[nodiscard]] bool has_room_to_announce() const { return 2 * unannounced_ends_ >= announced_frames_; }

  [[nodiscard]] std::size_t header_size() const {
    return encoded_size({Kind::frame, index_, std::vector<std::uint64_t>(1 + settings_.senders.size())});
  }

  /// Never waits: who does not take it misses it.
  void post(Sender& to, const Note& note) {
    Message message = encode(settings_, note, to.allocate(encoded_size(note)));
    static_cast<void>(to.try_send(message, 0s));
  }

  void note_busy(Time now) {
    last_busy_ = now;
    if (share_.is_leaving()) share_.extend(now);
  }

  void watch_consumers(Time now) {
    if (!is_held_back_) return;
    const bool has_none = out_.receivers() == 0;
    if (!has_none) note_busy(now);
    if (has_none && now - last_busy_ < settings_.heartbeat_timeout) return;
    if (std::exchange(lacks_consumers_, has_none) || !has_none) return;
    log_.tell("waiting for a consumer; start one on the channel " + quote(settings_.channel) +
              " of the session " + quote(settings_.session));
  }

  void beat(Time now) {
    if (const Duration pause = now - std::exchange(last_beat_, now); pause > settings_.heartbeat_timeout) {
      if (!is_held_back_) assembler_.excuse(pause);
      share_.rejoin();
    }
    next_heartbeat_ = now + settings_.heartbeat_interval;
    const std::vector<Window> windows = assembler_.windows();
    announced_frames_ = windows.front().frames;
    unannounced_ends_ = 0;
    const Heartbeat& heartbeat = share_.heartbeat();
    const bool has_work = !assembler_.is_idle() || outgoing_ || arrival_;
    for (std::size_t sender = 0; const Window& window : windows) {
      post(heartbeats_[sender++], {Kind::heartbeat,
                                   index_,
                                   {heartbeat.term, heartbeat.asks ? 1U : 0U, heartbeat.first,
                                    heartbeat.until, window.frames, window.first, has_work ? 0U : 1U}});
    }
    const bool is_busy = (has_work && !lacks_consumers_) || now - last_busy_ < settings_.heartbeat_timeout;
    if (reports_)
      post(*reports_, {Kind::presence, index_, {is_busy ? 1U : 0U, heartbeat.until != 0 ? 1U : 0U}});
  }

  /// A large part takes longer than a heartbeat.
  void copy_between_beats(std::span<const std::byte> from, std::span<std::byte> to) {
    constexpr std::size_t slice = 4U << 20U;
    for (std::size_t at = 0; at < from.size(); at += slice) {
      std::memcpy(&to[at], &from[at], std::min(slice, from.size() - at));
      if (const Time now = Clock::now(); now >= next_heartbeat_) beat(now);
    }
  }

  void refuse(std::string_view cause) {
    ++counters[Count::parts_malformed];
    log_.complain(cause);
  }

  void receive(Duration timeout) {
    Result<Message> message =
        receive_from_peers(in_, timeout, [&](std::string_view cause) { refuse(cause); });
    if (!message) return;
    const std::optional<Note> note =
        decode(settings_, message->bytes(), {Kind::part, Kind::position, Kind::end});
    const std::size_t pieces = message->part_count() - 1;
    if (!note || (note->kind == Kind::part) != (pieces != 0) ||
        pieces > most_pieces / settings_.senders.size())
      return refuse(foreign_message);
    if (note->kind == Kind::end) {
      ended_.insert(note->from);
      assembler_.note_absent(note->from);
    } else if (note->kind == Kind::position && note->values[0] == held_back_term) {
      assembler_.note_held_back(note->from, Clock::now());
      note_busy(Clock::now());
    } else if (note->kind == Kind::position) {
      share_.hear(note->from, note->values[0], note->values[1], Clock::now());
    } else {
      ended_.erase(note->from);
      note_busy(Clock::now());
      const bool is_in_session = settings_.transport == "ofi" || settings_.transport == "shmem";
      arrival_ = {note->from, note->values[0], message->split(), is_in_session ? pieces : 0};
      arrival_->pieces.erase(arrival_->pieces.begin());
    }
  }

  void land(Duration timeout) {
    auto& [sender, id, pieces, landed] = *arrival_;
    if (!assembler_.admit(sender, id)) {
      ++unannounced_ends_;
      return arrival_.reset();
    }
    try {
      for (; landed < pieces.size(); ++landed) {
        Result<Message> copy = out_.try_allocate(pieces[landed].size(), timeout);
        if (!copy) return log_.complain(out_.explain_shortage());
        copy_between_beats(pieces[landed].bytes(), copy->writable());
        counters[Count::copied_bytes] += copy->size();
        pieces[landed] = std::move(*copy);
      }
    } catch (const Error& error) {
      if (error.errc() != Errc::too_large && error.errc() != Errc::limit_exceeded) throw;
      refuse(error.what());
      return arrival_.reset();
    }
    share_.note_frame(id);
    assembler_.add(sender, id, std::move(pieces), Clock::now());
    arrival_.reset();
  }

  /// Whether every frame that has ended is gone by then.
  bool deliver(Time until) {
    while (outgoing_ || !assembler_.ended().empty()) {
      if (!outgoing_ && !prepare(assembler_.ended().front(), until)) return false;
      if (outgoing_->message && (out_.try_drain(most_frames_queued - 1, until - Clock::now()) != Status::ok ||
                                 out_.try_send(outgoing_->message, until - Clock::now()) != Status::ok))
        return false;
      ++counters[outgoing_->report.values[1] != 0 ? Count::frames_built : Count::frames_incomplete];
      if (reports_) post(*reports_, outgoing_->report);
      outgoing_.reset();
      ++unannounced_ends_;
    }
    return true;
  }

  /// Makes the oldest frame that has ended the outgoing one. False if its header finds no memory.
  bool prepare(Assembled& frame, Time until) {
    if (frame.missing != 0) log_.complain(describe(frame));
    Outgoing outgoing{{}, {Kind::report, index_, {frame.id, frame.missing == 0 ? 1U : 0U}}};
    std::ranges::copy(frame.intervals_us, std::back_inserter(outgoing.report.values));
    if (frame.missing == 0 || settings_.delivers_incomplete) {
      Note header{Kind::frame, index_, {frame.id}};
      for (const std::vector<Message>& part : frame.parts) header.values.push_back(part.size());
      if (!spare_header_) spare_header_ = *out_.try_allocate(header_size(), until - Clock::now());
      if (!spare_header_) return false;
      std::vector<Message> pieces;
      pieces.push_back(encode(settings_, header, std::move(spare_header_)));
      for (std::vector<Message>& part : frame.parts) std::ranges::move(part, std::back_inserter(pieces));
      outgoing.message = Message::join(pieces);
    }
    outgoing_ = std::move(outgoing);
    assembler_.ended().pop_front();
    return true;
  }

  Topology topology_;
  std::size_t index_;
  Log log_;
  const Settings& settings_ = Settings::of(topology_);
  Session session_ = open_session(settings_, index_);
  Assembler assembler_{settings_, memory_for(settings_, index_, session_),
                       counters};  // which joins the session
  Share share_{settings_.senders.size(), settings_.heartbeat_timeout, random_term()};
  Receiver in_ = session_.receiver(parts_channel);
  std::vector<Sender> heartbeats_;
  std::optional<Sender> reports_;
  Sender out_;
  Message spare_header_;  // so that a frame can leave a session that parts have filled
  std::optional<Arrival> arrival_;
  std::optional<Outgoing> outgoing_;
  std::set<std::size_t> ended_;  // senders
  Time next_heartbeat_{};
  Time next_probe_{};
  Time last_beat_ = Time::max();
  std::uint64_t announced_frames_ = 1;
  std::uint64_t unannounced_ends_ = 0;
  Time last_busy_{};  // with a part, or with a consumer that is behind
  Time left_at_ = Time::max();
  bool is_held_back_ = false;
  bool lacks_consumers_ = false;
  bool has_run_ = false;
};

Builder::Builder(const Topology& topology, std::size_t index, LogNotice log)
    : impl_(std::make_unique<Impl>(topology, index, std::move(log))) {}
Builder::Builder(Builder&& other) noexcept = default;
Builder& Builder::operator=(Builder&& other) noexcept = default;
Builder::~Builder() = default;

void Builder::run() { usable(impl_).run(); }
std::uint64_t Builder::counter(Count which) const { return usable(impl_).counters.read(which); }

void Builder::stop() noexcept {
  if (impl_) impl_->is_stopped = true;
}

}  // namespace shmbroker::timeframe
