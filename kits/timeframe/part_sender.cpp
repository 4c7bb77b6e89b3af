// The user's thread fills the shaper, and the sender's own thread empties it. One mutex covers both.
#include <poll.h>
#include <unistd.h>

#include <condition_variable>
#include <mutex>
#include <thread>

#include "os/epoll.hpp"
#include "os/inheritance.hpp"
#include "os/thread.hpp"
#include "timeframe/core/shaping.hpp"
#include "timeframe/wire.hpp"

namespace shmbroker::timeframe {
namespace detail {

class Connections final : public Links {
 public:
  Connections(Session& session, std::size_t builders) {
    for (std::size_t builder = 0; builder < builders; ++builder)
      senders_.push_back(session.sender(parts_channel, {.sub_channel = builder}));
  }

  bool try_send(std::size_t builder, Message& message) override {
    return is_connected(builder) && senders_[builder].try_send(message, 0s) == Status::ok;
  }
  bool has_all_but(std::size_t builder, std::size_t count) override {
    return senders_[builder].try_drain(count, 0s) == Status::ok;
  }
  bool is_connected(std::size_t builder) override { return senders_[builder].receivers() != 0; }
  /// How many messages the transports know to be lost.
  std::uint64_t close() {
    std::uint64_t lost = 0;
    for (Sender& sender : senders_) {
      lost += sender.undelivered();  // what is merely unsent is the shaper's to count
      sender.close();
    }
    return lost;
  }

 private:
  std::vector<Sender> senders_;
};

}  // namespace detail

namespace {

using namespace detail;

os::Flag make_bell() try {
  os::withhold_from_children();
  return {};
} catch (const std::system_error&) {
  throw Error(Errc::system, "cannot make an eventfd; raise this process's limit (ulimit -n)");
}

Session open_session(const Settings& settings, const Member& self, std::size_t index) {
  return Session::open(settings.session,
                       {.size = settings.session_size,
                        .client_name = "sender " + std::to_string(index),
                        .channel_config = {{parts_channel_text(settings, false, settings.builders),
                                            channel_text(heartbeats_channel, "pull", true, {&self, 1},
                                                         "transport=zeromq,maxMessageSize=4096")}}});
}

}  // namespace

class PartSender::Impl {
 public:
  Impl(const Topology& topology, std::size_t index, LogNotice log)
      : topology_(topology), index_(index), log_(std::move(log)) {
    try {
      thread_ = os::start_without_signals([this](const std::stop_token& stop) { serve(stop); });
    } catch (const std::system_error& error) {
      fail(Errc::limit_exceeded, std::string(error.what()) + "; raise this process's limit (ulimit -u)");
    }
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  ~Impl() {
    try {
      if (std::uncaught_exceptions() == unwinding_ && !os::is_cancelled) close();
    } catch (const std::exception&) {
      return;  // builders time its frames out
    }
  }

  /// In a forked child, its thread is missing and its mutex may be locked.
  [[nodiscard]] bool is_inherited() const noexcept { return pid_ != ::getpid(); }
  Impl& own() {
    if (is_inherited()) fail(Errc::forked, "it belongs to the parent process; make a new one after fork()");
    return *this;
  }

  Message allocate(std::size_t size) {
    check_size(size);
    return session_.allocate(size);
  }

  bool send(std::uint64_t id, Message& part) {
    if (is_closed_) fail(Errc::closed, "it is closed");
    if (!part) fail(Errc::invalid_argument, "the part is empty: it was sent, reset or moved from");
    if (id < next_id_ || id == no_end)
      fail(Errc::invalid_argument, "cannot send frame " + std::to_string(id) +
                                       ": ids must rise, and the next is " + std::to_string(next_id_) +
                                       " or more");
    if (const std::size_t most = most_pieces / settings_.senders.size(); part.part_count() > most)
      fail(Errc::too_large, "cannot send a part of " + std::to_string(part.part_count()) +
                                " pieces: each sender may have " + std::to_string(most) + "; merge some");
    std::uint64_t size = 0;
    for (const std::span<const std::byte> piece : part.parts()) size += piece.size();
    check_size(size);
    Message header = encode(settings_, {Kind::part, index_, {id}}, session_);

    std::unique_lock lock(mutex_);
    is_waiting_for_room_ = true;
    wait(lock, [&] { return settings_.drops_when_full || shaper_.has_room(size); });
    is_waiting_for_room_ = false;
    next_id_ = id + 1;
    if (!shaper_.has_room(size)) {
      ++counters[Count::parts_overflowed];
      log_.complain("dropped its part of frame " + std::to_string(id) + ", because the buffer is full");
      part.reset();
      return false;
    }
    std::vector<Message> pieces = part.split();
    pieces.insert(pieces.begin(), std::move(header));
    shaper_.add_part(id, size, Message::join(pieces), Clock::now());
    bell_.ring();
    return true;
  }

  void close() {
    if (std::exchange(is_closed_, true)) return;
    std::unique_lock lock(mutex_);
    last_prospect_ = Clock::now();
    wait(lock, [&] { return shaper_.is_empty() && router_.knows_all(); });
    for (std::size_t builder = 0; builder < settings_.builders.size(); ++builder) {
      if (router_.is_alive(builder) || links_.is_connected(builder))
        shaper_.add_note(builder, encode(settings_, {Kind::end, index_}, session_));
    }
    last_prospect_ = Clock::now();
    bell_.ring();
    wait(lock, [&] { return shaper_.is_empty(); });
    lock.unlock();
    const os::Uncancellable whole;
    thread_ = {};
    counters[Count::parts_undelivered] += links_.close();
    heartbeats_.close();
  }

  void interrupt() noexcept {
    session_.interrupt();
    is_interrupted_ = true;
    bell_.ring();
  }

  Counters counters;

 private:
  [[noreturn]] void fail(Errc errc, const std::string& text) const {
    throw Error(errc, "sender " + std::to_string(index_) + ": " + text);
  }

  void check_size(std::uint64_t size) const {
    const bool by_buffer = settings_.buffer_size < settings_.max_part_size;
    if (const std::uint64_t most = by_buffer ? settings_.buffer_size : settings_.max_part_size; size > most)
      fail(Errc::too_large, "a part of " + std::to_string(size) +
                                " bytes is too large: " + (by_buffer ? "buffer_size" : "max_part_size") +
                                " is " + std::to_string(most) + "; raise it in the topology");
  }

  template <class Condition>
  void wait(std::unique_lock<std::mutex>& lock, Condition holds) {
    // In GCC 11's library, a cancellation inside the wait would abort the process.
    for (;; os::sleep_cancellably([] {})) {
      const os::Uncancellable whole;
      if (changed_.wait_for(lock, 200ms, [&] { return is_interrupted_ || failure_ || holds(); })) break;
    }
    if (is_interrupted_) fail(Errc::interrupted, "it was interrupted");
    if (failure_) std::rethrow_exception(failure_);
  }

  void serve(const std::stop_token& stop) {
    const std::stop_callback wake(stop, [this] { bell_.ring(); });
    std::unique_lock lock(mutex_);
    try {
      std::array<pollfd, 2> fds{{{bell_.fd(), POLLIN, 0}, {heartbeats_.fd(), POLLIN, 0}}};
      for (bell_.clear(); !stop.stop_requested() && !is_interrupted_; bell_.clear()) {
        const Duration pause = std::max<Duration>(turn() - Clock::now(), {});
        changed_.notify_all();
        lock.unlock();
        const timespec time = os::to_timespec(pause);
        ::ppoll(fds.data(), fds.size(), &time, nullptr);
        lock.lock();
      }
    } catch (const std::exception&) {
      failure_ = std::current_exception();
    }
    changed_.notify_all();
  }

  /// Returns when the next one is due.
  Time turn() {
    const Time now = Clock::now();
    if (now - due_ > settings_.heartbeat_interval) router_.excuse(now - due_);
    hear_builders(now);
    for (const std::size_t builder : router_.expire(now)) {
      shaper_.forget(builder);
      log_.tell(name_of(builder) + " is silent, and gets no frames");
    }
    counters[Count::builders_up] = router_.takers();
    const Shaper::Next next = shaper_.turn(Clock::now());
    if (now >= next_excuse_) excuse_delay(now);
    if (last_prospect_ && shaper_.has_prospects(now)) last_prospect_ = now;
    if (last_prospect_ && now - *last_prospect_ > settings_.frame_timeout) shaper_.drop_all();
    return due_ = std::min({next.part, next.look, router_.next_expiry(), now + settings_.heartbeat_interval});
  }

  /// One builder's back-pressure delays this sender's parts for all. The others must not time their frames
  /// out.
  void excuse_delay(Time now) {
    const Duration interval = settings_.frame_timeout / 4;
    if (settings_.drops_when_full || !(is_waiting_for_room_ || shaper_.is_held_back_since(now - interval)))
      return;
    next_excuse_ = now + interval;
    for (std::size_t builder = 0; builder < settings_.builders.size(); ++builder) {
      if (router_.is_alive(builder) && links_.has_all_but(builder, 0)) send_position(builder, held_back_term);
    }
  }

  /// False if it cannot go now.
  bool send_position(std::size_t builder, std::uint64_t term) {
    const Note note{Kind::position, index_, {term, router_.position_for(builder)}};
    Result<Message> blank = session_.try_allocate(encoded_size(note), 0s);
    if (!blank) return false;
    Message message = encode(settings_, note, std::move(*blank));
    return links_.try_send(builder, message);
  }

  void hear_builders(Time now) {
    const auto refuse = [&](std::string_view cause) {
      ++counters[Count::parts_malformed];
      log_.complain(cause);
    };
    // Bounded, so that a flood cannot hold up the parts.
    for (std::size_t left = 4 * settings_.builders.size(); left > 0; --left) {
      const Result<Message> message = receive_from_peers(heartbeats_, 0s, refuse);
      if (!message) return;
      const std::optional<Note> note = decode(settings_, message->bytes(), {Kind::heartbeat});
      if (!note) {
        refuse(foreign_message);
        continue;
      }
      const std::vector<std::uint64_t>& values = note->values;
      hear(note->from, {values[0], values[1] != 0, values[2], values[3]}, now);
      shaper_.hear(note->from, values[0], {values[4], values[5], values[6] != 0}, now);
    }
  }

  void hear(std::size_t builder, const Heartbeat& heartbeat, Time now) {
    if (router_.hear(builder, heartbeat, now) && !heartbeat.asks) {
      if (!heartbeat.is_open_ended())
        log_.tell(name_of(builder) + " leaves before frame " + std::to_string(heartbeat.until));
      else if (heartbeat.first != 0)
        log_.tell(name_of(builder) + " takes frames from " + std::to_string(heartbeat.first));
    }
    if (!heartbeat.asks) return;
    // It goes the way of the parts, and so proves that they would arrive.
    if (send_position(builder, heartbeat.term)) router_.note_answered(builder);
  }

  [[nodiscard]] std::string name_of(std::size_t builder) const {
    return "builder " + std::to_string(builder) + " at " + settings_.builders[builder].address;
  }

  Topology topology_;
  std::size_t index_;
  Log log_;
  const Settings& settings_ = Settings::of(topology_);
  const Member& self_ = settings_.at({Role::sender, index_});
  pid_t pid_ = ::getpid();
  int unwinding_ = std::uncaught_exceptions();
  bool is_closed_ = false;     // the user's thread only
  std::uint64_t next_id_ = 0;  // the same
  std::atomic<bool> is_interrupted_ = false;
  os::Flag bell_ = make_bell();
  Session session_ = open_session(settings_, self_, index_);

  std::mutex mutex_;
  std::condition_variable changed_;
  Receiver heartbeats_ = session_.receiver(heartbeats_channel);
  Connections links_{session_, settings_.builders.size()};
  Time due_ = Clock::now();
  Router router_{settings_.builders.size(), settings_.heartbeat_timeout, due_};
  Shaper shaper_{settings_, self_.priority, router_, links_, counters};
  bool is_waiting_for_room_ = false;
  Time next_excuse_{};
  std::optional<Time> last_prospect_;  // while it closes
  std::exception_ptr failure_;
  std::jthread thread_;
};

PartSender::PartSender(const Topology& topology, std::size_t index, LogNotice log)
    : impl_(std::make_unique<Impl>(topology, index, std::move(log))) {}
PartSender::PartSender(PartSender&& other) noexcept = default;

PartSender& PartSender::operator=(PartSender&& other) noexcept {
  PartSender old(std::move(other));
  std::swap(impl_, old.impl_);
  return *this;
}

PartSender::~PartSender() {
  const os::Uncancellable whole;
  if (Impl* impl = impl_.release(); impl != nullptr && !impl->is_inherited()) delete impl;
}

Message PartSender::allocate(std::size_t size) { return usable(impl_).allocate(size); }
bool PartSender::send(std::uint64_t id, Message&& part) { return usable(impl_).own().send(id, part); }
void PartSender::close() { usable(impl_).own().close(); }
std::uint64_t PartSender::counter(Count which) const { return usable(impl_).counters.read(which); }

void PartSender::interrupt() noexcept {
  if (impl_ && !impl_->is_inherited()) impl_->interrupt();
}

}  // namespace shmbroker::timeframe
