#include "client/member/endpoint.hpp"

#include <poll.h>

#include "os/futex.hpp"
#include "proto/journal.hpp"

namespace shmbroker::detail {
namespace {

using proto::relaxed;

constexpr std::chrono::milliseconds daemon_check_interval{500};
constexpr std::uint32_t most_vain_spins = 8;
constexpr std::uint32_t short_sleeps_per_trial = 64;

}  // namespace

Opening open_endpoint(Client& client, const proto::Open& request, const std::string& subject) {
  client.check_daemon();
  client.counter(Counter::daemon_requests).fetch_add(1, relaxed);
  return {request.role, subject, about(subject, [&] { return client.connection().call(request).body; })};
}

Endpoint::Endpoint(Client& client, const Opening& opening, Wait wait)
    : client_(&client),
      role_(opening.role),
      is_inner_(opening.role == proto::Role::allocator),
      is_in_order_(opening.in_order),
      subject_(opening.subject),
      opened_(opening.opened),
      slot_(&client.control().endpoint(opened_.endpoint)),
      epoch_(slot_->epoch.load(relaxed) - 1),
      wait_(wait),
      spin_time_(wait == Wait::block ? Clock::duration::zero() : longest_spin) {
  if (!is_inner_) client.retain(1);
  // Until Pollable::confirm.
  if (opened_.channel != 0 && client.daemon_can(proto::Capability::withdrawals))
    parting_ = proto::Parting::removed;
}

Endpoint::~Endpoint() {
  slot_->parting.store(static_cast<std::uint32_t>(parting_), proto::release);  // pairs with the daemon's turn
  proto::crash_point("close.parted");
  client_->report(proto::Flagged::endpoints, opened_.endpoint);
  if (!is_inner_) client_->drop(spare_references_ + 1);
}

void Endpoint::note_change() {
  client_->memories().sweep(client_->control());
  client_->check_fate();
  epoch_ = slot_->epoch.load(proto::acquire);
  try {
    client_->check_fate();  // it is written before the epoch, so it may have come between those two reads
  } catch (const Error&) {
    --epoch_;  // every later call fails as well
    throw;
  }
}

std::uint64_t Endpoint::count_queued() const {
  client_->require_runs(subject_, "a count of queued messages");
  const proto::Control control = client_->control();
  const std::uint32_t limit = std::min(control.header().link_limit.load(), proto::max_links);
  std::uint64_t count = 0;
  for (proto::LinkId id = 0; id < limit; ++id) {
    if (control.link(id).queue_of.load() != opened_.channel) continue;
    if (const auto journal = proto::Journal::find(control, id))
      count += journal->count_from(journal->slot().tail.load(proto::acquire));
  }
  return count;
}

WakeSet& Endpoint::wake_set() {
  if (!wake_set_) about(subject_, [&] { shared_wake_set_ = &wake_set_.emplace(*client_, opened_.endpoint); });
  return *wake_set_;
}

void Endpoint::set_own_interrupt(bool is_set) noexcept {
  has_own_interrupt_ = is_set;
  if (!is_set) return;
  const int saved = errno;
  os::futex_ring(client_->control().client(client_->id()).futex, proto::futex_bit(opened_.endpoint));
  if (const WakeSet* wake_set = shared_wake_set_) wake_set->ring();
  errno = saved;
}

void Endpoint::post_notice(proto::Word64& sleeper, proto::Bell bell) {
  if (bell == proto::Bell::fifo) wake_set().quieten();
  sleeper.store(proto::Sleeper{opened_.endpoint_serial, ++sleeps_, bell}.pack(), relaxed);
  proto::fence();  // pairs with the waker's, between its write and its look at this notice
  proto::crash_point("sleep.posted");
}

std::uint32_t Endpoint::prepare_sleep(const Waiting& waiting) {
  const std::uint32_t futex = client_->control().client(client_->id()).futex.load();
  post_notice(waiting.sleeper, waiting.bell);
  return futex;
}

void Endpoint::sleep(const Waiting& waiting, std::uint32_t futex, Clock::time_point until,
                     Clock::time_point now) {
  if (client_->is_interrupted() || has_own_interrupt()) return;
  if (waiting.bell == proto::Bell::fifo) {
    os::poll_until(wake_set_->fd(), POLLIN, until);
  } else {
    os::sleep_cancellably([&] {
      os::futex_wait(client_->control().client(client_->id()).futex, futex,
                     proto::futex_bit(opened_.endpoint), os::end_of_sleep(now, until));
    });
  }
  waiting.sleeper.store(0, relaxed);
  if (wait_ != Wait::adaptive) return;
  // A sleep this short is mostly the cost of sleeping, so spinning would have paid. But a peer on the same
  // core comes only when the spinning stops, so there every sleep is short and every spin in vain.
  const Clock::duration slept = Clock::now() - now;
  if (slept < 2 * longest_spin && vain_spins_ < most_vain_spins) spin_longer();
  shares_core_ = slept < longest_waking && vain_spins_ == most_vain_spins && now >= no_yield_until_;
  // Two that answer each other may each sleep only because the other is slow to wake. One long spin ends
  // that.
  if (slept < longest_waking && ++short_sleeps_ % short_sleeps_per_trial == 0) spin_time_ = longest_waking;
}

/// A peer on the same core can then fill or empty the whole queue. If this slept, each message would wake it.
void Endpoint::give_way() {
  const Clock::time_point start = Clock::now();
  std::this_thread::yield();
  const Clock::time_point end = Clock::now();
  shares_core_ = end - start >= shortest_spin;  // or else nobody has run
  if (end - start < 2 * longest_waking) return;
  // Some other program had the core, and a sleeper would have been served sooner.
  shares_core_ = false;
  no_yield_until_ = end + 32 * (end - start);
}

void Endpoint::spin_longer() {
  if (wait_ == Wait::adaptive)
    spin_time_ = std::clamp<Clock::duration>(spin_time_ * 4, shortest_spin, longest_spin);
}

void Endpoint::spin_shorter() {
  if (wait_ != Wait::adaptive) return;
  vain_spins_ = std::min(vain_spins_ + 1, most_vain_spins);
  spin_time_ = spin_time_ > shortest_spin ? spin_time_ / 2 : Clock::duration::zero();
}

bool Endpoint::has_had_peer() const {
  if (role_ == proto::Role::receiver) {
    const auto stream = proto::Stream::unpack(slot_->stream.load(relaxed));
    return stream.ended != 0 || !stream.drained;
  }
  return slot_->receivers.load(relaxed) != 0 || slot_->lost_receivers.load(relaxed) != 0;
}

void Endpoint::check_daemon(Clock::time_point now) {
  client_->memories().sweep(client_->control());
  client_->check_daemon();
  os::sleep_cancellably([] {});
  if (reminder_ && reminder_(has_had_peer())) reminder_ = nullptr;
  if (now >= next_check_) next_check_ = now + daemon_check_interval;
}

Endpoint::Waiting::Waiting(Endpoint& endpoint, proto::Activity activity)
    : sleeper(activity == proto::Activity::memory || activity == proto::Activity::blocks
                  ? endpoint.slot().memory_sleeper
                  : endpoint.slot().link_sleeper),
      bell(activity == proto::Activity::message && endpoint.wake_set_ ? proto::Bell::fifo
                                                                      : proto::Bell::futex),
      slot_(endpoint.slot()),
      bereft_(sleeper.load(relaxed) != 0 && !endpoint.is_polled_ ? endpoint.shared_wake_set_.load()
                                                                 : nullptr) {
  slot_.activity_since.store(endpoint.client().clock(), relaxed);
  slot_.activity.store(static_cast<std::uint32_t>(activity), relaxed);
}

Endpoint::Waiting::~Waiting() {
  slot_.activity.store(0, relaxed);
  if (sleeper.load(relaxed) != 0) sleeper.store(0, relaxed);  // wakers read this line, so keep it clean
  if (bereft_ != nullptr) bereft_->ring();
}

}  // namespace shmbroker::detail
