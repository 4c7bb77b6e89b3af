// The sync sampler, which is also the ledger: each id that it publishes ends as built, incomplete or dropped.
#include <map>
#include <set>

#include "timeframe/core/counters.hpp"
#include "timeframe/wire.hpp"

namespace shmbroker::timeframe {
namespace {

using namespace detail;

constexpr std::size_t most_outstanding = 1U << 20U;
constexpr Duration look_interval = 20ms;  // at stop() and at who has connected

/// A frozen sender misses ids, and holds nobody back.
Session open_session(const Settings& settings, bool is_sampler) {
  const Member& ids = settings.at({Role::sampler, 0});
  std::vector<std::string> channels{channel_text(
      ids_channel, is_sampler ? "pub" : "sub", is_sampler, {&ids, 1},
      "transport=zeromq,lossy=true,endMarker=true,sndBufSize=65536,rcvBufSize=65536,linger=1000")};
  if (is_sampler) {
    channels.push_back(channel_text(reports_channel, "pull", true, {&settings.sampler->reports, 1},
                                    "transport=zeromq,maxMessageSize=1048576"));
  }
  return Session::open(settings.session, {.channel_config = channels});
}

}  // namespace

class Sampler::Impl {
 public:
  Impl(const Topology& topology, LogNotice log) : topology_(topology), log_(std::move(log)) {}

  void run() {
    if (std::exchange(has_run_, true)) throw Error(Errc::closed, "this Sampler has run; make a new one");
    try {
      await_all();
      publish_all();
    } catch (...) {
      ids_.abort();
      throw;
    }
    ids_.close();
    // A part may wait for a silent builder to time out, and then for the rest of its frame.
    const Duration patience = 2 * settings_.heartbeat_timeout + settings_.frame_timeout;
    for (last_activity_ = Clock::now(); !outstanding_.empty() && Clock::now() < last_activity_ + patience;)
      listen(look_interval);
    counters[Count::frames_dropped] += outstanding_.size();
    reports_.close();
  }

  Counters counters;
  Histogram build_times;
  Histogram intervals;
  std::atomic<bool> is_stopped = false;

 private:
  void await_all() {
    const std::size_t senders = settings_.senders.size();
    const std::size_t builders = settings_.builders.size();
    const Time deadline = Clock::now() + settings_.sampler->start_timeout;
    const auto all_came = [&] { return ids_.receivers() >= senders && present_.size() == builders; };
    while (!all_came() && !is_stopped && Clock::now() < deadline) listen(look_interval);
    if (all_came() || is_stopped) return;
    const std::string who = std::to_string(ids_.receivers()) + " of " + std::to_string(senders) +
                            " senders and " + std::to_string(present_.size()) + " of " +
                            std::to_string(builders) + " builders have come";
    if (ids_.receivers() < senders || present_.empty()) {
      throw Error(Errc::unreachable,
                  "only " + who + "; start the others, correct their addresses, or raise start_timeout_ms");
    }
    log_.tell("starting although only " + who);
  }

  void publish_all() {
    const SamplerSettings& sampler = *settings_.sampler;
    const Time start = Clock::now();
    for (std::uint64_t id = 0; (sampler.frames == 0 || id < sampler.frames) && !is_stopped;) {
      const Time due =
          start + std::chrono::duration_cast<Duration>(1s * (static_cast<double>(id) / sampler.rate));
      listen(std::min(due - Clock::now(), look_interval));
      if (Clock::now() < due) continue;
      outstanding_[id] = Clock::now();
      ids_.send(encode(settings_, {Kind::id, 0, {id++}}, session_));
      ++counters[Count::frames_sent];
      if (outstanding_.size() <= most_outstanding) continue;
      outstanding_.erase(outstanding_.begin());
      ++counters[Count::frames_dropped];
    }
  }

  void listen(Duration timeout) {
    const auto refuse = [&](std::string_view cause) {
      ++counters[Count::parts_malformed];
      log_.complain(cause);
    };
    const Result<Message> message = receive_from_peers(reports_, timeout, refuse);
    if (!message) return;
    const std::optional<Note> note = decode(settings_, message->bytes(), {Kind::presence, Kind::report});
    if (!note) return refuse(foreign_message);
    if (note->kind == Kind::report || note->values[1] != 0) present_.insert(note->from);
    if (note->kind == Kind::report || note->values[0] != 0) last_activity_ = Clock::now();
    if (note->kind == Kind::report)
      enter(note->values[0], note->values[1] != 0, std::span(note->values).subspan(2));
  }

  void enter(std::uint64_t id, bool is_whole, std::span<const std::uint64_t> intervals_us) {
    const bool is_timed = id >= settings_.sampler->warm_up_frames;
    for (const std::uint64_t interval : intervals_us.first(is_timed ? intervals_us.size() : 0))
      intervals.add(interval);
    // Two builders may each have had some of its parts.
    const auto frame = outstanding_.find(id);
    if (frame == outstanding_.end()) return;
    if (is_whole && is_timed)
      build_times.add(static_cast<std::uint64_t>((Clock::now() - frame->second) / 1us));
    ++counters[is_whole ? Count::frames_built : Count::frames_incomplete];
    outstanding_.erase(frame);
  }

  Topology topology_;
  Log log_;
  const Settings& settings_ = Settings::of(topology_);
  Session session_ = open_session(settings_, true);
  Sender ids_ = session_.sender(ids_channel);
  Receiver reports_ = session_.receiver(reports_channel);
  std::set<std::size_t> present_;
  std::map<std::uint64_t, Time> outstanding_;
  Time last_activity_{};
  bool has_run_ = false;
};

Sampler::Sampler(const Topology& topology, LogNotice log)
    : impl_(std::make_unique<Impl>(topology, std::move(log))) {}
Sampler::Sampler(Sampler&& other) noexcept = default;
Sampler& Sampler::operator=(Sampler&& other) noexcept = default;
Sampler::~Sampler() = default;

void Sampler::run() { usable(impl_).run(); }
std::uint64_t Sampler::counter(Count which) const { return usable(impl_).counters.read(which); }
const Histogram& Sampler::build_times() const { return usable(impl_).build_times; }
const Histogram& Sampler::intervals() const { return usable(impl_).intervals; }

void Sampler::stop() noexcept {
  if (impl_) impl_->is_stopped = true;
}

class IdReceiver::Impl {
 public:
  explicit Impl(const Topology& of) : topology(of) {}

  Topology topology;
  Session session = open_session(Settings::of(topology), false);
  Receiver in = session.receiver(ids_channel);
};

IdReceiver::IdReceiver(const Topology& topology) : impl_(std::make_unique<Impl>(topology)) {}
IdReceiver::IdReceiver(IdReceiver&& other) noexcept = default;
IdReceiver& IdReceiver::operator=(IdReceiver&& other) noexcept = default;
IdReceiver::~IdReceiver() = default;

Result<std::uint64_t> IdReceiver::receive() {
  const Result<Message> message = usable(impl_).in.receive();
  if (!message) return message.status();
  const std::optional<Note> note = decode(Settings::of(impl_->topology), message->bytes(), {Kind::id});
  if (!note)
    throw Error(Errc::conflict, "the sampler has another topology; give every process the same file");
  return note->values[0];
}

void IdReceiver::interrupt() noexcept {
  if (impl_) impl_->session.interrupt();
}

}  // namespace shmbroker::timeframe
