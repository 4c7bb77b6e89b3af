// A wait looks at every member in control memory first, which costs no system call. Only then does it post a
// notice for each, look again, and sleep on their wake sets and the user's descriptors.
#include <poll.h>
#include <sys/epoll.h>

#include <map>

#include <shmbroker/poller.hpp>

#include "client/api/usable.hpp"
#include "client/base/impls.hpp"
#include "client/memory/region_impl.hpp"
#include "os/epoll.hpp"

namespace shmbroker {
namespace detail {

class PollerImpl final : public Watcher {
 public:
  PollerImpl() { all_.add(users_.fd()); }
  PollerImpl(const PollerImpl&) = delete;
  PollerImpl& operator=(const PollerImpl&) = delete;
  ~PollerImpl() {
    for (const Member& member : members_) member.source->set_watcher(nullptr);
  }

  [[nodiscard]] const Birth& birth() const { return birth_; }

  void add(Pollable* source, std::string_view what, std::uint64_t tag) {
    if (source == nullptr) throw_closed(what);
    source->birth().require_own();
    if (source->is_watched())
      fail(Errc::invalid_argument, source->subject(), "this ", what,
           " is in a Poller already; remove it first");
    members_.reserve(members_.size() + 1);
    const int fd = source->wake_fd();
    about(source->subject(), [&] { all_.add(fd); });
    members_.push_back({source, tag, fd});
    source->set_watcher(this);
    stir();
  }

  void add(int fd, short events, std::uint64_t tag) {
    try {
      users_.add(fd, static_cast<std::uint16_t>(events));
    } catch (const std::system_error& error) {
      fail(Errc::invalid_argument, "cannot add descriptor ", fd, " to the Poller (", error.code().message(),
           "); it must be open, not a member yet, and not a regular file");
    }
    tags_[fd] = tag;
    events_.resize(tags_.size());
  }

  void remove(Pollable* source) noexcept override {
    const auto member = std::ranges::find(members_, source, &Member::source);
    if (member == members_.end()) return;
    all_.remove(member->fd);
    source->set_watcher(nullptr);
    members_.erase(member);
  }

  void remove(int fd) noexcept {
    if (tags_.erase(fd) != 0) users_.remove(fd);
  }

  void stir() noexcept override {
    if (beacon_) beacon_->light();
  }

  int fd() {
    if (!beacon_) rest(about("", [&]() -> Beacon* { return &beacon_.emplace(all_.fd()); }));
    return beacon_->fd();
  }

  Result<std::size_t> wait(std::span<std::uint64_t> tags, Timeout timeout) {
    if (tags.empty())
      fail(Errc::invalid_argument, "cannot wait into an empty span; give it room for one tag or more");
    stir();
    if (std::exchange(is_resting_, false)) withdraw_notices();
    Deadline deadline(timeout);
    for (bool woken = false;; woken = true) {
      if (std::ranges::any_of(members_, [](const Member& member) { return member.source->is_interrupted(); }))
        return Status::interrupted;
      look(Look::quick);
      if (!ready_.empty()) return report(tags);
      const Clock::time_point now = Clock::now();
      if (woken || now >= next_check_) check_members(now);
      if (deadline.is_immediate() || now >= deadline.time()) {
        if (beacon_) rest(&*beacon_);
        return Status::timeout;
      }
      sleep(std::min(deadline.time(), next_check_));
    }
  }

 private:
  struct Member {
    Pollable* source;
    std::uint64_t tag;
    int fd;
  };

  void look(Look effort) {
    ready_.clear();
    for (const Member& member : members_) {
      if (member.source->is_ready(effort) || member.source->has_own_interrupt()) ready_.push_back(member.tag);
    }
    if (tags_.empty()) return;
    const int count =
        std::max(os::restarting([&] {
                   return ::epoll_wait(users_.fd(), events_.data(), static_cast<int>(events_.size()), 0);
                 }),
                 0);
    const auto events = std::span(events_).first(static_cast<std::size_t>(count));
    std::ranges::sort(events, {}, [](const epoll_event& event) { return event.data.fd; });
    for (const epoll_event& event : events) {
      if (const auto tag = tags_.find(int{event.data.fd}); tag != tags_.end()) ready_.push_back(tag->second);
    }
  }

  std::size_t report(std::span<std::uint64_t> tags) {
    const std::size_t count = std::min(tags.size(), ready_.size());
    const std::size_t first = count == ready_.size() ? 0 : std::exchange(turn_, turn_ + count);
    for (std::size_t i = 0; i < count; ++i) tags[i] = ready_[(first + i) % ready_.size()];
    return count;
  }

  void sleep(Clock::time_point until) {
    try {
      for (const Member& member : members_) member.source->post_notice();
      look(Look::before_sleep);
      if (ready_.empty()) os::poll_until(all_.fd(), POLLIN, until);
    } catch (...) {
      withdraw_notices();
      throw;
    }
    withdraw_notices();
  }

  /// The user goes on to sleep in its own poll, so the notices stand.
  void rest(Beacon* beacon) {
    is_resting_ = true;
    for (const Member& member : members_) member.source->post_notice();
    look(Look::before_sleep);
    ready_.empty() ? beacon->darken() : beacon->light();
  }

  void withdraw_notices() noexcept {
    for (const Member& member : members_) member.source->withdraw_notice();
  }

  void check_members(Clock::time_point now) {
    if (now >= next_check_) next_check_ = now + std::chrono::milliseconds(500);
    for (const Member& member : members_) member.source->check();
  }

  Birth birth_;
  os::Epoll users_;
  os::Epoll all_;
  std::optional<Beacon> beacon_;
  bool is_resting_ = false;
  std::vector<Member> members_;
  std::map<int, std::uint64_t> tags_;  // of the user's descriptors
  std::vector<epoll_event> events_;
  std::vector<std::uint64_t> ready_;
  std::size_t turn_ = 0;
  Clock::time_point next_check_{};
};

namespace {

template <class Member>
void remove_from(PollerImpl* impl, Member member) noexcept {
  if (impl != nullptr && !impl->birth().is_inherited()) impl->remove(member);
}

}  // namespace
}  // namespace detail

using detail::Entered;
using detail::usable;

Poller::Poller() : impl_(detail::about("", [] { return new detail::PollerImpl; })) {}

Poller::Poller(Poller&& other) noexcept : impl_(std::exchange(other.impl_, nullptr)) {}

Poller& Poller::operator=(Poller&& other) noexcept {
  Poller old(std::move(other));
  std::swap(impl_, old.impl_);
  return *this;
}

Poller::~Poller() { detail::destroy(impl_); }

void Poller::add(Receiver& receiver, std::uint64_t tag) {
  Entered(impl_)->add(receiver.impl_, "Receiver", tag);
}
void Poller::add(Sender& sender, std::uint64_t tag) { Entered(impl_)->add(sender.impl_, "Sender", tag); }
void Poller::add(Region& region, std::uint64_t tag) { Entered(impl_)->add(region.impl_, "Region", tag); }
void Poller::add(int fd, short events, std::uint64_t tag) { Entered(impl_)->add(fd, events, tag); }

void Poller::remove(Receiver& receiver) noexcept { detail::remove_from(impl_, receiver.impl_); }
void Poller::remove(Sender& sender) noexcept { detail::remove_from(impl_, sender.impl_); }
void Poller::remove(Region& region) noexcept { detail::remove_from(impl_, region.impl_); }
void Poller::remove(int fd) noexcept { detail::remove_from(impl_, fd); }

Result<std::size_t> Poller::wait(std::span<std::uint64_t> tags) { return try_wait(tags, Timeout::never()); }

Result<std::size_t> Poller::try_wait(std::span<std::uint64_t> tags, Timeout timeout) {
  return Entered(impl_)->wait(tags, timeout);
}

int Poller::fd() { return Entered(impl_)->fd(); }

}  // namespace shmbroker
