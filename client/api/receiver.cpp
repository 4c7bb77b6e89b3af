#include <shmbroker/receiver.hpp>

#include "client/api/usable.hpp"
#include "client/base/errors.hpp"
#include "client/base/impls.hpp"
#include "client/memory/message_access.hpp"

namespace shmbroker {

using detail::Entered;
using detail::usable;

Receiver::Receiver(Receiver&& other) noexcept : impl_(std::exchange(other.impl_, nullptr)) {}

Receiver& Receiver::operator=(Receiver&& other) noexcept {
  Receiver old(std::move(other));
  std::swap(impl_, old.impl_);
  return *this;
}

Receiver::~Receiver() { impl_ != nullptr && impl_->is_unwinding() ? abort() : close(); }

Result<Message> Receiver::receive() { return try_receive(usable(impl_).patience()); }

Result<Message> Receiver::try_receive(Timeout timeout) {
  Result<Message> result(Status::ok);
  if (const Status status = Entered(impl_)->receive_one(*result, timeout); status != Status::ok)
    result = status;
  return result;
}

Result<std::size_t> Receiver::receive_batch(std::span<Message> messages) {
  return try_receive_batch(messages, usable(impl_).patience());
}

Result<std::size_t> Receiver::try_receive_batch(std::span<Message> messages, Timeout timeout) {
  const Entered impl(impl_);
  if (messages.empty()) {
    detail::fail(Errc::invalid_argument, impl->subject(),
                 "cannot receive into an empty span; give it room for one message or more");
  }
  detail::release_all(messages);
  std::size_t count = 0;
  const Status status = impl->receive(messages, timeout, count);
  if (status != Status::ok) return status;
  return count;
}

bool Receiver::reply(Message&& message) {
  const Entered impl(impl_);
  if (impl->pattern() != Pattern::request) detail::throw_no_replies(impl->subject(), impl->pattern());
  return impl->reply(message);
}

std::uint64_t Receiver::missed() const { return usable(impl_).missed(); }

std::uint64_t Receiver::last_mark() const { return usable(impl_).last_mark(); }

std::optional<std::chrono::steady_clock::time_point> Receiver::last_sent() const {
  return usable(impl_).last_sent();
}

std::size_t Receiver::senders() const { return Entered(impl_)->senders(); }

std::uint64_t Receiver::queued() const { return Entered(impl_)->queued(); }

void Receiver::interrupt() noexcept { detail::set_own_interrupt(impl_, true); }

void Receiver::resume() noexcept { detail::set_own_interrupt(impl_, false); }

int Receiver::fd() { return Entered(impl_)->fd(); }

std::size_t Receiver::lost_receivers() const { return Entered(impl_)->lost_receivers(); }

void Receiver::close() noexcept { detail::destroy(impl_); }

void Receiver::abort() noexcept {
  if (impl_ != nullptr) impl_->abort();
  close();
}

}  // namespace shmbroker
