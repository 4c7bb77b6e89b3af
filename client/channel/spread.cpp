#include "client/channel/spread.hpp"

#include <poll.h>

#include <algorithm>

#include "client/base/errors.hpp"

namespace shmbroker::detail {
namespace {

using namespace std::chrono_literals;

constexpr Timeout no_wait = 0s;

Timeout rest_of(Deadline& deadline) {
  if (deadline.is_immediate()) return no_wait;
  return deadline.time() == Clock::time_point::max() ? Timeout::never()
                                                     : Timeout(deadline.time() - Clock::now());
}

bool has_passed(Deadline& deadline) { return deadline.is_immediate() || Clock::now() >= deadline.time(); }

/// The first to fall short gives the status and the cause.
void add_to(Shortfall& sum, Shortfall more) {
  const std::uint64_t messages = sum.messages + more.messages;
  if (sum.status == Status::ok) sum = std::move(more);
  sum.messages = messages;
}

template <class Ends, class Count>
std::uint64_t sum_of(const Ends& ends, Count count) {
  std::uint64_t sum = 0;
  for (const auto& end : ends) sum += (*end.*count)();
  return sum;
}

}  // namespace

template <class Base>
Spread<Base>::Spread(std::vector<std::unique_ptr<Base>> ends)
    : ends_(std::move(ends)), last_(ends_.size() - 1) {
  for (const auto& end : ends_) wake_.add(end->wake_fd());
}

template <class Base>
void Spread<Base>::post_notice() {
  for (const auto& end : ends_) end->post_notice();
}

template <class Base>
void Spread<Base>::withdraw_notice() noexcept {
  for (const auto& end : ends_) end->withdraw_notice();
}

template <class Base>
void Spread<Base>::set_own_interrupt(bool is_set) noexcept {
  for (const auto& end : ends_) end->set_own_interrupt(is_set);
}

template <class Base>
void Spread<Base>::check() {
  for (const auto& end : ends_) end->check();
}

template <class Base>
void Spread<Base>::confirm() noexcept {
  for (const auto& end : ends_) end->confirm();
}

template <class Base>
void Spread<Base>::abort() noexcept {
  for (const auto& end : ends_) end->abort();
}

template <class Base>
std::uint64_t Spread<Base>::queued() {
  return sum_of(ends_, &Base::queued);
}

template <class Base>
Status Spread<Base>::wait(Deadline& deadline) {
  for (;;) {
    if (is_interrupted()) return Status::interrupted;
    if (this->is_ready(Look::quick)) return Status::ok;
    if (has_own_interrupt()) return Status::interrupted;
    check();
    if (has_passed(deadline)) return Status::timeout;
    post_notice();
    if (!this->is_ready(Look::before_sleep) && !has_own_interrupt())
      os::poll_until(wake_.fd(), POLLIN, std::min(deadline.time(), Clock::now() + 500ms));
    withdraw_notice();
  }
}

template <class Base>
Base* Spread<Base>::next_ready(Look look) {
  for (std::size_t tried = 0; tried < ends_.size(); ++tried) {
    last_ = (last_ + 1) % ends_.size();
    if (ends_[last_]->is_ready(look)) return ends_[last_].get();
  }
  return nullptr;
}

template class Spread<SenderImpl>;
template class Spread<ReceiverImpl>;

SenderImpl& SpreadSender::allocator() const {
  const auto found = std::ranges::find(ends_, Transport::shmem, &SenderImpl::transport);
  return found == ends_.end() ? *ends_.front() : **found;
}

Status SpreadSender::send(std::span<Message> messages, Timeout timeout) {
  if (pattern() == Pattern::request) throw_needs_request(subject());
  stir();
  Deadline deadline(timeout);
  for (Message& message : messages) {
    if (const Status status = send_within(message, deadline); status != Status::ok) return status;
  }
  return Status::ok;
}

Status SpreadSender::send_within(Message& message, Deadline& deadline) {
  for (;;) {
    if (SenderImpl* end = pattern() == Pattern::queue ? next_ready(Look::quick) : nullptr)
      return end->send({&message, 1}, rest_of(deadline));
    if (const Status status = wait(deadline); status != Status::ok) return status;
    if (pattern() == Pattern::broadcast) break;
  }
  // Once one has it, all must: a caller who sent it again after a time-out would repeat it.
  for (const auto& end : std::span(ends_).first(ends_.size() - 1)) {
    Message share = message.share();
    if (const Status status = end->send({&share, 1}, Timeout::never()); status != Status::ok) return status;
  }
  return ends_.back()->send({&message, 1}, Timeout::never());
}

Result<Message> SpreadSender::request(Message& message, Timeout timeout) {
  Deadline deadline(timeout);
  for (;;) {
    if (SenderImpl* end = next_ready(Look::quick)) return end->request(message, rest_of(deadline));
    if (const Status status = wait(deadline); status != Status::ok) return status;
  }
}

Status SpreadSender::wait_for_receivers(std::size_t count, Timeout timeout) {
  Deadline deadline(timeout);
  for (std::size_t turn = 0; receivers() < count; ++turn) {
    check();
    if (has_passed(deadline)) return Status::timeout;
    // The descriptors tell of room, not of receivers, so each is waited on in turn.
    SenderImpl& end = *ends_[turn % ends_.size()];
    if (end.wait_for_receivers(end.receivers() + 1, 5ms) == Status::interrupted) return Status::interrupted;
  }
  return is_interrupted() ? Status::interrupted : Status::ok;
}

Status SpreadSender::drain(std::size_t at_most, Timeout timeout) {
  Deadline deadline(timeout);
  for (const auto& end : ends_) {
    if (const Status status = end->drain(at_most / ends_.size(), rest_of(deadline)); status != Status::ok)
      return status;
  }
  return Status::ok;
}

Status SpreadSender::mark(std::uint64_t number, Timeout timeout) {
  if (transport() != Transport::shmem) throw_needs_shmem(subject(), "marks");
  // Once one has it, all must.
  for (const auto& end : ends_) {
    if (const Status status = end->mark(number, std::exchange(timeout, Timeout::never()));
        status != Status::ok)
      return status;
  }
  return Status::ok;
}

Shortfall SpreadSender::shortfall() {
  Shortfall sum;
  for (const auto& end : ends_) add_to(sum, end->shortfall());
  return sum;
}

Shortfall SpreadSender::finish(std::optional<Timeout> timeout) {
  Deadline deadline(timeout.value_or(Timeout::never()));
  Shortfall sum;
  for (const auto& end : ends_)
    add_to(sum, end->finish(timeout ? std::optional(rest_of(deadline)) : timeout));
  return sum;
}

Transport SpreadSender::transport() const {
  for (const auto& end : ends_) {
    if (end->transport() != Transport::shmem) return end->transport();
  }
  return Transport::shmem;
}

std::size_t SpreadSender::receivers() { return sum_of(ends_, &SenderImpl::receivers); }

std::size_t SpreadSender::lost_receivers() { return sum_of(ends_, &SenderImpl::lost_receivers); }

bool SpreadSender::joined_cut_off_stream() const {
  return std::ranges::any_of(ends_, &SenderImpl::joined_cut_off_stream);
}

bool SpreadSender::is_ready(Look look) {
  const auto ready = static_cast<std::size_t>(
      std::ranges::count_if(ends_, [&](const auto& end) { return end->is_ready(look); }));
  return pattern() == Pattern::broadcast ? ready == ends_.size() : ready != 0;
}

Status SpreadReceiver::receive(std::span<Message> messages, Timeout timeout, std::size_t& count) {
  stir();
  Deadline deadline(timeout);
  for (;;) {
    // With the user on the descriptor, each must have timed out by itself.
    for (std::size_t tried = 0; tried < ends_.size(); ++tried) {
      last_ = (last_ + 1) % ends_.size();
      if (!watched_ && !ends_[last_]->is_ready(Look::quick)) continue;
      const Status status = ends_[last_]->receive(messages, no_wait, count);
      if (status == Status::ok) ended_[last_] = false;
      if (status == Status::ok || (status == Status::interrupted && !has_own_interrupt())) return status;
      if (status == Status::timeout || status == Status::interrupted) continue;
      ended_[last_] = true;
      any_lost_ = any_lost_ || status == Status::peer_lost;
      if (std::ranges::count(ended_, false) != 0) continue;
      ended_.assign(ends_.size(), false);
      return std::exchange(any_lost_, false) ? Status::peer_lost : Status::end_of_stream;
    }
    if (has_own_interrupt()) return Status::interrupted;
    if (watched_ && has_passed(deadline)) return Status::timeout;
    if (const Status status = wait(deadline);
        status != Status::ok && (!watched_ || status != Status::timeout))
      return status;
  }
}

int SpreadReceiver::fd() {
  watched_ = true;
  for (const auto& end : ends_) end->fd();
  return wake_fd();
}

std::size_t SpreadReceiver::senders() { return sum_of(ends_, &ReceiverImpl::senders); }

std::uint64_t SpreadReceiver::missed() { return sum_of(ends_, &ReceiverImpl::missed); }

std::size_t SpreadReceiver::lost_receivers() const { return sum_of(ends_, &ReceiverImpl::lost_receivers); }

bool SpreadReceiver::is_ready(Look look) {
  return std::ranges::any_of(ends_, [&](const auto& end) { return end->is_ready(look); });
}

}  // namespace shmbroker::detail
