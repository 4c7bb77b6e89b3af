#include <shmbroker/sender.hpp>

#include "client/api/closed_sender.hpp"
#include "client/api/usable.hpp"
#include "client/base/errors.hpp"
#include "client/base/impls.hpp"

namespace shmbroker {

using detail::Entered;
using detail::usable;

namespace {

using detail::require_ok;

constexpr std::align_val_t usual_alignment{64};

[[noreturn, gnu::noinline]] void throw_unsent(Status status, const detail::SenderImpl& impl) {
  if (status != Status::timeout) detail::throw_status(status);
  detail::fail(Errc::timeout, impl.subject(), "it had no room for ",
               std::chrono::duration_cast<std::chrono::milliseconds>(impl.patience().span()).count(),
               " ms, and the message was not sent; see why its receivers are slow, or raise sndTimeoutMs");
}

void require_sent(Status status, const detail::SenderImpl& impl) {
  if (status != Status::ok) [[unlikely]]
    throw_unsent(status, impl);
}

/// For the outcome of a call that needs room.
Status rest_after(Status status, detail::SenderImpl& impl) {
  if (status == Status::timeout) [[unlikely]]
    impl.rest();
  return status;
}

Status end_stream(detail::SenderImpl*& impl, std::optional<Timeout> timeout) {
  detail::Shortfall shortfall = Entered(impl)->finish(timeout);
  const Status status = shortfall.status;
  detail::destroy(impl);
  if (status != Status::ok) impl = new detail::ClosedSender(std::move(shortfall));
  return status;
}

detail::Shortfall shortfall_of(detail::SenderImpl* impl) {
  return impl == nullptr ? detail::Shortfall{} : Entered(impl)->shortfall();
}

}  // namespace

Sender::Sender(Sender&& other) noexcept : impl_(std::exchange(other.impl_, nullptr)) {}

Sender& Sender::operator=(Sender&& other) noexcept {
  Sender old(std::move(other));
  std::swap(impl_, old.impl_);
  return *this;
}

Sender::~Sender() {
  impl_ != nullptr && impl_->is_unwinding() ? abort() : close();
  detail::destroy(impl_);
}

Message Sender::allocate(std::size_t size) { return allocate(size, usual_alignment); }

Result<Message> Sender::try_allocate(std::size_t size, Timeout timeout) {
  return try_allocate(size, usual_alignment, timeout);
}

Message Sender::allocate(std::size_t size, std::align_val_t alignment) {
  Message message;
  require_ok(Entered(impl_)->allocate(size, static_cast<std::size_t>(alignment), Timeout::never(), message));
  return message;
}

Result<Message> Sender::try_allocate(std::size_t size, std::align_val_t alignment, Timeout timeout) {
  Message message;
  const Status status = Entered(impl_)->allocate(size, static_cast<std::size_t>(alignment), timeout, message);
  if (status == Status::timeout) Entered(impl_)->rest_for_memory(size);
  if (status != Status::ok) return status;
  return message;
}

void Sender::allocate_batch(std::size_t size, std::span<Message> messages) {
  require_ok(try_allocate_batch(size, messages, Timeout::never()));
}

Status Sender::try_allocate_batch(std::size_t size, std::span<Message> messages, Timeout timeout) {
  const Entered impl(impl_);
  const Status status = impl->allocate_batch(size, timeout, messages);
  if (status == Status::timeout) impl->rest_for_memory(size);
  return status;
}

std::string Sender::explain_shortage() const { return usable(impl_).explain_shortage(); }

void Sender::send(Message&& message) {
  const Entered impl(impl_);
  require_sent(impl->send_one(message, impl->patience()), *impl_);
}

Status Sender::try_send(Message& message, Timeout timeout) {
  const Entered impl(impl_);
  return rest_after(impl->send_one(message, timeout), *impl_);
}

void Sender::send_batch(std::span<Message> messages) {
  const Entered impl(impl_);
  require_sent(impl->send(messages, impl->patience()), *impl_);
}

Status Sender::try_send_batch(std::span<Message> messages, Timeout timeout) {
  const Entered impl(impl_);
  return rest_after(impl->send(messages, timeout), *impl_);
}

Result<Message> Sender::request(Message&& message) { return try_request(message, usable(impl_).patience()); }

Result<Message> Sender::try_request(Message& message, Timeout timeout) {
  return Entered(impl_)->request(message, timeout);
}

void Sender::mark(std::uint64_t number) { require_ok(try_mark(number, Timeout::never())); }

Status Sender::try_mark(std::uint64_t number, Timeout timeout) {
  return Entered(impl_)->mark(number, timeout);
}

std::uint64_t Sender::last_mark() const { return usable(impl_).last_mark(); }

int Sender::fd() {
  const Entered impl(impl_);
  impl->keep_asking();
  return detail::about(impl->subject(), [&] { return impl->beacon_fd(); });
}

void Sender::interrupt() noexcept { detail::set_own_interrupt(impl_, true); }

void Sender::resume() noexcept { detail::set_own_interrupt(impl_, false); }

void Sender::wait_for_receivers(std::size_t count) {
  require_ok(try_wait_for_receivers(count, Timeout::never()));
}

Status Sender::try_wait_for_receivers(std::size_t count, Timeout timeout) {
  return Entered(impl_)->wait_for_receivers(count, timeout);
}

void Sender::drain(std::size_t at_most) { require_ok(try_drain(at_most, Timeout::never())); }

Status Sender::try_drain(std::size_t at_most, Timeout timeout) {
  return Entered(impl_)->drain(at_most, timeout);
}

Pattern Sender::pattern() const { return usable(impl_).pattern(); }

Transport Sender::transport() const { return usable(impl_).transport(); }

std::size_t Sender::receivers() const { return Entered(impl_)->receivers(); }

bool Sender::has_room() const { return Entered(impl_)->is_ready(detail::Look::quick); }

std::uint64_t Sender::queued() const { return Entered(impl_)->queued(); }

std::size_t Sender::lost_receivers() const { return Entered(impl_)->lost_receivers(); }

bool Sender::joined_cut_off_stream() const { return usable(impl_).joined_cut_off_stream(); }

Status Sender::finish(Timeout timeout) { return end_stream(impl_, timeout); }

std::uint64_t Sender::undelivered() const { return shortfall_of(impl_).messages; }

std::string Sender::explain_loss() const { return shortfall_of(impl_).cause; }

void Sender::close() noexcept {
  if (impl_ == nullptr || impl_->birth().is_inherited()) return detail::destroy(impl_);
  const os::Uncancellable whole;
  try {
    static_cast<void>(end_stream(impl_, std::nullopt));
  } catch (const std::exception&) {
    detail::destroy(impl_);  // there was no memory to say what it lost
  }
}

void Sender::abort() noexcept {
  if (impl_ != nullptr) impl_->abort();
  close();
}

}  // namespace shmbroker
